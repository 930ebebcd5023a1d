// fixedpoint/one_lane.h: plain integers in the shape of an instruction set, for loops that are written once.
#pragma once

#include "fixedpoint/basics.h"

namespace nf {

// c0 + c1 t + c2 t^2 + c3 t^3 in Q30, for t from 0 to 1.
struct alignas(16) Cubic {
  int32_t c[4];
};

// Each coefficient is the low half of its lane.
template <class I64>
struct CubicLanes {
  I64 c0, c1, c2, c3;
};

// The same bits as another type: a change of sign, or of a vector's lanes.
template <class To, class From>
NF_INLINE constexpr To as(From x) {
  return __builtin_bit_cast(To, x);
}

// The Cortex-M0 multiplies only modulo 2^32, and the compiler's helper for 64 bits takes three times as long as this.
#if defined(__thumb__) && !defined(__thumb2__)
inline int64_t long_product(int32_t a, int32_t b) {
  const auto lows = static_cast<uint32_t>(a & 0xFFFF) * static_cast<uint32_t>(b & 0xFFFF);
  const int32_t middle = (a >> 16) * (b & 0xFFFF) + static_cast<int32_t>(lows >> 16);
  const int32_t other = (a & 0xFFFF) * (b >> 16) + (middle & 0xFFFF);
  const int32_t high = (a >> 16) * (b >> 16) + (middle >> 16) + (other >> 16);
  return int64_t{high} << 32 | as<uint32_t>(a) * as<uint32_t>(b);
}
#else
[[gnu::always_inline]] inline int64_t long_product(int32_t a, int32_t b) { return int64_t{a} * b; }
#endif

// sum + a * b, modulo 2^64. Arm has an instruction for it, which GCC misses whenever it knows where a or b came from.
[[gnu::always_inline]] inline int64_t multiply_add(int64_t sum, int32_t a, int32_t b) {
#if defined(NF_SMALL_CPU) && defined(__thumb2__)
  auto low = static_cast<uint32_t>(sum);
  auto high = static_cast<int32_t>(sum >> 32);
  asm("smlal %0, %1, %2, %3" : "+r"(low), "+r"(high) : "r"(a), "r"(b));
  return int64_t{high} << 32 | low;
#else
  return static_cast<int64_t>(static_cast<uint64_t>(sum) + static_cast<uint64_t>(long_product(a, b)));
#endif
}

// a * b / 2^32, rounded down.
[[gnu::always_inline]] inline int32_t multiply_high(int32_t a, int32_t b) {
#ifdef NF_SMALL_CPU
  asm("" : "+r"(a), "+r"(b));  // as above
#endif
  return static_cast<int32_t>(long_product(a, b) >> 32);
}

// Two neighbouring words, aligned to 4 bytes. Arm loads them with one instruction.
struct TwoWords {
  int32_t first, second;

  [[gnu::always_inline]] explicit TwoWords(const void* at) {
#if defined(NF_SMALL_CPU) && defined(__thumb2__)
    using Both [[gnu::may_alias]] = int64_t;
    asm("ldrd %0, %1, %2" : "=&r"(first), "=&r"(second) : "m"(*static_cast<const Both*>(at)));
#else
    const auto* bytes = static_cast<const uint8_t*>(__builtin_assume_aligned(at, 4));
    __builtin_memcpy(&first, bytes, 4);
    __builtin_memcpy(&second, bytes + 4, 4);
#endif
  }
};

// The element-wise primitives of simd/primitives.h, on one value. `Owner` gives each instruction set its own copy, for
// the ends of its loops, so that the linker cannot mix them up.
template <class Owner = void>
struct OneLane {
  using Scalar = OneLane;
  using I32 = int32_t;
  using U32 = uint32_t;
  using I64 = int64_t;
  using U64 = uint64_t;
  using Int16Accumulator = I32;

  static I64 multiply32(I64 a, I64 b) { return long_product(static_cast<int32_t>(a), static_cast<int32_t>(b)); }
  static I32 dot_int16(I32 sum, I32 a, I32 b) {
    const int32_t low = static_cast<int16_t>(a) * static_cast<int16_t>(b);
    return as<I32>(as<U32>(sum) + as<U32>(low) + as<U32>((a >> 16) * (b >> 16)));
  }
  static I64 broadcast_low(int32_t x) { return x; }
  static U32 shift_up(U32 x, U32 bits) { return x << bits; }
  template <class V>
  static void pin(V& /*sum*/) {}
  static bool any(I32 bits) { return bits != 0; }
  static bool any(I64 bits) { return bits != 0; }
  static CubicLanes<I64> cubics(const Cubic* table, I64 index) {
    const int32_t* c = table[index].c;
    return {c[0], c[1], c[2], c[3]};
  }

  static void widen(const int32_t* from, I64& to) { to = *from; }
  static void widen(const uint8_t* from, I64& to) { to = *from; }
  static void widen(const uint8_t* from, I32& to) { to = *from; }
  static void narrow(I64 from, int32_t* to) { *to = static_cast<int32_t>(from); }
  static void narrow(I32 from, int16_t* to) { *to = static_cast<int16_t>(from); }
};

using Scalar = OneLane<>;

}  // namespace nf
