// simd/tiles.h: the innermost step of a product. A slice of weights, R vectors of rows deep, meets C input columns.
#pragma once

#include "simd/operands.h"
#include "simd/rows.h"

namespace nf::simd {

// A 64-bit sum for each row of a vector. It may wrap on the way to a total that fits.
template <class Isa>
struct Totals {
  using I32 = typename Isa::I32;
  using I64 = typename Isa::I64;
  using U64 = typename Isa::U64;

  U64 even{};
  U64 odd{};

  NF_INLINE static I64 odd_lanes(I32 x) { return Isa::odd_lanes(x); }
  NF_INLINE void add(I32 a, I32 b) { add(a, as<I64>(b), odd_lanes(b)); }
  NF_INLINE void add_each(I32 a, int32_t b) { add(a, as<I64>(broadcast<I32>(b)), as<I64>(broadcast<I32>(b))); }
  NF_INLINE void add(I32 a, I64 for_even, I64 for_odd) {
    even += as<U64>(Isa::multiply32(as<I64>(a), for_even));
    odd += as<U64>(Isa::multiply32(odd_lanes(a), for_odd));
  }
};

// A group of quantised weights, as vectors that a multiply-add instruction takes: of four bytes for each row if the
// inputs are ByteBlocks, and of two 16-bit words if they are WordBlocks. `Chain` steps can be added before the sum
// must be widened. Types of one shape share this code, so their zero point is a value and not a parameter.
template <class Isa, class InputBlock, uint32_t Values, bool HasOffset, uint32_t Chain>
struct CodeSlice {
  using Block = InputBlock;
  using I32 = typename Isa::I32;
  static constexpr bool kBytes = __is_same(Block, ByteBlock);
  static constexpr uint32_t kValues = Values;
  static constexpr uint32_t kSteps = Values / (kBytes ? 4 : 2);
  static constexpr uint32_t kRowVectors = 2;
  static constexpr uint32_t kMostColumns = Isa::kTileColumns;

  I32 steps[kSteps];
  I32 scale;
  I32 offset;

  NF_INLINE static CodeSlice of(const blocks::Group<Rows<Isa>, Values>& group) {
    CodeSlice slice;
    NF_UNROLL
    for (uint32_t i = 0; i < Values / 4; ++i) {
      if constexpr (kBytes) {
        slice.steps[i] = as<I32>(group.codes[i]);
      } else {
        slice.steps[2 * i] = as<I32>(group.codes[i] & 0x00FF00FF);
        slice.steps[2 * i + 1] = Isa::high_bytes(group.codes[i]);
      }
    }
    slice.scale = group.scale;
    slice.offset = group.offset;
    return slice;
  }

  // `column` is the first of C input columns, `stride` blocks apart, and `at` the slice's place in the row.
  template <uint32_t R, uint32_t C>
  NF_INLINE static void multiply(const CodeSlice* slices, const Block* column, size_t stride, uint32_t at,
                                 int zero_bits, Totals<Isa> (&totals)[C][R]) {
    const Block* block = column + at / kBlockValues;
    const uint32_t part = Values == kBlockValues ? 0 : at % kBlockValues / Values;
    I32 sums[C][R]{};
    NF_UNROLL
    for (uint32_t first = 0; first < kSteps; first += Chain) {
      I32 chains[C][R]{};
      NF_UNROLL
      for (uint32_t step = first; step < first + Chain; ++step) {
        NF_UNROLL
        for (uint32_t c = 0; c < C; ++c) {
          const auto* cells = reinterpret_cast<const uint8_t*>(block + c * stride);
          const I32 input = broadcast<I32>(load<int32_t>(cells + size_t{4} * (part * kSteps + step)));
          NF_UNROLL
          for (uint32_t r = 0; r < R; ++r) {
            const I32 weights = slices[r].steps[step];
            chains[c][r] =
                kBytes ? Isa::dot_bytes(chains[c][r], weights, input) : Isa::dot_words(chains[c][r], weights, input);
          }
        }
      }
      NF_UNROLL
      for (uint32_t i = 0; i < C * R; ++i) {
        if constexpr (kBytes) {
          sums[i / R][i % R] +=
              Isa::widen_chain(chains[i / R][i % R], broadcast<I32>(block[i / R * stride].multiplier));
        } else {
          sums[i / R][i % R] += chains[i / R][i % R];
        }
      }
    }
    NF_UNROLL
    for (uint32_t c = 0; c < C; ++c) {
      const int32_t input_sum = block[c * stride].sums[Values == kBlockValues ? 2 : part];
      NF_UNROLL
      for (uint32_t r = 0; r < R; ++r) {
        if constexpr (HasOffset) {
          totals[c][r].add(sums[c][r], slices[r].scale);
          totals[c][r].add_each(slices[r].offset, input_sum);
        } else {
          totals[c][r].add(sums[c][r] - (broadcast<I32>(input_sum) << broadcast<I32>(zero_bits)), slices[r].scale);
        }
      }
    }
  }

  // Weight `index` of each row, in Q24.
  NF_INLINE I32 weight(uint32_t index, int zero_bits) const {
    const I32 cell = steps[kBytes ? index / 4 : index / 4 * 2 + index % 2];
    const I32 code = cell >> (kBytes ? index % 4 * 8 : index % 4 / 2 * 16) & 255;
    return HasOffset ? code * scale + offset : (code - (1 << zero_bits)) * scale;
  }
};

// Eight float weights of each row, in Q24.
template <class Isa>
struct FloatSlice {
  using Block = LongBlock;
  using I32 = typename Isa::I32;
  static constexpr uint32_t kValues = kLongBlockValues;
  static constexpr uint32_t kRowVectors = sizeof(I32) == 64 ? 2 : 1;  // the totals must stay in registers
  static constexpr uint32_t kMostColumns = 4;

  I32 steps[kValues];

  template <uint32_t R, uint32_t C>
  NF_INLINE static void multiply(const FloatSlice* slices, const Block* column, size_t stride, uint32_t at,
                                 int /*zero_bits*/, Totals<Isa> (&totals)[C][R]) {
    NF_UNROLL
    for (uint32_t step = 0; step < kValues; ++step) {
      NF_UNROLL
      for (uint32_t i = 0; i < C * R; ++i) {
        Totals<Isa>& total = totals[i / R][i % R];
        total.add_each(slices[i % R].steps[step], column[i / R * stride + at / kValues].values[step]);
        Isa::pin(total.even);
        Isa::pin(total.odd);
      }
    }
  }
};

}  // namespace nf::simd
