// simd/product/eight_bit_test.cpp: the limits on codes that keep 16-bit sums from overflowing.
#include "simd/product/eight_bit.h"

#include <doctest/doctest.h>

#include "testing/kernels.h"

namespace nf::testing {
namespace {

TEST_CASE("codes reach their limits and never pass them, even against the largest weights") {
  constexpr uint32_t kWidth = 8 * kBlockValues;
  std::mt19937_64 random(1);
  std::vector<int32_t> scratch(prepare_scratch(kWidth));
  int largest_code = 0;
  int largest_pair = 0;
  int largest_four = 0;
  int largest_sum = 0;
  for (int trial = 0; trial < 4000; ++trial) {
    // Magnitudes that are nearly equal, or ties at a multiplier of 2, put many sums at their limits at once.
    Values x = random_values(random, kWidth, static_cast<int>(random() % 40));
    for (size_t i = 0; i < kWidth && trial % 2 == 0; ++i)
      x[i] = (random() % 8 == 0 ? 1 : -1) * (trial % 4 == 0 ? 127 : 100000 + x[i] % 999);
    for (size_t i = 0; i < kWidth && trial % 3 == 0; i += 2) x[i] = 0;
    const simd::EightBitVector<Scalar> vector(x.data(), kWidth, kMaxOutliers, scratch.data());
    for (uint32_t block = 0; block < vector.chunks; ++block) {
      int32_t c[kBlockValues];
      vector.encode(block, c);
      for (size_t i = 0; i < kBlockValues; i += 2) {
        largest_code = max(largest_code, max(abs(c[i]), abs(c[i + 1])));
        largest_pair = max(largest_pair, abs(c[i] + c[i + 1]));
        int four = 0;
        int accumulator = 0;  // with a weight of -128 or 127, whichever makes each product positive
        for (const int code : {c[i], c[i + 1], c[i ^ 16], c[(i ^ 16) + 1]}) {
          four += abs(code);
          accumulator += code * (code < 0 ? -128 : 127);
        }
        largest_four = max(largest_four, four);
        largest_sum = max(largest_sum, accumulator);
      }
    }
  }
  CHECK(largest_code == 127);
  CHECK(largest_pair == 128);
  CHECK(largest_four == 256);
  CHECK(largest_sum <= INT16_MAX);
}

}  // namespace
}  // namespace nf::testing
