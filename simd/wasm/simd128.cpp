// simd/wasm/simd128.cpp: the kernels for WebAssembly's 128-bit SIMD.
#include "simd/cpu.h"
#ifdef NF_WASM_SIMD
#include <wasm_simd128.h>

#include "simd/vector_set.h"
#include "simd/vectors_128.h"
#include "simd/wide_accumulators.h"

namespace nf::simd {
namespace {

struct WasmSimd : Vectors128<WasmSimd>, WideAccumulators {
  static constexpr uint32_t kTileColumns = 4;
  [[maybe_unused]] static constexpr bool kSignedCodes = true;

  // The engine assigns the registers.
  template <class V>
  NF_INLINE static void pin(V& /*sum*/) {}
  NF_INLINE static void keep(I32& value) { asm volatile("" : "+r"(value)); }
  // Clang would rewrite a widening multiply of a known value as a 64-bit one, which engines emulate.
  NF_INLINE static I32 opaque(I32 x) {
    asm("" : "+r"(x));
    return x;
  }
  template <class V>
  NF_INLINE static bool any(V bits) {
    return wasm_v128_any_true(as<I32>(bits));
  }

  NF_INLINE static I32 dot_int16(I32 sum, I32 a, I32 b) {
    return as<I32>(as<U32>(sum) + as<U32>(wasm_i32x4_dot_i16x8(a, b)));
  }
  // There is no product of bytes, so the even and the odd ones meet in 16-bit lanes.
  NF_INLINE static I32 dot_int8(I32 sum, I32 codes, I32 inputs) {
    sum = dot_int16(sum, signed_bytes(codes, 0), signed_bytes(inputs, 0));
    return dot_int16(sum, signed_bytes(codes, 1), signed_bytes(inputs, 1));
  }

  static constexpr bool kWidensHalves = true;
  NF_INLINE static void add_products(U64& first, U64& second, I32 a, I32 b) {
    a = opaque(a), b = opaque(b);
    first += as<U64>(wasm_i64x2_extmul_low_i32x4(a, b));
    second += as<U64>(wasm_i64x2_extmul_high_i32x4(a, b));
  }
  NF_INLINE static I32 add_pairs(I32 a, I32 b) {
    return wasm_i32x4_shuffle(a, b, 0, 2, 4, 6) + wasm_i32x4_shuffle(a, b, 1, 3, 5, 7);
  }

  NF_INLINE static I64 multiply32(I64 a, I64 b) {
    const auto low_halves = [](I64 x) { return wasm_i32x4_shuffle(x, x, 0, 2, 0, 2); };
    return as<I64>(wasm_i64x2_extmul_low_i32x4(low_halves(a), low_halves(b)));
  }
  NF_INLINE static I64 broadcast_low(int32_t x) { return as<I64>(broadcast<I32>(x)); }
  NF_INLINE static U32 shuffle_bytes(U32 table, U32 picks) {
    return as<U32>(wasm_i8x16_swizzle(as<I32>(table), as<I32>(picks)));
  }

  // Engines are quick only at the shuffles that CPUs have. Clang leaves these intrinsics as they are, and not its own.
  template <class V>
  NF_INLINE static Zipped<V> zip32(V a, V b) {
    return {as<V>(wasm_i32x4_shuffle(a, b, 0, 4, 1, 5)), as<V>(wasm_i32x4_shuffle(a, b, 2, 6, 3, 7))};
  }
  template <class V>
  NF_INLINE static Zipped<V> zip64(V a, V b) {
    return {as<V>(wasm_i64x2_shuffle(a, b, 0, 2)), as<V>(wasm_i64x2_shuffle(a, b, 1, 3))};
  }

  using Vectors128::widen;
  NF_INLINE static void widen(const int32_t* from, I64& to) { to = as<I64>(wasm_i64x2_load32x2(from)); }
  NF_INLINE static void widen(const uint8_t* from, I32& to) {
    to = wasm_u32x4_extend_low_u16x8(wasm_u16x8_extend_low_u8x16(wasm_v128_load32_zero(from)));
  }
};

}  // namespace

NF_VECTOR_SET(WasmSimd, "wasm-simd", 0);

}  // namespace nf::simd
#endif
