// simd/arm/vectors_128.h: the primitives that the two NEON sets share. simd/primitives.h has their contract.
#pragma once

#include <arm_neon.h>

#include "simd/wide_accumulators.h"

namespace nf::simd {

template <class Isa>
struct ArmVectors : Vectors<Isa, 16>, WideAccumulators {
  using I32 = VectorOf<int32_t, 16>::Type;
  using U32 = VectorOf<uint32_t, 16>::Type;
  using I64 = VectorOf<int64_t, 16>::Type;
  using U64 = VectorOf<uint64_t, 16>::Type;
  static constexpr uint32_t kTileColumns = 4;
  static constexpr bool kWidensHalves = true;
  static constexpr bool kSignedCodes = true;

  template <class V>
  NF_INLINE static void pin(V& sum) {
    asm("" : "+w"(sum));
  }
  NF_INLINE static void keep(I32& value) { asm volatile("" : "+w"(value)); }
  template <class V>
  NF_INLINE static bool any(V bits) {
    return as<U64>(vpmaxq_u32(as<uint32x4_t>(bits), as<uint32x4_t>(bits)))[0] != 0;
  }

  struct Int16Accumulator {
    int32x4_t low, high;
    NF_INLINE I32 finish() const { return vpaddq_s32(low, high); }
  };
  NF_INLINE static Int16Accumulator dot_int16(Int16Accumulator sum, I32 a, I32 b) {
    return {vmlal_s16(sum.low, vget_low_s16(as<int16x8_t>(a)), vget_low_s16(as<int16x8_t>(b))),
            vmlal_high_s16(sum.high, as<int16x8_t>(a), as<int16x8_t>(b))};
  }

  // A multiply can take its input from one lane of a register, so one load serves four words. `lane` is a constant once
  // the loops are unrolled.
  struct InputWord {
    I32 four;
    uint32_t lane;

    // Returns use(Constant<lane>).
    template <class Use>
    NF_INLINE I32 pick(Use use) const {
      if (lane < 2) return lane == 0 ? use(Constant<0>{}) : use(Constant<1>{});
      return lane == 2 ? use(Constant<2>{}) : use(Constant<3>{});
    }
  };
  NF_INLINE static InputWord input_word(const void* words, uint32_t index) {
    I32 four = load<I32>(static_cast<const uint8_t*>(words) + index / 4 * sizeof(I32));
    pin(four);  // or the compiler may load each word apart
    return {four, index % 4};
  }

  NF_INLINE static void add_products(U64& first, U64& second, I32 a, I32 b) {
    first = as<U64>(vmlal_s32(as<int64x2_t>(first), vget_low_s32(a), vget_low_s32(b)));
    second = as<U64>(vmlal_high_s32(as<int64x2_t>(second), a, b));
    pin(first);
    pin(second);
  }
  NF_INLINE static I32 add_pairs(I32 a, I32 b) { return vpaddq_s32(a, b); }

  NF_INLINE static I64 multiply32(I64 a, I64 b) { return vmull_s32(low_halves(a), low_halves(b)); }
  NF_INLINE static I64 broadcast_low(int32_t x) { return __builtin_convertvector(vdup_n_s32(x), I64); }
  NF_INLINE static I64 odd_lanes(I32 x) { return as<I64>(as<U64>(x) >> 32); }
  NF_INLINE static I32 high_bytes(I32 x) { return as<I32>(as<uint16x8_t>(x) >> 8); }
  NF_INLINE static I32 signed_bytes(I32 x, uint32_t odd) {
    return as<I32>(as<int16x8_t>(odd != 0 ? as<uint16x8_t>(x) : as<uint16x8_t>(x) << 8) >> 8);
  }
  NF_INLINE static I32 with_sign(I32 x, I32 sign) { return sign < 0 ? -x : x; }
  NF_INLINE static U32 with_sign16(U32 x, U32 signs) {
    return as<U32>(as<int16x8_t>(signs) < 0 ? -as<int16x8_t>(x) : as<int16x8_t>(x));
  }
  NF_INLINE static I32 shift_down(I32 x, U32 bits) { return x >> as<I32>(min(bits, broadcast<U32>(31))); }
  NF_INLINE static U32 add_fifth_bits(U32 codes, U32 bits, U32 picks, U32 masks) {
    const uint8x16_t picked = vqtbl1q_u8(as<uint8x16_t>(bits), as<uint8x16_t>(picks));
    return as<U32>(vbslq_u8(vdupq_n_u8(16), vtstq_u8(picked, as<uint8x16_t>(masks)), as<uint8x16_t>(codes)));
  }
  NF_INLINE static U32 look_up(const uint8_t (&table)[16], U32 nibbles) {
    return as<U32>(vqtbl1q_u8(load<uint8x16_t>(table), as<uint8x16_t>(nibbles)));
  }

  NF_INLINE static void widen(const int32_t* from, I64& to) {
    to = __builtin_convertvector(load<int32x2_t>(from), I64);
  }
  NF_INLINE static void widen(const uint8_t* from, I64& to) { to = I64{from[0], from[1]}; }
  NF_INLINE static void widen(const uint8_t* from, I32& to) {
    to = as<I32>(vmovl_u16(vget_low_u16(vmovl_u8(vcreate_u8(load<uint32_t>(from))))));
  }
  NF_INLINE static I32 narrow(I64 a, I64 b) { return vuzp1q_s32(as<I32>(a), as<I32>(b)); }
  NF_INLINE static void narrow(I64 from, int32_t* to) { store(to, low_halves(from)); }
  NF_INLINE static void narrow(I32 from, int16_t* to) { store(to, vmovn_s32(from)); }

  NF_INLINE static I32 repeat(const void* part) { return load<I32>(part); }
  NF_INLINE static I32 join(const uint8_t* first, size_t /*step*/) { return load<I32>(first); }
  NF_INLINE static void split(I32 x, uint8_t* first, size_t /*step*/) { store(first, x); }
  template <class V>
  NF_INLINE static Zipped<V> zip32(V a, V b) {
    return {__builtin_shufflevector(a, b, 0, 4, 1, 5), __builtin_shufflevector(a, b, 2, 6, 3, 7)};
  }
  template <class V>
  NF_INLINE static Zipped<V> zip64(V a, V b) {
    return {as<V>(vzip1q_u64(as<U64>(a), as<U64>(b))), as<V>(vzip2q_u64(as<U64>(a), as<U64>(b)))};
  }

  NF_INLINE static CubicLanes<I64> cubics(const Cubic* table, I64 index) {
    const auto [low, high] = zip64(load<I32>(table + index[0]), load<I32>(table + index[1]));
    return {as<I64>(low), odd_lanes(low), as<I64>(high), odd_lanes(high)};
  }

 private:
  // Not an intrinsic, so that the compiler can cancel it against a widening.
  NF_INLINE static int32x2_t low_halves(I64 x) { return __builtin_convertvector(x, int32x2_t); }
};

}  // namespace nf::simd
