// fixedpoint/elementary_test.cpp: holds each function to its stated bound. The tightest need `long double`.
#include "fixedpoint/elementary.h"

#include <doctest/doctest.h>

#include <cmath>
#include <limits>
#include <numbers>
#include <random>

namespace nf {
namespace {

using Real = long double;

Real real(Dyadic x) { return std::ldexp(static_cast<Real>(x.mantissa), x.exponent); }

// Whether the error is within 2^bits of `unit`, allowing for that of the reference.
bool within(Real got, Real wanted, int bits, Real unit) {
  return std::abs(got - wanted) <=
         std::ldexp(unit, bits) + 16 * std::numeric_limits<Real>::epsilon() * std::abs(wanted);
}

Dyadic positive(std::mt19937_64& random) {
  return {static_cast<int64_t>(random() >> (3 + random() % 61)) | 1, static_cast<int>(random() % 120) - 90};
}

TEST_CASE("logarithms and exponentials keep their bounds") {
  std::mt19937_64 random(3);
  for (int i = 0; i < 20000; ++i) {
    const Dyadic x = positive(random);
    REQUIRE(within(real({log2(x), -kLogBits}), std::log2(real(x)), -51, 1));
    REQUIRE(within(real({ln(x), -kLogBits}), std::log(real(x)), -50, 1));
    const int64_t power = static_cast<int64_t>(random()) >> (9 + random() % 30);
    const Real two = std::exp2(real({power, -kLogBits}));
    const Real natural = std::exp(real({power, -kLogBits}));
    REQUIRE(within(real(exp2(power)), two, -57, two));
    REQUIRE(within(real(exp(power)), natural, -50, natural));
  }
  CHECK(log2({1, 7}) == int64_t{7} << kLogBits);
  CHECK(real(exp2(-(int64_t{100} << kLogBits))) == std::ldexp(Real{1}, -100));
}

TEST_CASE("factors have 31 bits and keep their bound") {
  std::mt19937_64 random(4);
  for (int i = 0; i < 20000; ++i) {
    const Dyadic x = i < 120 ? Dyadic{(int64_t{1} << (i / 2 + 1)) - i % 2, 0} : positive(random);
    const std::pair<Dyadic, Real> results[] = {{to_factor(x), real(x)},
                                               {rsqrt(x), 1 / std::sqrt(real(x))},
                                               {reciprocal(x.mantissa), 1 / real({x.mantissa, 0})}};
    for (const auto& [got, wanted] : results) {
      REQUIRE((got.mantissa >> 30) == 1);
      REQUIRE(within(real(got), wanted, -30, wanted));
    }
  }
}

TEST_CASE("sums, products and quotients of constants keep their bounds") {
  std::mt19937_64 random(5);
  for (int i = 0; i < 20000; ++i) {
    const Dyadic a = positive(random);
    const Dyadic b = positive(random);
    const auto n = static_cast<uint32_t>(random() % 100000 + 1);
    REQUIRE(within(real(a + b), real(a) + real(b), -58, real(a) + real(b)));
    REQUIRE(within(real(a * b), real(a) * real(b), -58, real(a) * real(b)));
    REQUIRE(within(real(a / n), real(a) / n, -59, real(a)));
  }
}

TEST_CASE("sine and cosine keep their bound all round the circle") {
  std::mt19937_64 random(6);
  for (uint64_t i = 0; i < 20000; ++i) {
    const uint64_t turns = i < 16 ? (i / 2 << 61) - i % 2 : random();
    const Real radians = std::ldexp(static_cast<Real>(turns), -63) * std::numbers::pi_v<Real>;
    const SineCosine got = sine_cosine(turns);
    REQUIRE(within(real({got.sine, -kUnitBits}), std::sin(radians), -40, 1));
    REQUIRE(within(real({got.cosine, -kUnitBits}), std::cos(radians), -40, 1));
  }
}

}  // namespace
}  // namespace nf
