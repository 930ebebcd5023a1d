// simd/arm/neon_dot.cpp: the NEON kernels for CPUs with dot products of bytes.
#include "simd/cpu.h"
#ifdef NF_NEON_64
#include "simd/arm/vectors_128.h"
#include "simd/vector_set.h"

namespace nf::simd {
namespace {

struct NeonDot : ArmVectors<NeonDot> {
  static constexpr bool kSplitsLimbs = true;

  NF_INLINE static I32 dot_int8(I32 accumulator, I32 codes, I32 inputs) {
    return vdotq_s32(accumulator, as<int8x16_t>(codes), as<int8x16_t>(inputs));
  }
  NF_INLINE static I32 dot_int8(I32 accumulator, I32 codes, InputWord inputs) {
    return inputs.pick([&]<class Place>(Place) NF_INLINE_LAMBDA {
      return vdotq_laneq_s32(accumulator, as<int8x16_t>(codes), as<int8x16_t>(inputs.four), Place::kValue);
    });
  }
};

}  // namespace

NF_VECTOR_SET(NeonDot, "neon-dot", kCpuNeon | kCpuNeonDot);

}  // namespace nf::simd
#endif
