// simd/arm/neon_i8mm.cpp: the NEON kernels for CPUs with the 8-bit matrix instructions.
#include "simd/cpu.h"
#ifdef NF_NEON_64
#include "simd/arm/dot_products.h"
#include "simd/vector_set.h"

namespace nf::simd {

extern const Kernels kNeonDotKernels;

namespace {

struct NeonI8mm : ArmDotProducts<NeonI8mm> {
  NF_INLINE static I32 multiply_two_by_two(I32 sums, I32 inputs, I32 codes) {
    return vmmlaq_s32(sums, as<int8x16_t>(inputs), as<int8x16_t>(codes));
  }
  NF_INLINE static const Kernels& for_other_products() { return kNeonDotKernels; }
};

}  // namespace

NF_VECTOR_SET(NeonI8mm, "neon-i8mm", kCpuNeon | kCpuNeonDot | kCpuNeonI8mm);

}  // namespace nf::simd
#endif
