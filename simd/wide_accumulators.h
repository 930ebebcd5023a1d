// simd/wide_accumulators.h: the accumulator primitives of every set that adds products of bytes in whole 32-bit lanes,
// where a block cannot overflow. simd/primitives.h has their contract.
#pragma once

#include "simd/primitives.h"
#include "simd/product/operands.h"

namespace nf::simd {

struct WideAccumulators {
  static constexpr int32_t kMultiplierCopies = 1;
  NF_INLINE static constexpr uint32_t int8_steps(int /*code_bits*/) { return kBlockValues / 4; }
  NF_INLINE static constexpr bool centres_accumulators(int /*code_bits*/) { return false; }
  template <class I32>
  NF_INLINE static I32 add_accumulators(I32 a, I32 b) {
    return a + b;
  }
  template <class I32>
  NF_INLINE static I32 widen_accumulator(I32 accumulator, I32 multiplier) {
    return accumulator * multiplier;
  }
};

}  // namespace nf::simd
