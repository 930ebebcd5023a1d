// fixedpoint/elementary.h: logarithm, exponential, roots and circular functions, one value at a time.
//
// They make tables at compile time, and constants once per model, step or vector. The functions that run once per
// element are in curves.h.
#pragma once

#include "fixedpoint/ieee.h"
#include "fixedpoint/wide.h"

namespace nf {

inline constexpr int kLogBits = 52;   // a logarithm is an int64_t in Q52, so below 2048 in magnitude
inline constexpr int kUnitBits = 61;  // values near 1, such as these constants, are in Q61
inline constexpr int64_t kUnit = int64_t{1} << kUnitBits;
inline constexpr int64_t kLn2 = 0x162E42FEFA39EF35;
inline constexpr int64_t kLog2E = 0x2E2A8ECA5705FC2F;
inline constexpr int64_t kHalfPi = 0x3243F6A8885A308D;

// x times a factor in Q61.
constexpr int64_t times_unit(int64_t x, int64_t factor) {
  const Wide product = multiply(x, factor);
  const uint64_t low = product.low + kUnit / 2;
  return static_cast<int64_t>((product.high + (low < product.low ? 1 : 0)) << (64 - kUnitBits) | low >> kUnitBits);
}

// log2 of a positive value, in Q52, within 2^-51. Each squaring yields one bit.
constexpr int64_t log2(Dyadic x) {
  const int width = bit_width(static_cast<uint64_t>(x.mantissa));
  uint64_t mantissa = static_cast<uint64_t>(x.mantissa) << (64 - width);  // [1, 2) in Q63
  int64_t result = width - 1 + x.exponent;
  for (int bit = 0; bit < kLogBits; ++bit) {
    const Wide square = multiply_unsigned(mantissa, mantissa);
    const bool passed_two = square.negative();
    mantissa = passed_two ? square.high : (square << 1).high;
    result = result * 2 + (passed_two ? 1 : 0);
  }
  return result;
}

// 2^x for x in Q52, within 2^-57 of the result.
constexpr Dyadic exp2(int64_t x) {
  const int64_t fraction = x & ((int64_t{1} << kLogBits) - 1);
  const int64_t natural = times_unit(fraction << (kUnitBits - kLogBits), kLn2);
  int64_t sum = kUnit;
  for (int n = 18; n >= 1; --n) sum = kUnit + times_unit(sum, natural) / n;
  return {sum, static_cast<int>(x >> kLogBits) - kUnitBits};
}

// The natural forms: ln within 2^-50, and e^x, for |x| < 1400, within 2^-50 of the result.
constexpr int64_t ln(Dyadic x) { return times_unit(log2(x), kLn2); }
constexpr Dyadic exp(int64_t x) { return exp2(times_unit(x, kLog2E)); }

// Sum and product of values that are not negative, within 2^-58 of the result.
Dyadic operator+(Dyadic a, Dyadic b);
Dyadic operator*(Dyadic a, Dyadic b);
// x / n for n > 0, within n * 2^-59 of the result.
Dyadic operator/(Dyadic x, uint32_t n);

// A "factor" has a mantissa from 2^30 to 2^31 - 1, so that a 32-bit multiply can apply it. Each of these takes a
// positive value, and is within 2^-30 of the result.
Dyadic to_factor(Dyadic x);
Dyadic rsqrt(Dyadic x);
Dyadic reciprocal(int64_t x);

struct SineCosine {
  int64_t sine;
  int64_t cosine;
};

// Of the angle turns / 2^64 of a full turn, in Q61, within 2^-40.
SineCosine sine_cosine(uint64_t turns);

}  // namespace nf
