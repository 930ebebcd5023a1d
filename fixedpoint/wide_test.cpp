// fixedpoint/wide_test.cpp: 128-bit arithmetic, against the compiler's own.
#include "fixedpoint/wide.h"

#include <doctest/doctest.h>

#include <random>
#include <vector>

#if defined(__SIZEOF_INT128__)
namespace nf {
namespace {

__int128_t native(Wide x) { return static_cast<__int128_t>(__uint128_t{x.high} << 64 | x.low); }

std::vector<int64_t> samples() {
  std::vector<int64_t> values = {0, 1, -1, INT32_MAX, INT32_MIN, UINT32_MAX, INT64_MAX, INT64_MIN + 1};
  std::mt19937_64 random(1);
  for (int shift = 0; shift < 64; ++shift) values.push_back(static_cast<int64_t>(random()) >> shift);
  return values;
}

TEST_CASE("products are exact, with and without a native 128-bit type") {
  for (const int64_t a : samples()) {
    for (const int64_t b : samples()) {
      REQUIRE((native(multiply(a, b)) == __int128_t{a} * b));
      const auto left = static_cast<uint64_t>(a);
      const auto right = static_cast<uint64_t>(b);
      REQUIRE((static_cast<__uint128_t>(native(multiply_by_halves(left, right))) == __uint128_t{left} * right));
    }
  }
}

TEST_CASE("sums, shifts, order and division agree with the native type") {
  int shift = 0;
  for (const int64_t a : samples()) {
    for (const int64_t b : samples()) {
      const Wide x = multiply(a, b);
      const Wide y = multiply(b, b / 3);
      shift = (shift + 1) % 128;
      REQUIRE((native(x + y) == native(x) + native(y)));
      REQUIRE((native(x - y) == native(x) - native(y)));
      REQUIRE((x < y) == (native(x) < native(y)));
      REQUIRE((native(x >> shift) == native(x) >> shift));
      REQUIRE((native(x << shift) == native(x) << shift));
      const auto divisor = static_cast<uint64_t>(a);
      if (divisor != 0) REQUIRE((native(divide(y, divisor)) == native(y) / divisor));
    }
  }
}

TEST_CASE("a wide product rounds ties up, and saturates instead of wrapping") {
  CHECK(multiply_saturating(3, 1, 1) == 2);
  CHECK(multiply_saturating(-3, 1, 1) == -1);
  CHECK(multiply_saturating(-3, 1, 0) == -3);
  CHECK(multiply_saturating(int64_t{3} << 50, int64_t{1} << 50, 101) == 2);
  CHECK(multiply_saturating(int64_t{1} << 44, int64_t{1} << 44, 24) == kSaturated);
  CHECK(multiply_saturating(int64_t{1} << 44, -(int64_t{1} << 44), 24) == -kSaturated);
}

}  // namespace
}  // namespace nf
#endif
