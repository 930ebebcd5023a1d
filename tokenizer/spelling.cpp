// tokenizer/spelling.cpp: reads the bytes of a token back from their spelling.
#include "tokenizer/spelling.h"

#include "tokenizer/unicode.h"

namespace nf::tokenizer {
namespace {

struct Spelled {
  int byte = -1;  // negative if the text does not start with such a spelling
  size_t size = 0;
};

int hex_digit(char c) {
  const int lower = c | 0x20;
  return c >= '0' && c <= '9' ? c - '0' : lower >= 'a' && lower <= 'f' ? lower - 'a' + 10 : -256;
}

Spelled read_hex(Text stored, Text before, Text after) {
  const size_t at = before.size();
  if (!stored.starts_with(before) || stored.size() < at + 2 || !stored.from(at + 2).starts_with(after)) return {};
  return {hex_digit(stored[at]) * 16 + hex_digit(stored[at + 1]), at + 2 + after.size()};
}

Spelled read_mapped(Text stored) {
  const auto code = static_cast<int>(unicode::first_character(stored).code);
  if (code <= 0xA0 || code == 0xAD || code > 0x143) return {};
  return {code < 0x100 ? code : code < 0x121 ? code - 0x100 : code < 0x143 ? code - 0x121 + 0x7F : 0xAD, 2};
}

Spelled read_escape(Text stored) {
  if (stored.size() < 2 || stored[0] != '\\') return {};
  const char c = stored[1];
  if (c == 'x') return read_hex(stored, "\\x", "");
  return {c == 't' ? '\t' : c == 'n' ? '\n' : c == 'r' ? '\r' : c == '\\' || c == '\'' ? c : -1, 2};
}

}  // namespace

char take_byte(Spelling spelling, Text& stored) {
  Spelled spelled;
  if (spelling == Spelling::kByteMap) spelled = read_mapped(stored);
  if (spelling == Spelling::kSpaceMark && stored.starts_with(kSpaceMark)) spelled = {' ', kSpaceMark.size()};
  if (spelling == Spelling::kEscapes) spelled = read_escape(stored);
  if (spelling == Spelling::kHexByte) spelled = read_hex(stored, "<0x", ">");
  if (spelled.byte < 0) spelled = {stored[0], 1};
  stored = stored.from(spelled.size);
  return static_cast<char>(spelled.byte);
}

}  // namespace nf::tokenizer
