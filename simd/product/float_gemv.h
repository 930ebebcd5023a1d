// simd/product/float_gemv.h: float weights times one token.
//
// Floats have no scales to share, so nothing is gained by putting a row in each lane. Vectors run along a few rows,
// which share the inputs' loads, and each row's lanes are added up at its end.
#pragma once

#include "simd/product/tiles.h"

namespace nf::simd {

template <class Isa, class Type>
struct FloatGemv {
  using I32 = typename Isa::I32;
  using I64 = typename Isa::I64;
  static constexpr uint32_t kRows = 4;
  static constexpr uint32_t kValues = sizeof(I32) / Type::kBytes;

  // Whether rows are whole vectors, and the inputs whole Int32Blocks, which are then in plain order.
  NF_INLINE static bool fits(const Matrix& matrix) { return matrix.columns % max(kValues, Int32Block::kValues) == 0; }

  // The exact sums of kRows rows, in Q48. `x` is [columns], in Q24.
  NF_INLINE static void multiply(const uint8_t* first, size_t row_bytes, const int32_t* x, int64_t (&sums)[kRows]) {
    constexpr uint32_t kParts = 4 / Type::kBytes;  // the even and the odd ones, of 16-bit floats
    Totals<Isa> totals[kRows]{};
    uintptr_t ahead = reinterpret_cast<uintptr_t>(first) + kRows * row_bytes + kPrefetchLead;
    for (size_t offset = 0; offset < row_bytes; offset += sizeof(I32), x += kValues, ahead += kRows * sizeof(I32)) {
      prefetch_later_page(ahead);
      prefetch(ahead, kRows * sizeof(I32));
      I32 inputs[kParts] = {load<I32>(x)};
      if constexpr (kParts == 2) {
        const I32 later = load<I32>(x + kLanes<I32>);
        inputs[1] = Isa::narrow(Isa::odd_lanes(inputs[0]), Isa::odd_lanes(later));
        inputs[0] = Isa::narrow(as<I64>(inputs[0]), as<I64>(later));
      }
      NF_UNROLL
      for (uint32_t row = 0; row < kRows; ++row) {
        I32 weights[kParts];
        Rows<Isa>::template to_fixed<Type>(load<typename Isa::U32>(first + row * row_bytes + offset), weights);
        NF_UNROLL
        for (uint32_t part = 0; part < kParts; ++part) totals[row].add(weights[part], inputs[part]);
      }
    }
    NF_UNROLL
    for (uint32_t row = 0; row < kRows; ++row)
      sums[row] = as<int64_t>(reduce(totals[row].first + totals[row].second, Add{}));
  }
};

}  // namespace nf::simd
