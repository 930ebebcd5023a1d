// simd/x86/avx512_vnni.cpp: the AVX-512 VNNI kernels. simd/primitives.h has the contract.
#include "simd/cpu.h"
#ifdef NF_X86
// GCC 12 takes the "undefined" vectors in its own AVX-512 header for uninitialised ones.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wuninitialized"
#if !defined(__clang__)
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#endif
#include <immintrin.h>
#pragma GCC diagnostic pop

#include "simd/vector_set.h"
#include "simd/wide_accumulators.h"

namespace nf::simd {
namespace {

struct Avx512Vnni : Vectors<Avx512Vnni, 64>, WideAccumulators {
  static constexpr uint32_t kTileColumns = 4;

  template <class V>
  NF_INLINE static __m512i raw(V v) {
    return as<__m512i>(v);
  }
  template <class V>
  NF_INLINE static void pin(V& sum) {
    asm("" : "+v"(sum));
  }
  NF_INLINE static void keep(I32& value) { asm volatile("" : "+v"(value)); }
  template <class V>
  NF_INLINE static bool any(V bits) {
    return _mm512_test_epi32_mask(raw(bits), raw(bits)) != 0;
  }

  NF_INLINE static I32 dot_int16(I32 sum, I32 a, I32 b) {
    return as<I32>(_mm512_dpwssd_epi32(raw(sum), raw(a), raw(b)));
  }
  NF_INLINE static I32 dot_int8(I32 accumulator, I32 codes, I32 inputs) {
    return as<I32>(_mm512_dpbusd_epi32(raw(accumulator), raw(codes), raw(inputs)));
  }

  NF_INLINE static I64 multiply32(I64 a, I64 b) { return as<I64>(_mm512_mul_epi32(raw(a), raw(b))); }
  NF_INLINE static I64 broadcast_low(int32_t x) { return as<I64>(broadcast<I32>(x)); }
  NF_INLINE static I64 odd_lanes(I32 x) { return as<I64>(_mm512_shuffle_epi32(raw(x), _MM_PERM_DDBB)); }
  NF_INLINE static I32 signed_bytes(I32 x, uint32_t odd) {
    return as<I32>(odd != 0 ? _mm512_srai_epi16(raw(x), 8) : _mm512_maddubs_epi16(_mm512_set1_epi16(1), raw(x)));
  }
  NF_INLINE static I32 high_bytes(I32 x) { return as<I32>(_mm512_srli_epi16(raw(x), 8)); }
  NF_INLINE static I32 with_sign(I32 x, I32 sign) { return sign < 0 ? -x : x; }
  NF_INLINE static U32 with_sign16(U32 x, U32 signs) {
    return as<U32>(_mm512_mask_sub_epi16(raw(x), _mm512_movepi16_mask(raw(signs)), __m512i{}, raw(x)));
  }
  NF_INLINE static I32 shift_down(I32 x, U32 bits) { return as<I32>(_mm512_srav_epi32(raw(x), raw(bits))); }
  NF_INLINE static U32 add_fifth_bits(U32 codes, U32 bits, U32 picks, U32 masks) {
    const __mmask64 set = _mm512_test_epi8_mask(_mm512_shuffle_epi8(raw(bits), raw(picks)), raw(masks));
    return as<U32>(_mm512_mask_add_epi8(raw(codes), set, raw(codes), _mm512_set1_epi8(16)));
  }
  NF_INLINE static U32 look_up(const uint8_t (&table)[16], U32 nibbles) {
    return as<U32>(_mm512_shuffle_epi8(raw(repeat(table)), raw(nibbles)));
  }
  // One permute chooses among 64 entries, and the higher bits of the index among the permutes.
  template <size_t Size, size_t Count>
  NF_INLINE static void look_up_halves(const uint16_t (&grid)[Size], U32 (&vectors)[Count]) {
#pragma GCC unroll 1
    for (U32& indexes : vectors) indexes = as<U32>(pick<Size>(grid, raw(indexes)));
  }
  template <size_t Size>
  NF_INLINE static __m512i pick(const uint16_t* grid, __m512i indexes) {
    if constexpr (Size == 64) {
      return _mm512_permutex2var_epi16(load<__m512i>(grid), indexes, load<__m512i>(grid + 32));
    } else {
      return _mm512_mask_blend_epi16(_mm512_test_epi16_mask(indexes, _mm512_set1_epi16(Size / 2)),
                                     pick<Size / 2>(grid, indexes), pick<Size / 2>(grid + Size / 2, indexes));
    }
  }

  NF_INLINE static void widen(const int32_t* from, I64& to) {
    to = as<I64>(_mm512_cvtepi32_epi64(load<__m256i>(from)));
  }
  NF_INLINE static void widen(const uint8_t* from, I64& to) {
    to = as<I64>(_mm512_cvtepu8_epi64(_mm_cvtsi64_si128(load<int64_t>(from))));
  }
  NF_INLINE static void widen(const uint8_t* from, I32& to) { to = as<I32>(_mm512_cvtepu8_epi32(load<__m128i>(from))); }
  NF_INLINE static I32 narrow(I64 a, I64 b) {
    return as<I32>(_mm512_permutex2var_epi32(raw(a), raw(2 * lane_indexes<I32>()), raw(b)));
  }
  NF_INLINE static void narrow(I64 from, int32_t* to) { store(to, _mm512_cvtepi64_epi32(raw(from))); }
  NF_INLINE static void narrow(I32 from, int16_t* to) { store(to, _mm512_cvtepi32_epi16(raw(from))); }

  NF_INLINE static I32 repeat(const void* part) { return as<I32>(_mm512_broadcast_i32x4(load<__m128i>(part))); }
  NF_INLINE static I32 join(const uint8_t* first, size_t step) {
    return parts(first, first + step, first + 2 * step, first + 3 * step);
  }
  NF_INLINE static Zipped<I32> join_two(const uint8_t* first, size_t step) {
    const auto halves = [](const uint8_t* low, const uint8_t* high) NF_INLINE_LAMBDA {
      return _mm512_inserti64x4(_mm512_castsi256_si512(load<__m256i>(low)), load<__m256i>(high), 1);
    };
    const __m512i a = halves(first, first + step);
    const __m512i b = halves(first + 2 * step, first + 3 * step);
    return {as<I32>(_mm512_shuffle_i32x4(a, b, 0x88)), as<I32>(_mm512_shuffle_i32x4(a, b, 0xDD))};
  }
  NF_INLINE static void split(I32 x, uint8_t* first, size_t step) {
    store(first, _mm512_castsi512_si128(raw(x)));
    store(first + step, _mm512_extracti32x4_epi32(raw(x), 1));
    store(first + 2 * step, _mm512_extracti32x4_epi32(raw(x), 2));
    store(first + 3 * step, _mm512_extracti32x4_epi32(raw(x), 3));
  }
  NF_INLINE static I32 parts(const void* a, const void* b, const void* c, const void* d) {
    const __m512i two = _mm512_inserti32x4(_mm512_castsi128_si512(load<__m128i>(a)), load<__m128i>(b), 1);
    return as<I32>(_mm512_inserti32x4(_mm512_inserti32x4(two, load<__m128i>(c), 2), load<__m128i>(d), 3));
  }
  template <class V>
  NF_INLINE static Zipped<V> zip32(V a, V b) {
    return {as<V>(_mm512_unpacklo_epi32(raw(a), raw(b))), as<V>(_mm512_unpackhi_epi32(raw(a), raw(b)))};
  }
  template <class V>
  NF_INLINE static Zipped<V> zip64(V a, V b) {
    return {as<V>(_mm512_unpacklo_epi64(raw(a), raw(b))), as<V>(_mm512_unpackhi_epi64(raw(a), raw(b)))};
  }

  NF_INLINE static CubicLanes<I64> cubics(const Cubic* table, I64 index) {
    const auto [low, high] = zip64(parts(table + index[0], table + index[2], table + index[4], table + index[6]),
                                   parts(table + index[1], table + index[3], table + index[5], table + index[7]));
    return {as<I64>(low), odd_lanes(low), as<I64>(high), odd_lanes(high)};
  }
};

}  // namespace

NF_VECTOR_SET(Avx512Vnni, "avx512-vnni", kCpuAvx2 | kCpuAvx512Vnni);

}  // namespace nf::simd
#endif
