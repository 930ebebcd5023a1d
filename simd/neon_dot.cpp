// simd/neon_dot.cpp: the NEON kernels for CPUs with dot products of bytes.
#include "simd/cpu.h"
#ifdef NF_NEON
#include "simd/arm_128.h"
#include "simd/vector_set.h"

namespace nf::simd {
namespace {

struct NeonDot : ArmVectors<NeonDot> {
  static constexpr bool kSplitsLimbs = true;

  NF_INLINE static I32 dot_bytes(I32 chain, I32 codes, I32 inputs) {
    return vdotq_s32(chain, as<int8x16_t>(codes), as<int8x16_t>(inputs));
  }

  // The instruction can pick a cell by itself, given a lane that is constant once the loops are unrolled.
  struct Cell {
    int8x16_t four;
    uint32_t lane;
  };
  NF_INLINE static Cell cell(const void* cells, uint32_t index) {
    return {load<int8x16_t>(static_cast<const int32_t*>(cells) + index / 4 * 4), index % 4};
  }
  NF_INLINE static I32 dot_bytes(I32 chain, I32 codes, Cell inputs) {
    const auto bytes = as<int8x16_t>(codes);
    if (inputs.lane == 0) return vdotq_laneq_s32(chain, bytes, inputs.four, 0);
    if (inputs.lane == 1) return vdotq_laneq_s32(chain, bytes, inputs.four, 1);
    if (inputs.lane == 2) return vdotq_laneq_s32(chain, bytes, inputs.four, 2);
    return vdotq_laneq_s32(chain, bytes, inputs.four, 3);
  }
};

}  // namespace

extern constexpr Kernels kNeonDotKernels = vector_set<NeonDot>("neon-dot", kCpuNeon | kCpuNeonDot);

}  // namespace nf::simd
#endif
