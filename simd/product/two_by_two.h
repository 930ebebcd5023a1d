// simd/product/two_by_two.h: the micro-kernel of a batch for a set whose multiply takes eight bytes from each of two
// rows and two input columns, as Arm's 8-bit matrix instructions do.
#pragma once

#include "simd/product/tiles.h"

namespace nf::simd {

// `InputBlock` is Int8Block, or SplitBlock for the limbs of split_limbs.h. Vector 2 i of the codes holds columns 8 i to
// 8 i + 7 of the first two rows, and vector 2 i + 1 those of the last two.
template <class Isa, uint32_t Values, Correction Corrects, class InputBlock>
struct TwoByTwoSlice : CodeSlice<Isa, Values, Corrects> {
  using I32 = typename Isa::I32;
  using I64 = typename Isa::I64;
  using Block = InputBlock;

  template <class Type>
  struct Filler {
    template <class Group>
    NF_INLINE static void take(const Group& group, uint32_t column, TwoByTwoSlice& slice) {
      CodeSlice<Isa, Values, Corrects>::template Filler<Type>::take(group, column, slice);
      I32* codes = slice.codes + column % Values / 4;
      NF_UNROLL
      for (uint32_t i = 0; i < Type::kGroup / 4; i += 2) {
        Zipped<I32> rows = Isa::zip32(codes[i], codes[i + 1]);
        codes[i] = rows.low;
        codes[i + 1] = rows.high;
      }
    }
  };

  // The loads start at the wanted byte, so they may run on into the scale.
  NF_INLINE I32 weight(uint32_t index, int zero_bits) const {
    const uint8_t* first = reinterpret_cast<const uint8_t*>(this) + index / 8 * 2 * sizeof(I32) + index % 8;
    return this->weight_in(Isa::narrow(load<I64>(first), load<I64>(first + sizeof(I32))), 0, zero_bits);
  }

  template <uint32_t R, uint32_t C>
  NF_INLINE static void multiply(const TwoByTwoSlice* slices, const Block* const (&columns)[C], uint32_t at,
                                 int zero_bits, Totals<Isa> (&totals)[C][R]) {
    constexpr uint32_t kPairs = divide_up(C, 2U);  // a last, odd column pairs with itself
    constexpr uint32_t kQuads = Values / 16;
    const Block* blocks[C];
    find_blocks(columns, at, blocks);
    I32 squares[kPairs][R][2]{};  // of the first two rows and the last two
    NF_UNROLL
    for (uint32_t i = 0; i < (kSplit ? 2 : 1) * kQuads; ++i) {
      const uint32_t part = i / kQuads;
      const uint32_t quad = i % kQuads;
      if (i == kQuads) slices = opaque_offset(slices, 0);  // the codes are read again, for want of registers
      const auto sixteen = [&](uint32_t c) NF_INLINE_LAMBDA {
        return held<Isa>(load<I32>(bytes(*blocks[min(c, C - 1)], part) + TwoByTwoSlice::half(at) * Values + 16 * quad));
      };
      I32 inputs[kPairs][2];
      NF_UNROLL
      for (uint32_t pair = 0; pair < kPairs; ++pair) {
        Zipped<I32> both = Isa::zip64(sixteen(2 * pair), sixteen(2 * pair + 1));
        inputs[pair][0] = held<Isa>(both.low);
        inputs[pair][1] = held<Isa>(both.high);
      }
      NF_UNROLL
      for (uint32_t j = 0; j < 2 * R; ++j) {
        const uint32_t step = j / R;
        const I32* at_step = slices[j % R].codes + 4 * quad + 2 * step;
        I32 codes[2] = {at_step[0], at_step[1]};
        NF_UNROLL
        for (uint32_t k = 0; k < 2 * kPairs; ++k) {
          I32& square = squares[k / 2][j % R][k % 2];
          if (quad == 0 && step == 0) square <<= 8;
          Isa::pin(codes[k % 2]);
          square = held<Isa>(Isa::multiply_two_by_two(square, inputs[k / 2][step], codes[k % 2]));
        }
      }
    }
    I32 sums[C][R];
    NF_UNROLL
    for (uint32_t i = 0; i < C * R; ++i) {
      const uint32_t c = i / R;
      Zipped<I32> both = Isa::zip64(squares[c / 2][i % R][0], squares[c / 2][i % R][1]);
      sums[c][i % R] = c % 2 == 0 ? both.low : both.high;
      if constexpr (!kSplit) sums[c][i % R] *= blocks[c]->multiplier;
    }
    TwoByTwoSlice::accumulate_all(slices, sums, blocks, at, zero_bits, totals);
  }

 private:
  static constexpr bool kSplit = Is<Block, SplitBlock>;

  NF_INLINE static const uint8_t* bytes(const Block& block, uint32_t part) {
    if constexpr (kSplit) {
      return block.bytes[part];
    } else {
      return reinterpret_cast<const uint8_t*>(block.words);
    }
  }
};

}  // namespace nf::simd
