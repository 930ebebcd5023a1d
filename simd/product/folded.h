// simd/product/folded.h: slices of 16-bit weights, for the lossless product of a K type with a batch.
//
// Two things keep the multipliers on useful work:
//
// Folding. In a K type, a group's scale is the block's F16 times a small integer. A slice holds each code times that
// integer, so that many groups add up in 32 bits before one multiply by the F16 widens them to 64.
//
// Winograd's pairing (1968). w0 x0 + w1 x1 = (w0 + x1)(w1 + x0) - w0 w1 - x0 x1, where the last two terms belong to one
// row and to one token. It trades a multiply for two adds, which pays on a CPU whose adders are units of their own.
#pragma once

#include "simd/product/tiles.h"

namespace nf::simd {

template <class Isa>
struct FoldedSlice : Int16Slice<Isa> {
  using I32 = typename Isa::I32;
  using U32 = typename Isa::U32;
  using I16 = typename VectorOf<int16_t, sizeof(I32)>::Type;
  using Block = Int16Block;
  static constexpr uint32_t kValues = kBlockValues;
  static constexpr uint32_t kRowVectors = Isa::kFoldedRowVectors;
  static constexpr uint32_t kTileSums = 4 * kRowVectors;
  static constexpr bool kTotalsInRegisters = false;  // the sums fill those

  I32 pair_sum;  // Winograd's term of each row, over the run that ends with this slice

  // The longest run whose sums fit 32 bits. The limbs of an input block add up to at most kMaxLimbSum in magnitude.
  template <class Type>
  NF_INLINE static constexpr SliceLayout layout() {
    uint32_t run = Type::kValues / kValues;
    static_assert(Type::kValues == kStripColumns && Type::kScale.max_factor <= Block::kMaxWeight);
    while (uint64_t{run} * Type::kScale.max_factor * Block::kMaxLimbSum > uint64_t{1} << 31) run /= 2;
    return {.run = run};
  }

  template <class Type>
  struct Filler {
    I32 pair_sum{};

    template <class Group>
    NF_INLINE void take(const Group& group, uint32_t column, FoldedSlice& slice) {
      constexpr uint32_t kRunColumns = layout<Type>().run * kValues;
      if (column % kRunColumns == 0) pair_sum = I32{};
      const auto factor = as<I16>(as<U32>(group.scale.factor) << 16 | (as<U32>(group.scale.factor) & 0xFFFF));
      const auto folded = [factor](I32 bytes, uint32_t odd) NF_INLINE_LAMBDA {
        return as<I32>(as<I16>(widen_codes<Isa, Type::kZero>(bytes, odd)) * factor);
      };
      I32* words = slice.weights + column % kValues / 2;
      NF_UNROLL
      for (size_t k = 0; k < Type::kGroup / 4; ++k) {
        const I32 even = folded(as<I32>(group.codes[k]), 0);
        const I32 odd = folded(as<I32>(group.codes[k]), 1);
        words[2 * k] = Isa::to_panel(even);
        words[2 * k + 1] = Isa::to_panel(odd);
        if constexpr (Isa::kCanPair) {
          if (Block::is_paired(static_cast<uint32_t>(k))) pair_sum = Isa::dot_int16(pair_sum, even, odd);
        }
      }
      slice.scales[0] = group.scale.base;
      if constexpr (Isa::kCanPair) slice.pair_sum = pair_sum;
    }
  };

  template <uint32_t R, uint32_t C>
  NF_INLINE static void multiply_strip(Tile<Isa, FoldedSlice, R, C>& tile, uint32_t at, uint32_t end,
                                       SliceLayout layout) {
    if constexpr (Isa::kCanPair) {
      if (layout.winograd) return multiply_runs<true>(tile, at / kValues, end / kValues, layout.run);
    }
    multiply_runs<false>(tile, at / kValues, end / kValues, layout.run);
  }

 private:
  template <bool Paired, uint32_t R, uint32_t C>
  NF_INLINE static void multiply_runs(Tile<Isa, FoldedSlice, R, C>& tile, size_t block, size_t end, uint32_t run) {
    constexpr uint32_t kTokens = C / 2;
    while (block != end) {
      I32 sums[C][R]{};
      if constexpr (Paired) {
        const auto input_pair_sum = [&](size_t i, uint32_t c) {
          return tile.columns[c / 2 * 2][2 * i + c % 2].pair_sum;
        };
        U32 pair_sums[C];
        NF_UNROLL
        for (uint32_t c = 0; c < C; ++c) pair_sums[c] = broadcast<U32>(input_pair_sum(block, c));
        for (size_t i = block + 1; i < block + run; ++i) {
          NF_UNROLL
          for (uint32_t c = 0; c < C; ++c) pair_sums[c] = held<Isa>(pair_sums[c] + input_pair_sum(i, c));
        }
        NF_UNROLL
        for (uint32_t i = 0; i < C * R; ++i)
          sums[i / R][i % R] = as<I32>(-pair_sums[i / R] - as<U32>(tile.slices[block + run - 1][i % R].pair_sum));
      }
      uint32_t left = run;
      do {
        tile.upcoming.prefetch_some();
        const Block* inputs[kTokens];  // each token's two limbs
        NF_UNROLL
        for (size_t t = 0; t < kTokens; ++t) {
          inputs[t] = opaque_offset(tile.columns[2 * t], block * 2 * sizeof(Block));
          prefetch(reinterpret_cast<uintptr_t>(tile.next_columns[2 * t] + 2 * block), 2 * sizeof(Block));
        }
        const FoldedSlice* slices = opaque_offset(tile.slices[block++], 0);
        NF_UNROLL
        for (uint32_t k = 0; k < kValues / 4; ++k) {
          Block::is_paired(k) ? add_words<Paired>(slices, inputs, k, sums) : add_words<false>(slices, inputs, k, sums);
        }
      } while (--left != 0);
      tile.widen(sums, [&](uint32_t r) { return tile.slices[block - 1][r].scales[0]; });
    }
  }

  // Columns 4k to 4k + 3 of the slices.
  template <bool Paired, uint32_t R, uint32_t T>
  NF_INLINE static void add_words(const FoldedSlice* slices, const Block* const (&inputs)[T], uint32_t k,
                                  I32 (&sums)[2 * T][R]) {
    if constexpr (Paired) {
      I32 even[R];
      I32 odd[R];
      NF_UNROLL
      for (uint32_t r = 0; r < R; ++r)
        even[r] = held<Isa>(slices[r].weights[2 * k]), odd[r] = held<Isa>(slices[r].weights[2 * k + 1]);
      NF_UNROLL
      for (uint32_t c = 0; c < 2 * T; ++c) {
        const auto x_even = as<I16>(held<Isa>(Isa::input_word(inputs[c / 2][c % 2].values[0], k)));
        const auto x_odd = as<I16>(held<Isa>(Isa::input_word(inputs[c / 2][c % 2].values[1], k)));
        NF_UNROLL
        for (uint32_t r = 0; r < R; ++r) {
          sums[c][r] = held<Isa>(
              Isa::dot_int16(sums[c][r], as<I32>(as<I16>(even[r]) + x_odd), as<I32>(as<I16>(odd[r]) + x_even)));
        }
      }
    } else {
      NF_UNROLL
      for (uint32_t odd = 0; odd < 2; ++odd) {
        I32 weights[R];
        NF_UNROLL
        for (uint32_t r = 0; r < R; ++r) weights[r] = held<Isa>(slices[r].weights[2 * k + odd]);
        NF_UNROLL
        for (uint32_t c = 0; c < 2 * T; ++c) {
          const auto x = Isa::input_word(inputs[c / 2][c % 2].values[odd], k);
          NF_UNROLL
          for (uint32_t r = 0; r < R; ++r) sums[c][r] = held<Isa>(Isa::dot_int16(sums[c][r], weights[r], x));
        }
      }
    }
  }
};

}  // namespace nf::simd
