// gguf/blocks/quad.h: sixteen bytes of a block, and operations on all of them at once.
#pragma once

#include "fixedpoint/basics.h"

namespace nf::blocks {

// Sixteen consecutive bytes.
template <class Word>
struct Quad {
  Word words[4];
};

// Thirty-two. GCC 12 for Arm keeps a const one in memory, so none is declared const.
template <class Word>
struct QuadPair {
  Quad<Word> quads[2];
};

inline constexpr uint32_t kEachByte = 0x01010101;

// `Count` bits of each byte, from bit `shift`, moved to bit `To`.
template <int Count, uint32_t To = 0, class Word>
NF_INLINE Quad<Word> field(const Quad<Word>& q, uint32_t shift) {
  constexpr uint32_t kMask = ((1U << Count) - 1) * kEachByte;
  const auto word = [&](int i) NF_INLINE_LAMBDA {
#ifdef __ARM_NEON
    if constexpr (sizeof(Word) == 16 && To == 0) {  // NEON shifts bytes, so the top field needs no mask
      using Bytes = uint8_t __attribute__((vector_size(16)));
      if (shift + Count == 8) return __builtin_bit_cast(Word, __builtin_bit_cast(Bytes, q.words[i]) >> (8 - Count));
    }
#endif
    return (shift >= To ? q.words[i] >> (shift - To) : q.words[i] << (To - shift)) & kMask << To;
  };
  return {{word(0), word(1), word(2), word(3)}};
}

template <class Word, class Function>
NF_INLINE Quad<Word> each(const Quad<Word>& q, Function function) {
  return {{function(q.words[0]), function(q.words[1]), function(q.words[2]), function(q.words[3])}};
}

template <class Word>
NF_INLINE Quad<Word> operator|(const Quad<Word>& a, const Quad<Word>& b) {
  return {{a.words[0] | b.words[0], a.words[1] | b.words[1], a.words[2] | b.words[2], a.words[3] | b.words[3]}};
}

// The lowest four fields of 2 to 4 bits, each in a byte.
template <uint32_t Bits, class Word>
NF_INLINE Word fields_to_bytes(Word fields) {
  constexpr uint32_t kPair = (1U << 2 * Bits) - 1;
  const Word pairs = (fields & kPair) | (fields << (16 - 2 * Bits) & kPair << 16);
  return (pairs | pairs << (8 - Bits)) & ((1U << Bits) - 1) * kEachByte;
}

// Bit i of the lowest four, at bit `To` of byte i.
template <uint32_t To, class Word>
NF_INLINE Word bits_to_bytes(Word bits) {
  uint32_t copies = 0x00204081U << To;
  asm("" : "+r"(copies));  // or GCC makes four shifts and adds of one multiply
  return (bits & 15) * copies & kEachByte << To;
}

template <class Word>
NF_INLINE Word byte_of(const Quad<Word>& q, uint32_t index) {
  return q.words[index / 4] >> (index % 4 * 8) & 255;
}

}  // namespace nf::blocks
