// simd/x86/vectors_256.h: the primitives that AVX2 and AVX-VNNI share. simd/primitives.h has their contract.
#pragma once

#include <immintrin.h>

#include "simd/primitives.h"

namespace nf::simd {

template <class Isa>
struct X86Vectors256 : Vectors<Isa, 32> {
  using I32 = VectorOf<int32_t, 32>::Type;
  using U32 = VectorOf<uint32_t, 32>::Type;
  using I64 = VectorOf<int64_t, 32>::Type;
  static constexpr uint32_t kTileColumns = 4;

  template <class V>
  NF_INLINE static __m256i raw(V v) {
    return as<__m256i>(v);
  }
  template <class V>
  NF_INLINE static void pin(V& sum) {
    asm("" : "+x"(sum));
  }
  NF_INLINE static void keep(I32& value) { asm volatile("" : "+x"(value)); }
  template <class V>
  NF_INLINE static bool any(V bits) {
    return _mm256_testz_si256(raw(bits), raw(bits)) == 0;
  }

  NF_INLINE static I64 multiply32(I64 a, I64 b) { return as<I64>(_mm256_mul_epi32(raw(a), raw(b))); }
  NF_INLINE static I64 broadcast_low(int32_t x) { return as<I64>(broadcast<I32>(x)); }
  NF_INLINE static I64 odd_lanes(I32 x) { return as<I64>(_mm256_shuffle_epi32(raw(x), 0xF5)); }
  NF_INLINE static I32 high_bytes(I32 x) { return as<I32>(_mm256_srli_epi16(raw(x), 8)); }
  NF_INLINE static I32 signed_bytes(I32 x, uint32_t odd) {
    return as<I32>(odd != 0 ? _mm256_srai_epi16(raw(x), 8) : _mm256_maddubs_epi16(_mm256_set1_epi16(1), raw(x)));
  }
  NF_INLINE static I32 with_sign(I32 x, I32 sign) { return as<I32>(_mm256_sign_epi32(raw(x), raw(sign))); }
  NF_INLINE static U32 with_sign16(U32 x, U32 signs) { return as<U32>(_mm256_sign_epi16(raw(x), raw(signs))); }
  NF_INLINE static I32 shift_down(I32 x, U32 bits) { return as<I32>(_mm256_srav_epi32(raw(x), raw(bits))); }
  NF_INLINE static U32 add_fifth_bits(U32 codes, U32 bits, U32 picks, U32 masks) {
    const U32 bit = as<U32>(_mm256_shuffle_epi8(raw(bits), raw(picks))) & masks;
    const __m256i signed_like_masks = _mm256_sign_epi8(_mm256_set1_epi8(16), raw(masks));  // bit 7 counts as negative
    return codes | as<U32>(_mm256_sign_epi8(signed_like_masks, raw(bit)));
  }
  NF_INLINE static U32 look_up(const uint8_t (&table)[16], U32 nibbles) {
    return as<U32>(_mm256_shuffle_epi8(raw(repeat(table)), raw(nibbles)));
  }

  NF_INLINE static void widen(const int32_t* from, I64& to) {
    to = as<I64>(_mm256_cvtepi32_epi64(load<__m128i>(from)));
  }
  NF_INLINE static void widen(const uint8_t* from, I64& to) {
    to = as<I64>(_mm256_cvtepu8_epi64(_mm_cvtsi32_si128(load<int32_t>(from))));
  }
  NF_INLINE static void widen(const uint8_t* from, I32& to) {
    to = as<I32>(_mm256_cvtepu8_epi32(_mm_cvtsi64_si128(load<int64_t>(from))));
  }
  NF_INLINE static I32 narrow(I64 a, I64 b) {
    return __builtin_shufflevector(as<I32>(a), as<I32>(b), 0, 2, 4, 6, 8, 10, 12, 14);
  }
  NF_INLINE static void narrow(I64 from, int32_t* to) {
    store(to, __builtin_shufflevector(as<I32>(from), I32{}, 0, 2, 4, 6));
  }
  NF_INLINE static void narrow(I32 from, int16_t* to) {
    store(to, _mm_packs_epi32(_mm256_castsi256_si128(raw(from)), _mm256_extracti128_si256(raw(from), 1)));
  }

  NF_INLINE static I32 repeat(const void* part) { return as<I32>(_mm256_broadcastsi128_si256(load<__m128i>(part))); }
  NF_INLINE static I32 join(const uint8_t* first, size_t step) { return parts(first, first + step); }
  NF_INLINE static void split(I32 x, uint8_t* first, size_t step) {
    store(first, _mm256_castsi256_si128(raw(x)));
    store(first + step, _mm256_extracti128_si256(raw(x), 1));
  }
  NF_INLINE static I32 parts(const void* low, const void* high) {
    return as<I32>(_mm256_inserti128_si256(_mm256_castsi128_si256(load<__m128i>(low)), load<__m128i>(high), 1));
  }
  template <class V>
  NF_INLINE static Zipped<V> zip32(V a, V b) {
    return {as<V>(_mm256_unpacklo_epi32(raw(a), raw(b))), as<V>(_mm256_unpackhi_epi32(raw(a), raw(b)))};
  }
  template <class V>
  NF_INLINE static Zipped<V> zip64(V a, V b) {
    return {as<V>(_mm256_unpacklo_epi64(raw(a), raw(b))), as<V>(_mm256_unpackhi_epi64(raw(a), raw(b)))};
  }

  NF_INLINE static CubicLanes<I64> cubics(const Cubic* table, I64 index) {
    const auto [low, high] =
        zip64(parts(table + index[0], table + index[2]), parts(table + index[1], table + index[3]));
    return {as<I64>(low), odd_lanes(low), as<I64>(high), odd_lanes(high)};
  }
};

}  // namespace nf::simd
