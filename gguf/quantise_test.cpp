// gguf/quantise_test.cpp: the quantisers against real arithmetic.
#include "gguf/quantise.h"

#include <doctest/doctest.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <random>
#include <vector>

#include "fixedpoint/ieee.h"

namespace nf {
namespace {

double real_of(Dyadic value) { return std::ldexp(static_cast<double>(value.mantissa), value.exponent); }

bool quantise_all(TensorType type, float value) {
  uint8_t out[128];
  return quantise(type, std::vector<uint32_t>(32, std::bit_cast<uint32_t>(value)), out);
}

TEST_CASE("every 16-bit float widens exactly, and values between two round to the nearer or the even one") {
  for (const auto& [type, format] : {std::pair{TensorType::kF16, kFloat16}, {TensorType::kBF16, kBfloat16}}) {
    size_t wrong = 0;
    for (uint32_t bits = 0; bits < 0x10000; ++bits) {
      if (!format.is_finite(bits) || !format.is_finite(bits + 1)) continue;
      const double low = std::copysign(real_of(format.decode(bits)), bits < 0x8000 ? 1 : -1);
      const auto middle = std::bit_cast<uint32_t>(static_cast<float>((low + real_of(format.decode(bits + 1))) / 2));
      uint8_t bytes[8];
      store_le(bytes, static_cast<uint16_t>(bits));
      uint32_t floats[] = {0, middle - 1, middle, middle + 1};
      widen_weights(type, bytes, {floats, 1});
      if (floats[0] != std::bit_cast<uint32_t>(static_cast<float>(low)) || !quantise(type, floats, bytes)) ++wrong;
      const uint32_t expected[] = {bits, bits, bits + bits % 2, bits + 1};
      for (size_t i = 0; i < 4; ++i) wrong += load_le<uint16_t>(bytes + 2 * i) == expected[i] ? 0U : 1U;
    }
    CHECK(wrong == 0);
  }
}

TEST_CASE("a block has the nearest scale and the nearest codes, at every magnitude") {
  std::mt19937 random(3);
  for (int trial = 0; trial < 4000; ++trial) {
    const TensorType type = trial % 2 == 0 ? TensorType::kQ8_0 : TensorType::kQ4_0;
    const double lowest = type == TensorType::kQ8_0 ? -127 : -8;
    const double highest = type == TensorType::kQ8_0 ? 127 : 7;
    std::vector<uint32_t> floats(32);
    double largest = 0;
    for (uint32_t& bits : floats) {
      const int coarse = trial % 3 == 0 ? 27 : 0;  // few distinct values, so that ties occur
      const float value =
          std::ldexp(static_cast<float>(static_cast<int32_t>(random()) >> coarse), trial % 47 - 60 + coarse);
      bits = std::bit_cast<uint32_t>(value);
      largest = std::max<double>(largest, std::abs(value));
    }
    uint8_t block[34];
    REQUIRE(quantise(type, floats, block));
    const double scale = real_of(kFloat16.decode(load_le<uint16_t>(block)));
    REQUIRE(std::abs(std::abs(scale) - largest / -lowest) <= std::max(std::abs(scale) * 0x1p-11, 0x1p-24));
    std::vector<uint32_t> expected;
    for (const uint32_t bits : floats) {
      const double code = std::round(std::bit_cast<float>(bits) / scale);
      REQUIRE(code >= lowest);
      expected.push_back(std::bit_cast<uint32_t>(static_cast<float>(std::min(code, highest) * scale + 0.0)));
    }
    widen_weights(type, block, floats);
    REQUIRE(floats == expected);
  }
}

TEST_CASE("zeros stay zeros, and a value that a type cannot hold is refused") {
  uint8_t block[34];
  REQUIRE(quantise(TensorType::kQ8_0, std::vector<uint32_t>(32), block));
  CHECK(std::count(block, block + 34, 0) == 34);
  for (const TensorType type :
       {TensorType::kF32, TensorType::kF16, TensorType::kBF16, TensorType::kQ8_0, TensorType::kQ4_0}) {
    CHECK(quantise_all(type, -65504));
    CHECK_FALSE(quantise_all(type, -INFINITY));
    CHECK_FALSE(quantise_all(type, NAN));
  }
  CHECK_FALSE(quantise_all(TensorType::kF16, 65520));
  CHECK_FALSE(quantise_all(TensorType::kQ8_0, 65520 * 127));
  CHECK_FALSE(quantise_all(TensorType::kQ4_0, 65520 * 8));
  CHECK_FALSE(quantise_all(TensorType::kQ5_0, 1));
}

}  // namespace
}  // namespace nf
