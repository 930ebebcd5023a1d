// simd/arm/neon_dot.cpp: the NEON kernels for CPUs with dot products of bytes.
#include "simd/cpu.h"
#ifdef NF_NEON_64
#include "simd/arm/dot_products.h"
#include "simd/vector_set.h"

namespace nf::simd {
namespace {

struct NeonDot : ArmDotProducts<NeonDot> {};

}  // namespace

NF_VECTOR_SET(NeonDot, "neon-dot", kCpuNeon | kCpuNeonDot);

}  // namespace nf::simd
#endif
