// host/statistic.h: the number format of reports. Its sums are exact, so they do not depend on their order.
#pragma once

#include <string>

#include "fixedpoint/decimal.h"

namespace nf {

// A fixed-point value from 0 to 2^46, in Q80.
struct Statistic {
  static constexpr int kBits = 80;

  Wide raw;

  // From a value that is not negative, rounded down. One above 2^40 counts as 2^40.
  static constexpr Statistic of(Dyadic value) {
    if (value.mantissa == 0) return {};
    if (value.integer_bits() > 40) return {Wide::of(1) << (kBits + 40)};
    const int shift = value.exponent + kBits;
    return {shift >= 0 ? Wide::of(value.mantissa) << shift : Wide::of(value.mantissa) >> min(-shift, 127)};
  }
  static constexpr Statistic of_logits(int64_t gap) { return of({gap, -kLogitFractionBits}); }
  static constexpr Statistic ratio(int64_t part, uint64_t whole) { return of({part, 0}) / whole; }

  constexpr Statistic& operator+=(Statistic other) { return *this = {raw + other.raw}; }
  // The mean of nothing is 0.
  constexpr Statistic operator/(uint64_t count) const { return {count == 0 ? Wide{} : divide(raw, count)}; }
  friend constexpr bool operator==(Statistic, Statistic) = default;
  friend constexpr bool operator<(Statistic a, Statistic b) { return a.raw < b.raw; }

  // Its leading 61 bits.
  constexpr Dyadic dyadic() const {
    const int excess = max(bit_width(raw) - 61, 0);
    return {static_cast<int64_t>((raw >> excess).low), excess - kBits};
  }
  Numeral digits(int count = 9) const { return to_digits(raw, kBits, count); }
  Numeral places(int count) const { return to_places(raw, kBits, count); }
};

inline std::string operator+(const std::string& text, const Numeral& number) { return text + number.c_str(); }

}  // namespace nf
