// host/chat/jinja/real.cpp: each operation is exact, or keeps a sticky bit, until its one rounding.
#include "host/chat/jinja/real.h"

#include "fixedpoint/decimal.h"
#include "host/chat/jinja/budget.h"

namespace nf::jinja {
namespace {

constexpr uint64_t kSign = kFloat64.sign_bit();
constexpr uint64_t kStepsPerNumeral = 1000;  // decimal conversions work on long integers

// The nearest to magnitude * 2^exponent.
Real rounded(uint64_t sign, Wide magnitude, int exponent) {
  for (; magnitude.high != 0 || magnitude.low >> 61 != 0; ++exponent) {
    const uint64_t sticky = magnitude.low & 1;
    magnitude = magnitude >> 1;
    magnitude.low |= sticky;
  }
  const uint64_t bits = kFloat64.encode({static_cast<int64_t>(magnitude.low), exponent});
  if (!kFloat64.is_finite(bits)) fail("a number is too large");
  return {bits | (sign & kSign)};
}

// With a mantissa of 53 bits, or 0.
Dyadic magnitude_of(Real x) {
  const Dyadic value = kFloat64.decode(x.bits & ~kSign);
  const int shift = 53 - bit_width(magnitude(value.mantissa));
  return {value.mantissa << shift, value.exponent - shift};
}

}  // namespace

Real Real::of(int64_t integer) {
  if (magnitude(integer) > uint64_t{1} << 53) lacks("an integer beyond 2^53 as a float");
  return {kFloat64.encode({integer, 0})};
}

std::optional<Real> Real::parse(std::string_view text) {
  Budget::spend(kStepsPerNumeral);
  uint64_t bits = 0;
  if (!parse_float(text, kFloat64, bits)) return {};
  return Real{text.starts_with('-') ? bits | kSign : bits};
}

int64_t Real::truncated() const {
  const auto [mantissa, exponent] = magnitude_of(*this);
  if (exponent > 10) fail("a number is too large");
  return sign() * (exponent >= 0 ? mantissa << exponent : mantissa >> min(-exponent, 63));
}

std::string Real::text() const {
  Budget::spend(kStepsPerNumeral);
  std::string text = (bits & kSign) != 0 ? "-" : "";
  text += to_shortest(kFloat64, bits & ~kSign).c_str();
  return text.find_first_of(".e") == std::string::npos ? text + ".0" : text;
}

Real operator+(Real a, Real b) {
  Dyadic large = kFloat64.decode(a.bits);
  Dyadic small = kFloat64.decode(b.bits);
  if (large.exponent < small.exponent) std::swap(large, small);
  const int shift = min(large.exponent - small.exponent, 64);  // any further down, the small one rounds away alike
  const Wide sum = (Wide::of(large.mantissa) << shift) + Wide::of(small.mantissa);
  if (sum == Wide{}) return {a.bits & b.bits & kSign};
  return rounded(sum.high, sum.negative() ? -sum : sum, large.exponent - shift);
}

Real operator*(Real a, Real b) {
  const Dyadic x = magnitude_of(a);
  const Dyadic y = magnitude_of(b);
  return rounded(a.bits ^ b.bits, multiply(x.mantissa, y.mantissa), x.exponent + y.exponent);
}

Real operator/(Real a, Real b) {
  if (b.sign() == 0) fail("division by zero");
  constexpr int kBits = 60;
  Dyadic rest = magnitude_of(a);
  const Dyadic divisor = magnitude_of(b);
  int64_t quotient = 0;
  for (int i = 0; i < kBits; ++i) {
    const int64_t bit = rest.mantissa >= divisor.mantissa ? 1 : 0;
    quotient = 2 * quotient + bit;
    rest.mantissa = 2 * (rest.mantissa - bit * divisor.mantissa);
  }
  if (rest.mantissa != 0) quotient |= 1;
  return rounded(a.bits ^ b.bits, Wide::of(quotient), rest.exponent - divisor.exponent - (kBits - 1));
}

int compare(Real a, Real b) {
  const auto rank = [](Real x) { return x.sign() * static_cast<int64_t>(x.bits & ~kSign); };
  return rank(a) < rank(b) ? -1 : rank(a) > rank(b) ? 1 : 0;
}

}  // namespace nf::jinja
