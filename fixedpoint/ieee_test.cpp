// fixedpoint/ieee_test.cpp: bit patterns, against the machine's floating point.
#include "fixedpoint/ieee.h"

#include <doctest/doctest.h>

#include <bit>
#include <cmath>
#include <random>

namespace nf {
namespace {

double value_of(Dyadic x) { return std::ldexp(static_cast<double>(x.mantissa), x.exponent); }

TEST_CASE("every finite F16 is a whole number in Q24, and encodes back to itself") {
  for (uint64_t bits = 0; bits < 0x10000; ++bits) {
    REQUIRE(kFloat16.is_finite(bits) == ((bits & 0x7C00) != 0x7C00));
    if (!kFloat16.is_finite(bits) || bits == 0x8000) continue;
    const Dyadic value = kFloat16.decode(bits);
    REQUIRE(std::ldexp(static_cast<double>(value.to_fixed(kFractionBits)), -kFractionBits) == value_of(value));
    REQUIRE(kFloat16.encode(value) == bits);
  }
  CHECK(value_of(kFloat16.decode(0x7BFF)) == 65504);
  CHECK(kFloat16.decode(0x8001).to_fixed(kFractionBits) == -1);
}

TEST_CASE("F32 patterns decode exactly, and doubles round to them as the machine does") {
  std::mt19937_64 random(2);
  for (int i = 0; i < 100000; ++i) {
    const auto bits = static_cast<uint32_t>(random());
    if (kFloat32.is_finite(bits)) REQUIRE(value_of(kFloat32.decode(bits)) == std::bit_cast<float>(bits));
    // Short mantissas make ties; the exponents reach both subnormals and infinities.
    const Dyadic exact{(static_cast<int64_t>(random()) >> (11 + random() % 32)) | 1,
                       static_cast<int>(random() % 340) - 220};
    REQUIRE(kFloat32.encode(exact) == std::bit_cast<uint32_t>(static_cast<float>(value_of(exact))));
  }
}

TEST_CASE("a value rounds to fixed point with ties up, however small it is") {
  CHECK(Dyadic{3, -25}.to_fixed(24) == 2);
  CHECK(Dyadic{-3, -25}.to_fixed(24) == -1);
  CHECK(Dyadic{-1, -149}.to_fixed(24) == 0);
}

}  // namespace
}  // namespace nf
