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
  return static_cast<int64_t>(((multiply(x, factor) + Wide::of(kUnit / 2)) >> kUnitBits).low);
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

// 1 / sqrt(x) for a positive x, with a mantissa from 2^30 to 2^31 - 1, within 2^-30 of the result.
constexpr Dyadic rsqrt(Dyadic x) {
  const int half_power = (x.integer_bits() + 1) >> 1;
  const int64_t reduced = Dyadic{x.mantissa, x.exponent - 2 * half_power}.to_fixed(kUnitBits);  // [1/4, 1)
  int64_t root = kUnit / 5 * 11 - reduced / 4 * 5;  // a line within 9%; each of Newton's steps squares the error
  for (int step = 0; step < 4; ++step) {
    root += times_unit(root, kUnit - times_unit(times_unit(reduced, root), root)) / 2;
  }
  const int64_t mantissa = round_shift(root, kUnitBits - 30);
  if (mantissa >> 31 != 0) return {int64_t{1} << 30, -29 - half_power};
  return {mantissa, -30 - half_power};
}

// 1 / x for 0 < x < 2^61, with a mantissa from 2^30 to 2^31 - 1, within 2^-29 of the result.
constexpr Dyadic reciprocal(int64_t x) {
  const int width = bit_width(static_cast<uint64_t>(x));
  const int64_t reduced = round_scale(x, 32 - width);
  return {min<int64_t>(((int64_t{1} << 62) + reduced / 2) / reduced, INT32_MAX), -30 - width};
}

struct SineCosine {
  int64_t sine;
  int64_t cosine;
};

// Of the angle turns / 2^64 of a full turn, in Q61, within 2^-40.
constexpr SineCosine sine_cosine(uint64_t turns) {
  const uint64_t quadrant = (turns + (uint64_t{1} << 61)) >> 62;
  const int64_t radians = times_unit(static_cast<int64_t>(turns - (quadrant << 62)) / 2, kHalfPi);  // within ±pi/4
  const int64_t square = times_unit(radians, radians);
  // Taylor's series, nested. The factors are 1 / (n (n + 1)) from n = 1.
  constexpr int64_t kFactors[] = {kUnit / 2,  kUnit / 6,  kUnit / 12, kUnit / 20,  kUnit / 30,  kUnit / 42,
                                  kUnit / 56, kUnit / 72, kUnit / 90, kUnit / 110, kUnit / 132, kUnit / 156};
  int64_t sine = kUnit;
  int64_t cosine = kUnit;
  for (int n = 10; n >= 0; n -= 2) {
    cosine = kUnit - times_unit(cosine, times_unit(square, kFactors[n]));
    sine = kUnit - times_unit(sine, times_unit(square, kFactors[n + 1]));
  }
  sine = times_unit(sine, radians);
  const SineCosine turned = quadrant % 2 == 0 ? SineCosine{sine, cosine} : SineCosine{cosine, -sine};
  return quadrant < 2 ? turned : SineCosine{-turned.sine, -turned.cosine};
}

}  // namespace nf
