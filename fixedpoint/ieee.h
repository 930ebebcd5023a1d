// fixedpoint/ieee.h: IEEE 754 bit patterns, read and written with integers.
#pragma once

#include "fixedpoint/round.h"

namespace nf {

// Exactly mantissa * 2^exponent, with |mantissa| < 2^62. It carries constants, such as a norm's epsilon, that no one Q
// format would hold.
struct Dyadic {
  int64_t mantissa = 0;
  int exponent = 0;

  // With `fraction_bits` after the point, rounded. The result must fit.
  constexpr int64_t to_fixed(int fraction_bits) const {
    const int shift = exponent + fraction_bits;
    return shift >= 0 ? mantissa << min(shift, 63) : shift < -62 ? 0 : round_shift(mantissa, -shift);
  }
  // The least n with |value| < 2^n. Meaningless for 0.
  constexpr int integer_bits() const { return bit_width(magnitude(mantissa)) + exponent; }
};

struct FloatFormat {
  int exponent_bits;
  int fraction_bits;

  constexpr int bias() const { return (1 << (exponent_bits - 1)) - 1; }
  constexpr uint64_t sign_bit() const { return uint64_t{1} << (exponent_bits + fraction_bits); }
  constexpr uint64_t infinity() const { return sign_bit() - (uint64_t{1} << fraction_bits); }
  constexpr bool is_finite(uint64_t bits) const { return (bits & infinity()) != infinity(); }

  // The exact value of a finite pattern.
  constexpr Dyadic decode(uint64_t bits) const {
    const auto field = static_cast<int>((bits & infinity()) >> fraction_bits);
    const int64_t leading = int64_t{1} << fraction_bits;
    const int64_t mantissa = (static_cast<int64_t>(bits) & (leading - 1)) | (field != 0 ? leading : 0);
    return {(bits & sign_bit()) != 0 ? -mantissa : mantissa, max(field, 1) - bias() - fraction_bits};
  }

  // The nearest pattern, with ties to even as IEEE 754 has them, and an infinity for a value that is too large.
  constexpr uint64_t encode(Dyadic value) const {
    if (value.mantissa == 0) return 0;
    const int field = max(value.integer_bits() - 1 + bias(), 1);
    const int shift = min(field - bias() - fraction_bits - value.exponent, 63);
    const uint64_t exact = magnitude(value.mantissa);
    const uint64_t kept =
        shift <= 0 ? exact << -shift : (exact + (uint64_t{1} << (shift - 1)) - 1 + (exact >> shift & 1)) >> shift;
    // The leading bit of `kept`, and any carry out of it, add to the exponent field.
    const uint64_t bits = (static_cast<uint64_t>(min(field - 1, 2 * bias())) << fraction_bits) + kept;
    return min(bits, infinity()) | (value.mantissa < 0 ? sign_bit() : 0);
  }
};

inline constexpr FloatFormat kFloat16{5, 10};
inline constexpr FloatFormat kBfloat16{8, 7};
inline constexpr FloatFormat kFloat32{8, 23};
inline constexpr FloatFormat kFloat64{11, 52};

// An F32 pattern whose value is below 2^7, in Q24, with 32-bit operations alone.
NF_INLINE constexpr int32_t small_float_to_fixed(uint32_t bits) {
  const auto mantissa = static_cast<int32_t>((bits & 0x7FFFFF) | 0x800000);
  const int32_t value = bits >> 31 != 0 ? -mantissa : mantissa;
  const int up = static_cast<int>(bits >> 23 & 255) - (127 + 23 - kFractionBits);
  return up >= 0 ? value << up : round_shift(value, min(-up, 30));
}

}  // namespace nf
