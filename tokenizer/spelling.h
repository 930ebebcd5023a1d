// tokenizer/spelling.h: how a vocabulary encodes a token's bytes in its stored text (its "spelling").
#pragma once

#include "fixedpoint/basics.h"
#include "fixedpoint/span.h"

namespace nf::tokenizer {

enum class Spelling : uint8_t {
  kLiteral,
  kByteMap,    // GPT-2's bytes_to_unicode: each byte as a character from U+0021 to U+0143
  kSpaceMark,  // SentencePiece: a space as U+2581
  kEscapes,    // \\, \', \t, \n, \r and \xHH; any other backslash stands for itself
  kHexByte,    // one byte as <0xHH>
};

inline constexpr Text kSpaceMark = "\xE2\x96\x81";
inline constexpr uint32_t kSpaceMarkCode = 0x2581;

// Writes a byte in GPT-2's map, as UTF-8, and returns the size, 1 or 2. `out` has room for 2.
NF_INLINE constexpr uint32_t spell_mapped(uint8_t byte, char* out) {
  out[0] = static_cast<char>(byte);
  if (byte > ' ' && byte < 0x7F) return 1;
  // The bytes that do not print are 00 to 20, 7F to A0 and AD. They take the code points from U+0100, in order.
  const int code = byte <= ' ' ? 0x100 + byte : byte <= 0xA0 ? 0x121 + byte - 0x7F : byte == 0xAD ? 0x143 : byte;
  out[0] = static_cast<char>(0xC0 | code >> 6);
  out[1] = static_cast<char>(0x80 | (code & 0x3F));
  return 2;
}

// Removes the spelling of one byte from the front of `stored`, which is not empty, and returns that byte.
char take_byte(Spelling spelling, Text& stored);

}  // namespace nf::tokenizer
