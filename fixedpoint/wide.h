// fixedpoint/wide.h: 128-bit sums and products, also for targets that have no __int128.
#pragma once

#include "fixedpoint/basics.h"

namespace nf {

// Two's complement. Sums wrap, so a caller bounds the total and need not bound the partial sums.
struct Wide {
  uint64_t low = 0;
  uint64_t high = 0;

  NF_INLINE static constexpr Wide of(int64_t x) { return {static_cast<uint64_t>(x), static_cast<uint64_t>(x >> 63)}; }
  NF_INLINE constexpr bool negative() const { return high >> 63 != 0; }

  NF_INLINE friend constexpr Wide operator+(Wide a, Wide b) {
    const uint64_t low = a.low + b.low;
    return {low, a.high + b.high + (low < a.low ? 1 : 0)};
  }
  NF_INLINE constexpr Wide operator-() const { return Wide{~low, ~high} + Wide{1, 0}; }
  NF_INLINE friend constexpr Wide operator-(Wide a, Wide b) { return a + -b; }
  NF_INLINE constexpr Wide& operator+=(Wide b) { return *this = *this + b; }
  // Shifts are from 0 to 127. The right shift keeps the sign.
  NF_INLINE constexpr Wide operator<<(int shift) const {
    if (shift >= 64) return {0, low << (shift - 64)};
    return {low << shift, high << shift | low >> 1 >> (63 - shift)};
  }
  NF_INLINE constexpr Wide operator>>(int shift) const {
    const auto top = static_cast<int64_t>(high);
    if (shift >= 64) return of(top >> (shift - 64));
    return {low >> shift | high << 1 << (63 - shift), static_cast<uint64_t>(top >> shift)};
  }
  friend constexpr bool operator==(Wide, Wide) = default;
  NF_INLINE friend constexpr bool operator<(Wide a, Wide b) {
    return a.high != b.high ? static_cast<int64_t>(a.high) < static_cast<int64_t>(b.high) : a.low < b.low;
  }
};

NF_INLINE constexpr Wide multiply_by_halves(uint64_t a, uint64_t b) {
  const uint64_t mask = 0xFFFFFFFF;
  const uint64_t low = (a & mask) * (b & mask);
  const uint64_t middle = (a >> 32) * (b & mask) + (low >> 32);
  const uint64_t other = (a & mask) * (b >> 32) + (middle & mask);
  return {other << 32 | (low & mask), (a >> 32) * (b >> 32) + (middle >> 32) + (other >> 32)};
}

NF_INLINE constexpr Wide multiply_unsigned(uint64_t a, uint64_t b) {
#if defined(__SIZEOF_INT128__) && __SIZEOF_POINTER__ == 8
  const __uint128_t product = __uint128_t{a} * b;
  return {static_cast<uint64_t>(product), static_cast<uint64_t>(product >> 64)};
#else
  return multiply_by_halves(a, b);
#endif
}

NF_INLINE constexpr Wide multiply(int64_t a, int64_t b) {
  Wide product = multiply_unsigned(static_cast<uint64_t>(a), static_cast<uint64_t>(b));
  product.high -= static_cast<uint64_t>((a >> 63) & b) + static_cast<uint64_t>((b >> 63) & a);
  return product;
}

// Of a value that is not negative.
NF_INLINE constexpr int bit_width(Wide x) { return x.high != 0 ? 64 + bit_width(x.high) : bit_width(x.low); }

// x / divisor, rounded down, for an x that is not negative and a divisor that is not 0.
constexpr Wide divide(Wide x, uint64_t divisor) {
#ifdef __SIZEOF_INT128__
  if (__builtin_is_constant_evaluated()) {  // a compiler is slow at the loop below
    const __uint128_t exact = (__uint128_t{x.high} << 64 | x.low) / divisor;
    return {static_cast<uint64_t>(exact), static_cast<uint64_t>(exact >> 64)};
  }
#endif
  Wide quotient{0, x.high / divisor};
  uint64_t remainder = x.high % divisor;
  for (int bit = 63; bit >= 0; --bit) {
    const bool carry = remainder >> 63 != 0;
    remainder = remainder << 1 | (x.low >> bit & 1);
    if (carry || remainder >= divisor) {
      remainder -= divisor;
      quotient.low |= uint64_t{1} << bit;
    }
  }
  return quotient;
}

// Stands for any result too large to hold. It is far outside every format, so the next range check reports it.
inline constexpr int64_t kSaturated = int64_t{1} << 61;

// x / 2^shift by the shared rounding rule, saturated at ±kSaturated. The shift is from 0 to 126.
NF_INLINE constexpr int64_t round_shift_saturating(Wide x, int shift) {
  const Wide rounded = (x + (Wide{1, 0} << shift >> 1)) >> shift;
  if (rounded < Wide::of(-kSaturated)) return -kSaturated;
  return rounded < Wide::of(kSaturated) ? static_cast<int64_t>(rounded.low) : kSaturated;
}

// a * b / 2^shift, exact until that one rounding.
NF_INLINE constexpr int64_t multiply_saturating(int64_t a, int64_t b, int shift) {
  return round_shift_saturating(multiply(a, b), shift);
}

}  // namespace nf
