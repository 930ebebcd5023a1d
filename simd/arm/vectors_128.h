// simd/arm/vectors_128.h: the primitives that the NEON sets share. simd/primitives.h has their contract.
#pragma once

#include <arm_neon.h>

#include "simd/vectors_128.h"
#include "simd/wide_accumulators.h"
#ifdef __arm__
#include "simd/arm/neon_32.h"
#endif

namespace nf::simd {

template <class Isa>
struct ArmVectors : Vectors128<Isa>, WideAccumulators {
  using I32 = VectorOf<int32_t, 16>::Type;
  using U32 = VectorOf<uint32_t, 16>::Type;
  using I64 = VectorOf<int64_t, 16>::Type;
  using U64 = VectorOf<uint64_t, 16>::Type;
  static constexpr uint32_t kTileColumns = sizeof(void*) == 8 ? 4 : 2;  // 32-bit Arm has half the registers
  static constexpr bool kWidensHalves = true;
  static constexpr bool kMayRunInOrder = true;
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
  NF_INLINE static U32 shift_up(U32 x, U32 bits) { return x << bits; }
  NF_INLINE static I32 half(U32 bits) {
    const U32 size = bits & 0x7FFF;
    const U32 shift = vqsubq_u32(size >> 10, broadcast<U32>(1));
    const I32 value = (as<I32>(size) - as<I32>(shift) * power_of_two(10)) << as<I32>(shift);
    return vbslq_s32(vtstq_u32(bits, broadcast<U32>(0x8000)), -value, value);
  }
  NF_INLINE static I32 less_shifted(I32 sum, int32_t x, int bits) { return sum - power_of_two(bits) * x; }
  NF_INLINE static I64 round_totals(I64 totals, int shift) {
    return as<I64>(vrshlq_s64(as<int64x2_t>(totals), vdupq_n_s64(-shift)));
  }
  NF_INLINE static I32 shift_down(I32 x, U32 bits) { return x >> as<I32>(min(bits, broadcast<U32>(31))); }
  NF_INLINE static U32 add_fifth_bits(U32 codes, U32 bits, U32 picks, U32 masks) {
    const auto picked = as<uint8x16_t>(shuffle_bytes(bits, picks));
    return as<U32>(vbslq_u8(vdupq_n_u8(16), vtstq_u8(picked, as<uint8x16_t>(masks)), as<uint8x16_t>(codes)));
  }
  NF_INLINE static U32 shuffle_bytes(U32 table, U32 picks) {
    return as<U32>(vqtbl1q_u8(as<uint8x16_t>(table), as<uint8x16_t>(picks)));
  }

  using Vectors128<Isa>::widen;
  NF_INLINE static void widen(const int32_t* from, I64& to) {
    to = __builtin_convertvector(load<int32x2_t>(from), I64);
  }
  NF_INLINE static void widen(const uint8_t* from, I32& to) {
    to = as<I32>(vmovl_u16(vget_low_u16(vmovl_u8(vcreate_u8(load<uint32_t>(from))))));
  }

 private:
  // Hidden from the compiler, since one instruction multiplies and subtracts, and a shift would take two.
  NF_INLINE static I32 power_of_two(int bits) {
    I32 power = broadcast<I32>(1 << bits);
    pin(power);
    return power;
  }
  // Not an intrinsic, so that the compiler can cancel it against a widening.
  NF_INLINE static int32x2_t low_halves(I64 x) { return __builtin_convertvector(x, int32x2_t); }
};

}  // namespace nf::simd
