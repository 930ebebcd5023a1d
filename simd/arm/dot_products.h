// simd/arm/dot_products.h: the primitives of the NEON sets that have dot products of bytes.
#pragma once

#include "simd/arm/vectors_128.h"

namespace nf::simd {

template <class Isa>
struct ArmDotProducts : ArmVectors<Isa> {
  using I32 = VectorOf<int32_t, 16>::Type;
  static constexpr bool kSplitsLimbs = true;

  NF_INLINE static I32 dot_int8(I32 accumulator, I32 codes, I32 inputs) {
    return vdotq_s32(accumulator, as<int8x16_t>(codes), as<int8x16_t>(inputs));
  }
  NF_INLINE static I32 dot_int8(I32 accumulator, I32 codes, typename ArmVectors<Isa>::InputWord inputs) {
    return inputs.pick([&]<class Place>(Place) NF_INLINE_LAMBDA {
      return vdotq_laneq_s32(accumulator, as<int8x16_t>(codes), as<int8x16_t>(inputs.four), Place::kValue);
    });
  }
};

}  // namespace nf::simd
