// tokenizer/index.h: a hash table and two filters over strings that stay in the model file.
#pragma once

#include "fixedpoint/arena.h"
#include "tokenizer/pacer.h"

namespace nf::tokenizer {

// Up to eight bytes from `at`, packed so that different strings of one length give different words.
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

// A rolling hash: appends one value. The hash of no values is 0.
NF_INLINE uint32_t extend_hash(uint32_t hash, uint32_t value) { return (hash + value + 1) * 0x9E3779B1; }

// From 0 to size - 1, by the high bits of the hash.
NF_INLINE size_t bucket_of(uint32_t hash, size_t size) { return static_cast<size_t>(uint64_t{hash} * size >> 32); }

// Maps keys to numbers by linear probing, in 6 bytes for each. It stores no keys: `matches(number)` compares a number's
// key with the one sought. A slot's spare bits hold part of the hash, which avoids most such calls.
class HashIndex {
 public:
  static constexpr uint32_t kAbsent = UINT32_MAX;
  // Bounds a probe against keys that were chosen to collide. Ordinary keys need a few hundred slots at most.
  static constexpr uint32_t kMaxProbes = 1024;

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
  // An existing key keeps its number, unless `replaces`. False if the probe reaches its limit.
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
    size_t at = bucket_of(hash, slots_.size());
    for (uint32_t left = kMaxProbes; left != 0; --left, at = at + 1 < slots_.size() ? at + 1 : 0) {
      uint32_t& slot = slots_[at];
      if (slot == 0 || ((slot ^ hash << number_bits_) >> number_bits_ == 0 && matches(number_in(slot)))) return &slot;
    }
    return nullptr;
  }

  Span<uint32_t> slots_;
  int number_bits_ = 0;
};

// For each start of a token, an upper bound on the size of those that have it. A loose bound costs only time.
class SizeBounds {
 public:
  void plan(uint32_t count, Arena& arena) { sizes_ = arena.take<uint8_t>(count / 2 + 1); }
  bool clear(Pacer& pacer) { return fill_paced<uint8_t>(sizes_, kStartBytes - 1, pacer); }

  // The key has at most 255 bytes.
  NF_INLINE void add(Text key) {
    if (key.size() >= kStartBytes) entry(key) = max(entry(key), static_cast<uint8_t>(key.size()));
  }
  NF_INLINE size_t bound(Text text) const {
    return text.size() < kStartBytes ? text.size() : min<size_t>(text.size(), entry(text));
  }

 private:
  static constexpr uint8_t kStartBytes = 6;  // two ideographs, or a space mark and three letters

  NF_INLINE uint8_t& entry(Text text) const {
    return sizes_[bucket_of(hash_of(text.first(kStartBytes)), sizes_.size())];
  }

  Span<uint8_t> sizes_;
};

// A Bloom filter with one hash. A false positive costs time, and never changes a result.
class BloomFilter {
 public:
  void plan(uint32_t bytes, Arena& arena) { bits_ = arena.take<uint8_t>(bytes); }
  bool clear(Pacer& pacer) { return fill_paced<uint8_t>(bits_, 0, pacer); }

  void add(uint32_t hash) {
    const size_t bit = bucket_of(hash, 8 * bits_.size());
    bits_[bit / 8] |= static_cast<uint8_t>(1 << bit % 8);
  }
  bool may_contain(uint32_t hash) const {
    const size_t bit = bucket_of(hash, 8 * bits_.size());
    return (bits_[bit / 8] >> bit % 8 & 1) != 0;
  }

 private:
  Span<uint8_t> bits_;
};

}  // namespace nf::tokenizer
