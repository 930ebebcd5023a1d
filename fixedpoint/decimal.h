// fixedpoint/decimal.h: decimal text to binary numbers and back, exact until one rounding.
#pragma once

#include "fixedpoint/ieee.h"
#include "fixedpoint/span.h"
#include "fixedpoint/wide.h"

namespace nf {

// The parsers take a whole text such as "0.95", "-.5", "+3." or "1e-05": no spaces, "inf", "nan" or hexadecimal. They
// return false, and leave the result alone, for any other text and for a value that does not fit. They are exact for up
// to 128 significant digits; later ones only tell whether the value lies above those. Below 1e-340 counts as 0.

// Within 2^-57 of the value, which is below 1e340. If it is not exact its mantissa is odd, so rounding it again, to at
// most 56 bits, gives what rounding the text would.
[[nodiscard]] bool parse_real(Text text, Dyadic& value);
// The nearest finite pattern, with ties to even.
[[nodiscard]] bool parse_float(Text text, FloatFormat format, uint64_t& bits);

// A number as text. It is always a valid JSON number, and never a negative zero.
struct Numeral {
  char characters[88] = {};
  size_t length = 0;

  const char* data() const { return characters; }
  const char* c_str() const { return characters; }
  size_t size() const { return length; }
};

// These round by the shared rule, so ties go toward +infinity. An exponent, or a count of fraction bits, is within
// ±1200.

// raw / 2^fraction_bits with 0 to 40 places after the point, like "%.3f". From 1e40 it takes an exponent.
Numeral to_places(Wide raw, int fraction_bits, int places);
inline Numeral to_places(int64_t raw, int fraction_bits, int places) {
  return to_places(Wide::of(raw), fraction_bits, places);
}
inline Numeral to_places(Dyadic value, int places) { return to_places(value.mantissa, -value.exponent, places); }

// With 1 to 40 significant digits, less any zeros at the end, like "%.3g": "0.00123", "1.23e-05", "120", "1.2e+03".
Numeral to_digits(Wide raw, int fraction_bits, int digits);
inline Numeral to_digits(int64_t raw, int fraction_bits, int digits) {
  return to_digits(Wide::of(raw), fraction_bits, digits);
}
inline Numeral to_digits(Dyadic value, int digits) { return to_digits(value.mantissa, -value.exponent, digits); }

// A finite pattern with as few digits as parse back to it: "1e-05", "0.95", "1000000".
Numeral to_shortest(FloatFormat format, uint64_t bits);

}  // namespace nf
