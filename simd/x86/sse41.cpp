// simd/x86/sse41.cpp: the kernels for x86 CPUs that have SSE4.1 and no AVX2.
#include "simd/cpu.h"
#ifdef NF_X86
#include <smmintrin.h>

#include "simd/vector_set.h"
#include "simd/vectors_128.h"
#include "simd/x86/narrow_accumulators.h"

namespace nf::simd {
namespace {

struct Sse41 : Vectors128<Sse41>, NarrowAccumulators<Sse41> {
  static constexpr uint32_t kTileColumns = 4;

  template <class V>
  NF_INLINE static __m128i raw(V v) {
    return as<__m128i>(v);
  }
  template <class V>
  NF_INLINE static void pin(V& sum) {
    asm("" : "+x"(sum));
  }
  NF_INLINE static void keep(I32& value) { asm volatile("" : "+x"(value)); }
  template <class V>
  NF_INLINE static bool any(V bits) {
    return _mm_testz_si128(raw(bits), raw(bits)) == 0;
  }

  NF_INLINE static I32 dot_byte_pairs(I32 codes, I32 inputs) {
    return as<I32>(_mm_maddubs_epi16(raw(codes), raw(inputs)));
  }
  NF_INLINE static I32 add_accumulators(I32 a, I32 b) { return as<I32>(_mm_add_epi16(raw(a), raw(b))); }
  NF_INLINE static I32 widen_accumulator(I32 accumulator, I32 multiplier) {
    return as<I32>(_mm_madd_epi16(raw(accumulator), raw(multiplier)));
  }

  NF_INLINE static I64 multiply32(I64 a, I64 b) { return as<I64>(_mm_mul_epi32(raw(a), raw(b))); }
  NF_INLINE static I64 broadcast_low(int32_t x) { return as<I64>(broadcast<I32>(x)); }
  NF_INLINE static I64 odd_lanes(I32 x) { return as<I64>(_mm_shuffle_epi32(raw(x), 0xF5)); }
  NF_INLINE static I32 with_sign(I32 x, I32 sign) { return as<I32>(_mm_sign_epi32(raw(x), raw(sign))); }
  NF_INLINE static U32 with_sign16(U32 x, U32 signs) { return as<U32>(_mm_sign_epi16(raw(x), raw(signs))); }
  // pshufb gives 0 only for a pick with its top bit set.
  NF_INLINE static U32 shuffle_bytes(U32 table, U32 picks) {
    return as<U32>(_mm_shuffle_epi8(raw(table), raw(picks + 0x70707070)));
  }

  using Vectors128::widen;
  NF_INLINE static void widen(const int32_t* from, I64& to) {
    to = as<I64>(_mm_cvtepi32_epi64(_mm_cvtsi64_si128(load<int64_t>(from))));
  }
  NF_INLINE static void widen(const uint8_t* from, I32& to) {
    to = as<I32>(_mm_cvtepu8_epi32(_mm_cvtsi32_si128(load<int32_t>(from))));
  }
};

}  // namespace

NF_VECTOR_SET(Sse41, "sse4.1", kCpuSse41);

}  // namespace nf::simd
#endif
