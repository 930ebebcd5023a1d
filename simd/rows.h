// simd/rows.h: lets the descriptors of gguf/blocks.h read the same block of several rows, one row in each lane.
//
// With a row in each lane a product needs no sums across lanes, and the file needs no repacking. The even lanes hold
// the first half of the rows and the odd lanes the second, so that 64-bit sums of the two come out in order.
#pragma once

#include "gguf/blocks.h"
#include "simd/elementwise.h"

namespace nf::simd {

// A matrix with wider weights, in Q24, takes the portable path.
template <class Type>
inline constexpr int kLaneWeightBits = Type::kIsFloat ? 30 : 31;

template <class Isa>
struct Rows {
  using Word = typename Isa::U32;
  using Scale = typename Isa::I32;

  const uint8_t* block;  // in the first row
  size_t stride;

  NF_INLINE blocks::Quad<Word> quad(uint32_t at) const { return Isa::transpose(block + at, stride); }
  // Reads the 16 bytes that start or end with the word, whichever stay inside the block.
  NF_INLINE Word word(uint32_t at) const { return at < 12 ? quad(at).words[0] : quad(at - 12).words[3]; }

  NF_INLINE static Scale half(Word bits) {
    const Word size = bits & 0x7FFF;
    const Word shift = max(size >> 10, broadcast<Word>(1)) - 1;
    return Isa::with_sign(as<Scale>((size - (shift << 10)) << shift), as<Scale>(bits << 16));
  }
  NF_INLINE static Scale power_of_two(Word exponent) { return as<Scale>(broadcast<Word>(1) << exponent); }
  NF_INLINE static Scale times(Scale scale, Word signed_factor) { return scale * as<Scale>(signed_factor); }
  NF_INLINE static Word look_up(const uint8_t (&table)[16], Word nibbles) { return Isa::look_up(table, nibbles); }
  NF_INLINE static Word spread(Word bits) { return (bits & 15) * 0x02040810 & 16 * blocks::kEachByte; }

  // Eight float weights of each row, in Q24.
  template <class Type>
  NF_INLINE void floats(Scale (&out)[8]) const {
    NF_UNROLL
    for (uint32_t i = 0; i < 8; ++i) {
      const Word word = quad(i * Type::kBytes / 16 * 16).words[i * Type::kBytes / 4 % 4];
      if constexpr (Type::kId == TensorType::kF16) {
        out[i] = half(i % 2 == 0 ? word : word >> 16);
      } else {
        out[i] = float_to_fixed<Isa>(as<Scale>(Type::kBytes == 4 ? word : i % 2 == 0 ? word << 16 : word & 0xFFFF0000));
      }
    }
  }
};

}  // namespace nf::simd
