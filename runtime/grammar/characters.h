// runtime/grammar/characters.h: the bytes of a token, and the characters that they spell.
#pragma once

#include "tokenizer/unicode.h"
#include "tokenizer/vocabulary.h"

namespace nf::grammar {

inline constexpr uint32_t kLastCode = 0x10FFFF;
inline constexpr uint32_t kFirstSurrogate = 0xD800;
inline constexpr uint32_t kLastSurrogate = 0xDFFF;

// Of code points or token ids, with both ends.
struct Range {
  uint32_t first;
  uint32_t last;

  bool empty() const { return first > last; }
  friend bool operator<(Range a, Range b) { return a.first < b.first; }
};

// Whether one of these sorted, disjoint ranges holds all of `part`.
inline bool covers(Span<const Range> ranges, Range part) {
  if (ranges.empty()) return false;
  const Range range = unicode::last_not_above(ranges, part.first, [](Range each) { return each.first; });
  return range.first <= part.first && part.last <= range.last;
}

// The start of a UTF-8 character, or nothing between two characters.
class Prefix {
 public:
  explicit Prefix(uint32_t packed = 0) : packed_(packed) {}

  uint32_t packed() const { return packed_; }
  bool empty() const { return packed_ == 0; }
  uint32_t missing_bytes() const { return packed_ & 3; }

  // The characters that start so. Surrogates and overlong forms are none.
  Range codes() const {
    const uint32_t size = packed_ >> 2 & 7;
    const uint32_t shift = 6 * missing_bytes();
    const uint32_t lowest = packed_ >> 5 << shift;
    const uint32_t last = min(lowest + (1U << shift) - 1, kLastCode);
    return {max(lowest, size == 4 ? 0x10000 : (size == 3 ? 0x800 : 0)),
            last >= kFirstSurrogate && last <= kLastSurrogate ? kFirstSurrogate - 1 : last};
  }

  // Adds a byte, and returns the characters that are still possible: none if it is invalid here. If it completes one,
  // the prefix is empty again.
  Range add(uint8_t byte) {
    constexpr Range kNone{1, 0};
    if (empty()) {
      const uint32_t size = unicode::announced_size(byte);
      if (size == 1) return byte < 0x80 ? Range{byte, byte} : kNone;
      packed_ = (byte & 0x7FU >> size) << 5 | size << 2 | (size - 1);
      return codes();
    }
    if (!unicode::is_continuation(static_cast<char>(byte))) return kNone;
    packed_ = (packed_ >> 5 << 6 | (byte & 0x3FU)) << 5 | ((packed_ & 31) - 1);
    const Range possible = codes();
    if (missing_bytes() == 0) packed_ = 0;
    return possible;
  }

 private:
  uint32_t packed_;  // the code's bits so far << 5 | the character's size << 2 | the bytes that are missing
};

inline bool is_utf8(Text text) {
  Prefix prefix;
  for (const char byte : text) {
    if (prefix.add(static_cast<uint8_t>(byte)).empty()) return false;
  }
  return prefix.empty();
}

// Reads the bytes that a token adds to a reply. Control, unused and end tokens have none.
class TokenText {
 public:
  TokenText(const Vocabulary& vocabulary, Token token) {
    if (!vocabulary.contains(token) || vocabulary.is_control(token) || vocabulary.ends_generation(token)) return;
    if (vocabulary.kind(token) == TokenKind::kUnused || vocabulary.kind(token) == TokenKind::kUndefined) return;
    stored_ = vocabulary.stored(token);
    spelling_ = vocabulary.spelling(token);
  }

  bool empty() const { return stored_.empty(); }
  size_t size_bound() const { return stored_.size(); }
  uint8_t take() { return static_cast<uint8_t>(tokenizer::take_byte(spelling_, stored_)); }

 private:
  Text stored_;
  tokenizer::Spelling spelling_{};
};

// Whether a token terminal that covers this token may match it. A token with text must hold whole characters. One with
// no text must be named, not left over by a negation, and must not end generation.
inline bool fits_token_terminal(const Vocabulary& vocabulary, Token token, bool named) {
  TokenText text(vocabulary, token);
  if (text.empty()) return named && vocabulary.contains(token) && !vocabulary.ends_generation(token);
  Prefix prefix;
  while (!text.empty()) {
    if (prefix.add(text.take()).empty()) return false;
  }
  return prefix.empty();
}

// A set of numbers has bit n % 32 of word n / 32 for each.
inline bool has_bit(Span<const uint32_t> bits, uint32_t n) { return (bits[n / 32] >> n % 32 & 1) != 0; }
inline void set_bit(Span<uint32_t> bits, uint32_t n) { bits[n / 32] |= uint32_t{1} << n % 32; }
// The part of a range in a word that it touches.
inline uint32_t bits_of(Range range, uint32_t word) {
  return (word == range.first / 32 ? UINT32_MAX << range.first % 32 : UINT32_MAX) &
         (word == range.last / 32 ? UINT32_MAX >> (31 - range.last % 32) : UINT32_MAX);
}

}  // namespace nf::grammar
