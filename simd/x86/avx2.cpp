// simd/x86/avx2.cpp: the AVX2 kernels.
#include "simd/cpu.h"
#ifdef NF_X86
#include "simd/vector_set.h"
#include "simd/x86/vectors_256.h"

namespace nf::simd {
namespace {

struct Avx2 : X86Vectors256<Avx2> {
  NF_INLINE static I32 dot_int16(I32 sum, I32 a, I32 b) {
    sum = as<I32>(_mm256_add_epi32(raw(sum), _mm256_madd_epi16(raw(a), raw(b))));
    pin(sum);
    return sum;
  }

  // vpmaddubsw adds products of bytes in 16-bit lanes, so the accumulators are 16-bit too. Given the limits of the
  // 8-bit rule, one holds two steps of 8-bit codes if it starts by taking off their zero point, and more of narrower
  // codes. vpmaddwd then widens it and multiplies both 16-bit halves, so the multiplier comes in two copies.
  static constexpr int32_t kMultiplierCopies = 0x10001;
  static constexpr uint32_t int8_steps(int code_bits) { return max(256U >> code_bits, 2U); }
  static constexpr bool centres_accumulators(int code_bits) { return code_bits == 8; }
  NF_INLINE static I32 dot_int8(I32 accumulator, I32 codes, I32 inputs) {
    accumulator = add_accumulators(accumulator, as<I32>(_mm256_maddubs_epi16(raw(codes), raw(inputs))));
    pin(accumulator);
    return accumulator;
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
