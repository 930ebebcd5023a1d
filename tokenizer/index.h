// tokenizer/index.h: hashed look-ups of texts that stay where they are.
#pragma once

#include "fixedpoint/arena.h"
#include "tokenizer/pacer.h"

namespace nf::tokenizer {

// Eight bytes of a text from `at`. Where fewer are left, a word that tells apart all remainders of that size.
NF_INLINE uint64_t word_at(Text text, size_t at) {
  const auto* bytes = reinterpret_cast<const uint8_t*>(text.data() + at);
  const size_t size = min<size_t>(text.size() - at, 8);
  if (size >= 4) return load_le<uint32_t>(bytes) | uint64_t{load_le<uint32_t>(bytes + size - 4)} << 32;
  return bytes[0] | uint32_t{bytes[size / 2]} << 8 | uint32_t{bytes[size - 1]} << 16;
}

NF_INLINE uint32_t hash_of(Text text) {
  constexpr uint64_t kOdd = 0x9E3779B97F4A7C15;
  uint64_t hash = text.size() * kOdd;
  for (size_t at = 0; at < text.size(); at += 8) {
    hash = (hash ^ word_at(text, at)) * kOdd;
    hash ^= hash >> 32;
  }
  return static_cast<uint32_t>(hash * kOdd >> 32);
}

// a == b, a word at a time.
NF_INLINE bool same(Text a, Text b) {
  if (a.size() != b.size()) return false;
  for (size_t at = 0; at < a.size(); at += 8) {
    if (word_at(a, at) != word_at(b, at)) return false;
  }
  return true;
}

// The hash of a sequence, from that of all but its last value. The empty sequence has 0.
NF_INLINE uint32_t extend_hash(uint32_t hash, uint32_t value) { return (hash + value + 1) * 0x9E3779B1; }

// From 0 to size - 1, by the high bits of the hash.
NF_INLINE size_t place_of(uint32_t hash, size_t size) { return static_cast<size_t>(uint64_t{hash} * size >> 32); }

// Maps keys to numbers, in 6 bytes each. It keeps no keys: `matches(number)` says whether a number's key is the one
// sought. The bits of a slot that its number does not need hold part of the hash, so that is seldom asked in vain.
class Index {
 public:
  static constexpr uint32_t kAbsent = UINT32_MAX;
  // No search looks at more slots. Chance needs a few hundred at most; keys that were chosen to collide need them all.
  static constexpr uint32_t kLongestSearch = 1024;

  // For `count` numbers below `limit`, which is below 2^31.
  void plan(uint32_t count, uint32_t limit, Arena& arena) {
    slots_ = arena.take<uint32_t>(uint64_t{count} + count / 2 + 1);
    number_bits_ = bit_width(limit);
  }
  bool clear(Pacer& pacer) { return fill_paced<uint32_t>(slots_, 0, pacer); }

  template <class Matches>
  NF_INLINE uint32_t find(uint32_t hash, Matches matches) const {
    const uint32_t* slot = probe(hash, matches);
    return slot != nullptr ? number_in(*slot) : kAbsent;
  }
  // A key that is there already keeps its number, unless this one `replaces` it. False if the index is too crowded.
  template <class Matches>
  NF_INLINE bool insert(uint32_t hash, uint32_t number, Matches matches, bool replaces) {
    uint32_t* slot = probe(hash, matches);
    if (slot != nullptr && (*slot == 0 || replaces)) *slot = hash << number_bits_ | (number + 1);
    return slot != nullptr;
  }

 private:
  uint32_t number_in(uint32_t slot) const { return (slot & ((1U << number_bits_) - 1)) - 1; }

  // The key's slot, or the empty one where it belongs; null if neither is near enough.
  template <class Matches>
  NF_INLINE uint32_t* probe(uint32_t hash, Matches matches) const {
    size_t at = place_of(hash, slots_.size());
    for (uint32_t left = kLongestSearch; left != 0; --left, at = at + 1 < slots_.size() ? at + 1 : 0) {
      uint32_t& slot = slots_[at];
      if (slot == 0 || ((slot ^ hash << number_bits_) >> number_bits_ == 0 && matches(number_in(slot)))) return &slot;
    }
    return nullptr;
  }

  Span<uint32_t> slots_;
  int number_bits_ = 0;
};

// A set of hashes, a bit each. It may claim one that it lacks, which costs its users time and never changes a result.
class Filter {
 public:
  void plan(uint32_t bytes, Arena& arena) { bits_ = arena.take<uint8_t>(bytes); }
  bool clear(Pacer& pacer) { return fill_paced<uint8_t>(bits_, 0, pacer); }

  void add(uint32_t hash) {
    const size_t bit = place_of(hash, 8 * bits_.size());
    bits_[bit / 8] |= static_cast<uint8_t>(1 << bit % 8);
  }
  bool may_hold(uint32_t hash) const {
    const size_t bit = place_of(hash, 8 * bits_.size());
    return (bits_[bit / 8] >> bit % 8 & 1) != 0;
  }

 private:
  Span<uint8_t> bits_;
};

}  // namespace nf::tokenizer
