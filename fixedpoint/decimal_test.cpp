// fixedpoint/decimal_test.cpp: decimal text against the C library, which rounds correctly.
#include "fixedpoint/decimal.h"

#include <doctest/doctest.h>

#include <bit>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <random>
#include <string>

namespace nf {
namespace {

std::string numeral_text(const Numeral& numeral) { return {numeral.data(), numeral.size()}; }

std::string printed(const char* format, int precision, double value) {
  char text[128];
  std::snprintf(text, sizeof(text), format, precision, value);
  return text;
}

TEST_CASE("parsed floats are the nearest ones, at every power of ten") {
  std::mt19937_64 random(1);
  for (int i = 0; i < 7000; ++i) {
    const int power = i < 4000 ? i % 700 - 370 : i % 100 - 60;
    const std::string text = (i % 3 == 0 ? "-" : "") + std::to_string(random() >> random() % 64) + "." +
                             std::to_string(random() % 1000) + "e" + std::to_string(power);
    INFO(text);
    uint64_t bits = 0;
    const double wide = std::strtod(text.c_str(), nullptr);
    REQUIRE(parse_float(text, kFloat64, bits) == std::isfinite(wide));
    if (std::isfinite(wide)) REQUIRE(bits == std::bit_cast<uint64_t>(wide));
    const float narrow = std::strtof(text.c_str(), nullptr);
    REQUIRE(parse_float(text, kFloat32, bits) == std::isfinite(narrow));
    if (std::isfinite(narrow)) REQUIRE(bits == std::bit_cast<uint32_t>(narrow));
  }
}

TEST_CASE("a mantissa stays within its bounds at both ends of each decade") {
  for (int power = -338; power <= 339; ++power) {
    for (const char* digits : {"1.00000000000000000000001e", "9.99999999999999999999999e"}) {
      Dyadic value;
      REQUIRE(parse_real(digits + std::to_string(power), value));
      REQUIRE(bit_width(magnitude(value.mantissa)) >= 58);
      REQUIRE(bit_width(magnitude(value.mantissa)) <= 62);
    }
  }
}

TEST_CASE("a far digit breaks a tie") {
  uint64_t bits = 0;
  CHECK((parse_float("16777217", kFloat32, bits) && bits == 0x4B800000));
  CHECK((parse_float("16777217." + std::string(5000, '0') + "1", kFloat32, bits) && bits == 0x4B800001));
}

TEST_CASE("a sign, a bare point and an exponent of any length are accepted") {
  for (const char* text : {"+2.5", "-2.5", ".5", "3.", "1e-05", "1e-99999999999999999999", "0e99999999999999999999"}) {
    INFO(std::string(text));
    uint64_t bits = 7;
    CHECK(parse_float(text, kFloat64, bits));
    CHECK(bits == std::bit_cast<uint64_t>(std::strtod(text, nullptr)));
  }
}

TEST_CASE("other text, and a value that is too large, is refused") {
  for (const char* text : {"", "-", ".", "e5", "1e", "1e+", "1.2.3", " 1", "1 ", "1,5", "0x10", "inf", "nan", "--1",
                           "1e5.0", "1e400", "1e39", "1e99999999999999999999"}) {
    uint64_t bits = 7;
    CHECK_MESSAGE(!parse_float(text, kFloat32, bits), std::string(text));
    CHECK(bits == 7);
  }
}

TEST_CASE("printed digits are those of printf, away from ties") {
  std::mt19937_64 random(2);
  for (int i = 0; i < 3000; ++i) {
    const int precision = 1 + i % 20;
    const auto mantissa = static_cast<int64_t>(random() >> 11 | 1) * (i % 2 == 0 ? 1 : -1);
    const Dyadic any{mantissa, static_cast<int>(random() % 2000) - 1050};
    const Dyadic moderate{mantissa, -30 - i % 23};
    for (const Dyadic value : {any, moderate}) {
      const double real = std::ldexp(static_cast<double>(value.mantissa), value.exponent);
      REQUIRE(numeral_text(to_digits(value, precision)) == printed("%.*g", precision, real));
      const Numeral shortest = to_shortest(kFloat64, std::bit_cast<uint64_t>(real));
      REQUIRE(std::strtod(shortest.c_str(), nullptr) == real);
    }
    const double real = std::ldexp(static_cast<double>(mantissa), moderate.exponent);
    REQUIRE(numeral_text(to_places(moderate, precision - 1)) == printed("%.*f", precision - 1, real));
  }
}

TEST_CASE("printing handles ties, carries, zero and the widest values") {
  CHECK(numeral_text(to_places(5, 1, 0)) == "3");
  CHECK(numeral_text(to_places(-5, 1, 0)) == "-2");
  CHECK(numeral_text(to_places(-1, 24, 3)) == "0.000");
  CHECK(numeral_text(to_places(kOne * 10 - 1, 24, 2)) == "10.00");
  CHECK(numeral_text(to_digits(0, 24, 5)) == "0");
  CHECK(numeral_text(to_digits(9999, 0, 3)) == "1e+04");
  CHECK(numeral_text(to_places(Wide{0, uint64_t{1} << 63}, 0, 1)) == "-170141183460469231731687303715884105728.0");
  CHECK(numeral_text(to_places(Dyadic{1, 1200}, 2)).ends_with("e+361"));
  CHECK(numeral_text(to_digits(Wide{UINT64_MAX, INT64_MAX}, 1200, 3)) == "9.88e-324");
  CHECK(numeral_text(to_shortest(kFloat32, std::bit_cast<uint32_t>(1e-5F))) == "1e-05");
  CHECK(numeral_text(to_shortest(kFloat32, std::bit_cast<uint32_t>(1e6F))) == "1000000");
}

}  // namespace
}  // namespace nf
