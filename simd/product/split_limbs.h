// simd/product/split_limbs.h: lossless products for an instruction set that multiplies bytes much faster than 16-bit
// values.
//
// Each limb is stored as high * 256 + low, in two signed bytes. That moves its range down by 128.
#pragma once

#include "simd/product/tiles.h"

namespace nf::simd {

// Multiplies by the limbs' high bytes, shifts the sums up by 8 bits, and adds the products with their low bytes.
template <class Isa, uint32_t Values, Correction Corrects>
struct SplitSlice : CodeSlice<Isa, Values, Corrects> {
  using I32 = typename Isa::I32;
  using Block = SplitBlock;

  template <uint32_t R, uint32_t C>
  NF_INLINE static void multiply(const SplitSlice* slices, const Block* const (&columns)[C], uint32_t at, int zero_bits,
                                 Totals<Isa> (&totals)[C][R]) {
    const Block* blocks[C];
    find_blocks(columns, at, blocks);
    I32 sums[C][R]{};
    NF_UNROLL
    for (uint32_t part = 0; part < 2; ++part) {
      if (R > 1) slices = opaque_offset(slices, 0);  // a panel's codes are read again, for want of registers
      NF_UNROLL
      for (uint32_t i = 0; i < Values / 4 * C * R; ++i) {
        const uint32_t step = i / (C * R);
        const uint32_t c = i / R % C;
        I32& sum = sums[c][i % R];
        sum = Isa::dot_int8(step == 0 ? sum << 8 : sum, slices[i % R].codes[step],
                            Isa::input_word(blocks[c]->bytes[part] + SplitSlice::half(at) * Values, step));
      }
    }
    SplitSlice::accumulate_all(slices, sums, blocks, at, zero_bits, totals);
  }
};

}  // namespace nf::simd
