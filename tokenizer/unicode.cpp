// tokenizer/unicode.cpp: reads UTF-8, and searches the table of classes.
#include "tokenizer/unicode.h"

#include "tokenizer/unicode_table.h"

namespace nf::unicode {
namespace {

constexpr Classes search(uint32_t code) {
  const uint32_t block = code / kBlockSize;
  if (block + 1 >= Span<const uint16_t>(kFirstRuns).size()) return code >= kStrayByte ? kSymbol : kUnclassed;
  const uint32_t key = code % kBlockSize * 8 + 7;
  uint32_t run = kFirstRuns[block];
  for (uint32_t count = kFirstRuns[block + 1] - run; count > 1; count -= count / 2) {
    run += kRuns[run + count / 2] <= key ? count / 2 : 0;
  }
  return 1U << kRuns[run] % 8;
}

constexpr AsciiClasses ascii_classes() {
  AsciiClasses classes{};
  for (uint32_t code = 0; code < 128; ++code) classes.of[code] = static_cast<uint8_t>(search(code));
  for (size_t code = '\t'; code <= '\r'; ++code) classes.of[code] = code == '\n' || code == '\r' ? kNewline : kBlank;
  return classes;
}

}  // namespace

constinit const AsciiClasses kAscii = ascii_classes();

Classes class_beyond_ascii(uint32_t code) { return search(code); }

Case case_beyond_ascii(uint32_t code) {
  const uint32_t kind = last_not_above<uint32_t>(kCaseRuns, code, [](uint32_t run) { return run / 8; }) % 8;
  return kind < 3 ? static_cast<Case>(kind) : (kind + code) % 2 != 0 ? Case::kUpper : Case::kLower;
}

Character first_beyond_ascii(Text text) {
  const auto lead = static_cast<uint8_t>(text[0]);
  const Character stray{kStrayByte + lead, 1};
  const uint32_t size = announced_size(lead);
  if (size == 1 || size > text.size()) return stray;
  uint32_t code = lead & 0x7FU >> size;
  for (uint32_t i = 1; i < size; ++i) {
    if (!is_continuation(text[i])) return stray;
    code = code << 6 | (static_cast<uint8_t>(text[i]) & 0x3FU);
  }
  const bool is_overlong = code < (size == 4 ? 0x10000 : size == 3 ? 0x800 : 0);
  const bool is_surrogate = code >= 0xD800 && code <= 0xDFFF;
  return is_overlong || is_surrogate || code >= kStrayByte ? stray : Character{code, size};
}

}  // namespace nf::unicode
