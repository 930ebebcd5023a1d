// simd/x86/avx2.cpp: the AVX2 kernels.
#include "simd/cpu.h"
#ifdef NF_X86
#include "simd/vector_set.h"
#include "simd/x86/narrow_accumulators.h"
#include "simd/x86/vectors_256.h"

namespace nf::simd {
namespace {

struct Avx2 : X86Vectors256<Avx2>, NarrowAccumulators<Avx2> {
  [[maybe_unused]] static constexpr uint32_t kFewTokensStrip = 512;  // a tenth quicker than 128 on a Zen 3

  NF_INLINE static I32 dot_byte_pairs(I32 codes, I32 inputs) {
    return as<I32>(_mm256_maddubs_epi16(raw(codes), raw(inputs)));
  }
  NF_INLINE static I32 add_accumulators(I32 a, I32 b) { return as<I32>(_mm256_add_epi16(raw(a), raw(b))); }
  NF_INLINE static I32 widen_accumulator(I32 accumulator, I32 multiplier) {
    return as<I32>(_mm256_madd_epi16(raw(accumulator), raw(multiplier)));
  }
};

}  // namespace

NF_VECTOR_SET(Avx2, "avx2", kCpuAvx2);

}  // namespace nf::simd
#endif
