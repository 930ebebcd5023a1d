// fixedpoint/elementary.cpp: the functions that no table needs at compile time.
#include "fixedpoint/elementary.h"

namespace nf {
namespace {

// With a mantissa of `bits` bits, or one more if rounding carries.
Dyadic with_width(Dyadic x, int bits) {
  const int exponent = x.integer_bits() - bits;
  return {x.to_fixed(-exponent), exponent};
}

}  // namespace

Dyadic operator+(Dyadic a, Dyadic b) {
  if (a.mantissa == 0 || b.mantissa == 0) return a.mantissa == 0 ? b : a;
  const int exponent = max(a.integer_bits(), b.integer_bits()) - 60;
  return {a.to_fixed(-exponent) + b.to_fixed(-exponent), exponent};
}

Dyadic operator*(Dyadic a, Dyadic b) {
  const Wide product = multiply(a.mantissa, b.mantissa);
  const int shift = max(bit_width(product) - 61, 0);
  return {round_shift_saturating(product, shift), a.exponent + b.exponent + shift};
}

Dyadic operator/(Dyadic x, uint32_t n) {
  const Dyadic wide = with_width(x, 61);
  return {wide.mantissa / n, wide.exponent};
}

Dyadic to_factor(Dyadic x) { return with_width(with_width(x, 31), 31); }

Dyadic rsqrt(Dyadic x) {
  const int half_power = (x.integer_bits() + 1) >> 1;
  const int64_t reduced = x.to_fixed(kUnitBits - 2 * half_power);  // from 1/4 to 1
  int64_t root = kUnit / 8 * 17 - reduced / 32 * 39;  // a line within 10%; each of Newton's steps squares the error
  for (int step = 0; step < 4; ++step) {
    root += times_unit(root, kUnit - times_unit(times_unit(reduced, root), root)) / 2;
  }
  return to_factor({root / 4, 2 - kUnitBits - half_power});
}

Dyadic reciprocal(int64_t x) {
  const Dyadic divisor = with_width({x, 0}, 32);
  const auto mantissa = static_cast<uint64_t>(divisor.mantissa);
  return to_factor({static_cast<int64_t>((UINT64_MAX - mantissa) / mantissa + 1), -64 - divisor.exponent});
}

SineCosine sine_cosine(uint64_t turns) {
  const uint64_t quadrant = (turns + (uint64_t{1} << 61)) >> 62;
  const int64_t radians = times_unit(static_cast<int64_t>(turns - (quadrant << 62)) / 2, kHalfPi);  // within ±pi/4
  const int64_t square = times_unit(radians, radians);
  // Taylor's series, nested. The factors are 1 / (n (n + 1)) from n = 1.
  static constexpr int64_t kFactors[] = {kUnit / 2,  kUnit / 6,  kUnit / 12, kUnit / 20,  kUnit / 30,  kUnit / 42,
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
