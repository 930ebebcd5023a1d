// simd/x86/avx_vnni.cpp: the AVX-VNNI kernels, which are AVX2 with one instruction for each multiply and add.
#include "simd/cpu.h"
#ifdef NF_X86
#include "simd/vector_set.h"
#include "simd/wide_accumulators.h"
#include "simd/x86/vectors_256.h"

namespace nf::simd {
namespace {

struct AvxVnni : X86Vectors256<AvxVnni>, WideAccumulators {
  NF_INLINE static I32 dot_int16(I32 sum, I32 a, I32 b) {
    return as<I32>(_mm256_dpwssd_avx_epi32(raw(sum), raw(a), raw(b)));
  }

  NF_INLINE static I32 dot_int8(I32 accumulator, I32 codes, I32 inputs) {
    return as<I32>(_mm256_dpbusd_avx_epi32(raw(accumulator), raw(codes), raw(inputs)));
  }
};

}  // namespace

NF_VECTOR_SET(AvxVnni, "avx-vnni", kCpuAvx2 | kCpuAvxVnni);

}  // namespace nf::simd
#endif
