// tokenizer/unicode.h: reads UTF-8, and tells the classes of characters that the pre-tokenizers need.
#pragma once

#include "fixedpoint/basics.h"
#include "fixedpoint/span.h"

namespace nf::unicode {

// Each character has one of these bits, by its general category. A sum of them is a set.
using Classes = uint32_t;
inline constexpr Classes kUnclassed = 1, kLetter = 2, kNumber = 4, kMark = 8, kPunctuation = 16, kSymbol = 32,
                         kBlank = 64, kNewline = 128;  // CR and LF; kBlank is all other white space
inline constexpr Classes kWhite = kBlank | kNewline;

// A byte that is part of no valid character is read alone, as this code plus its value, and counts as a symbol.
inline constexpr uint32_t kStrayByte = 0x110000;

struct Character {
  uint32_t code = 0;
  uint32_t size = 0;
};

// The size of the character that starts with this byte, if it is valid.
NF_INLINE constexpr uint32_t announced_size(uint8_t lead) {
  return lead < 0xC2 || lead > 0xF4 ? 1 : lead < 0xE0 ? 2 : lead < 0xF0 ? 3 : 4;
}
NF_INLINE constexpr bool is_continuation(char byte) { return (byte & 0xC0) == 0x80; }

Character first_beyond_ascii(Text text);
Classes class_beyond_ascii(uint32_t code);

enum class Case : uint8_t { kNone, kUpper, kLower };  // title case counts as upper
Case case_beyond_ascii(uint32_t code);

// Binary search of a sorted table: the last entry whose key is at most `sought`, or else the first.
template <class Entry, class KeyOf>
constexpr Entry last_not_above(Span<const Entry> table, uint64_t sought, KeyOf key_of) {
  const Entry* entry = table.data();
  for (size_t count = table.size(); count > 1; count -= count / 2) {
    if (key_of(entry[count / 2]) <= sought) entry += count / 2;
  }
  return *entry;
}

// Decodes the first character of a text that is not empty.
NF_INLINE Character first_character(Text text) {
  const auto lead = static_cast<uint8_t>(text[0]);
  return lead < 0x80 ? Character{lead, 1} : first_beyond_ascii(text);
}

// Writes a character, or a stray byte, and returns its size. `out` has room for 4.
NF_INLINE size_t write_character(uint32_t code, char* out) {
  const size_t size = code < 0x80 || code >= kStrayByte ? 1 : code < 0x800 ? 2 : code < 0x10000 ? 3 : 4;
  for (size_t i = size - 1; i != 0; --i, code >>= 6) out[i] = static_cast<char>(0x80 | (code & 0x3F));
  out[0] = static_cast<char>(size == 1 ? code : 0xF00U >> size | code);
  return size;
}

struct AsciiClasses {
  uint8_t of[128];
};
extern const AsciiClasses kAscii;

NF_INLINE Classes class_of(uint32_t code) { return code < 0x80 ? kAscii.of[code] : class_beyond_ascii(code); }
NF_INLINE Case case_of(uint32_t code) {
  if (code >= 0x80) return case_beyond_ascii(code);
  return code - 'a' < 26 ? Case::kLower : code - 'A' < 26 ? Case::kUpper : Case::kNone;
}

}  // namespace nf::unicode
