// gguf/blocks_test.cpp: each tensor type against values worked out from its format.
#include <doctest/doctest.h>

#include <random>
#include <string>
#include <vector>

#include "fixedpoint/round.h"
#include "gguf/tensor_type.h"

namespace nf {
namespace {

using enum TensorType;
using Block = std::vector<uint8_t>;

constexpr size_t kNone = SIZE_MAX;
constexpr uint16_t kHalfOne = 0x3C00, kHalfTwo = 0x4000, kHalfInfinity = 0x7C00, kHalfNan = 0xFE00;

struct Format {
  TensorType type;
  uint32_t values;
  uint32_t bytes;
  size_t scale_at;
  size_t offset_at;
  int64_t check_value;  // the sum of (i + 1) * value i in the patterned block, times 2^extra_weight_bits
};

constexpr Format kFormats[] = {
    {kQ8_0, 32, 34, 0, kNone, -8080},
    {kQ4_0, 32, 18, 0, kNone, -518},
    {kQ4_1, 32, 20, 0, 2, 5039},
    {kQ5_0, 32, 22, 0, kNone, 112},
    {kQ5_1, 32, 24, 0, 2, 8957},
    {kIQ4_NL, 32, 18, 0, kNone, -6919},
    {kMXFP4, 32, 17, kNone, kNone, 638},
    {kQ2_K, 256, 84, 80, 82, -103922},
    {kQ3_K, 256, 110, 108, kNone, 177145},
    {kQ4_K, 256, 144, 0, 2, 6145704},
    {kQ5_K, 256, 176, 0, 2, 14600312},
    {kQ6_K, 256, 210, 208, kNone, 784420},
    {kIQ4_XS, 256, 136, 0, kNone, -2091134},
    {kTQ1_0, 256, 54, 52, kNone, -131},
    {kTQ2_0, 256, 66, 64, kNone, 17245},
    {kIQ1_S, 256, 50, 0, kNone, -94632},
    {kIQ1_M, 256, 56, 48, kNone, -17888},
    {kIQ2_XXS, 256, 66, 0, kNone, 294344},
    {kIQ2_XS, 256, 74, 0, kNone, 985585},
    {kIQ2_S, 256, 82, 0, kNone, -496645},
    {kIQ3_XXS, 256, 98, 0, kNone, 6046},
    {kIQ3_S, 256, 110, 0, kNone, 202790},
    {kQ1_0, 128, 18, 0, kNone, -532},
    {kQ2_0, 64, 18, 0, kNone, 813},
};

void set_halves(const Format& format, Block& block, uint16_t scale, uint16_t offset) {
  for (size_t i = 0; i < 4 && format.type == kIQ1_M; ++i) {
    uint8_t& top = block[format.scale_at + 2 * i + 1];
    top = static_cast<uint8_t>((top & 15) | scale >> (4 * i) << 4);
  }
  if (format.scale_at != kNone && format.type != kIQ1_M) store_le(&block[format.scale_at], scale);
  if (format.offset_at != kNone) store_le(&block[format.offset_at], offset);
}

// Byte k is 37 k + 11, under a scale of 1 and an offset of 2.
Block patterned(const Format& format) {
  Block block(format.bytes);
  for (size_t k = 0; k < block.size(); ++k) block[k] = static_cast<uint8_t>(37 * k + 11);
  set_halves(format, block, kHalfOne, kHalfTwo);
  if (format.type == kMXFP4) block[0] = 128;
  return block;
}

std::vector<int64_t> decoded(TensorType type, const Block& block) {
  std::vector<int64_t> values(type_info(type).block_values);
  decode_exact_weights(type, block.data(), values);
  return values;
}

Block float_bytes(TensorType type, uint32_t bits) {
  Block bytes(4);
  store_le(bytes.data(), bits);
  bytes.resize(type_info(type).block_bytes);
  return bytes;
}

bool refused(TensorType type, const Block& block) { return bit_width(weight_bound(type, block)) > kWeightBits; }

TEST_CASE("every block type has its format's size and check value") {
  for (const Format& format : kFormats) {
    INFO(std::string(type_info(format.type).name));
    REQUIRE(type_info(format.type).block_values == format.values);
    REQUIRE(type_info(format.type).block_bytes == format.bytes);
    int64_t sum = 0;
    int64_t index = 0;
    for (const int64_t value : decoded(format.type, patterned(format))) sum += ++index * value;
    CHECK(sum == format.check_value * kOne);
  }
}

TEST_CASE("a patterned Q3_K block has the right values in the right places") {
  const std::vector<int64_t> values = decoded(kQ3_K, patterned({kQ3_K, 256, 110, 108, kNone, 0}));
  CHECK(values[0] == 81 * kOne);
  CHECK(values[17] == 128 * kOne);
  CHECK(values[100] == 0);
  CHECK(values[255] == 42 * kOne);
}

TEST_CASE("the smallest negative scales lose nothing") {
  for (const Format& format : kFormats) {
    if (format.type == kMXFP4) continue;
    INFO(std::string(type_info(format.type).name));
    Block block = patterned(format);
    std::vector<int64_t> expected = decoded(format.type, block);
    for (int64_t& value : expected) value /= -kOne;
    set_halves(format, block, 0x8001, 0x8002);  // -2^-24 and -2^-23
    CHECK(decoded(format.type, block) == expected);
  }
}

TEST_CASE("weights with extra fraction bits round once to Q24, with ties going up") {
  for (const Format& format : kFormats) {
    if (format.type == kMXFP4) continue;
    INFO(std::string(type_info(format.type).name));
    const bool eighths = std::string(type_info(format.type).name).starts_with("IQ1") ||
                         std::string(type_info(format.type).name).starts_with("IQ2");
    const int bits = eighths ? 3 : format.type == kIQ3_XXS ? 1 : 0;
    REQUIRE(extra_weight_bits(format.type) == bits);
    Block block = patterned(format);
    set_halves(format, block, 0x0001, 0x0001);
    std::vector<int64_t> expected = decoded(format.type, block);
    for (int64_t& value : expected) value = (2 * value + (1 << bits)) >> (bits + 1);
    std::vector<int64_t> rounded(format.values);
    decode_weights(format.type, block.data(), rounded);
    CHECK(rounded == expected);
  }
}

TEST_CASE("an MXFP4 value rounds once, at every exponent that loads") {
  constexpr int64_t kLevels[] = {0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12};
  Block block(17);
  for (size_t i = 0; i < 16; ++i) block[1 + i] = static_cast<uint8_t>(i | (15 - i) << 4);
  for (int exponent = 0; exponent < 256; ++exponent) {
    INFO(exponent);
    block[0] = static_cast<uint8_t>(exponent);
    REQUIRE(refused(kMXFP4, block) == (exponent > 152));  // 12 * 2^25 passes 2^28
    if (exponent > 152) continue;
    std::vector<int64_t> expected(32);
    for (size_t i = 0; i < 16; ++i) expected[i] = expected[31 - i] = round_scale(kLevels[i], exponent - 128 + 24);
    CHECK(decoded(kMXFP4, block) == expected);
  }
}

TEST_CASE("floats become Q24 with one rounding, and those that cannot are refused") {
  const struct {
    TensorType type;
    uint32_t bits;
    int64_t value;
  } exact[] = {
      {kF16, 0xC100, -5 * kOne / 2},
      {kF16, 0x0001, 1},
      {kF16, 0x7BFF, 65504 * kOne},
      {kBF16, 0x3FC0, 3 * kOne / 2},
      {kBF16, 0x0001, 0},
      {kF32, 0x80000000, 0},
      {kF32, 0x33C00000, 2},   // 1.5 units
      {kF32, 0xB3C00000, -1},  // ties go up
      {kF32, 0x4D7FFFFF, ((int64_t{1} << 28) - 16) * kOne},
  };
  for (const auto& [type, bits, value] : exact) {
    CHECK(!refused(type, float_bytes(type, bits)));
    CHECK(decoded(type, float_bytes(type, bits))[0] == value);
  }
  for (const uint32_t bits : {0x4D800000U, 0xCD800000U, 0x7F800000U, 0xFFC00000U}) {  // ±2^28, infinity, NaN
    CHECK(refused(kF32, float_bytes(kF32, bits)));
    CHECK(refused(kBF16, float_bytes(kBF16, bits >> 16)));
  }
  CHECK(refused(kF16, float_bytes(kF16, kHalfInfinity)));
}

TEST_CASE("the bound covers every weight of a block, and refuses a scale that is not finite") {
  std::mt19937 random(1);
  for (const Format& format : kFormats) {
    if (format.type == kMXFP4) continue;
    INFO(std::string(type_info(format.type).name));
    Block block(format.bytes);
    for (int trial = 0; trial < 512; ++trial) {
      // Equal bytes reach the extreme codes and factors, which random ones rarely do together.
      for (uint8_t& byte : block) byte = static_cast<uint8_t>(trial < 256 ? static_cast<uint32_t>(trial) : random());
      set_halves(format, block, random() & 0xBFFF, random() & 0xBFFF);
      uint64_t largest = 0;
      for (const int64_t value : decoded(format.type, block)) largest = max(largest, magnitude(value));
      REQUIRE(largest <= weight_bound(format.type, block));
    }
    set_halves(format, block, kHalfNan, kHalfOne);
    CHECK(refused(format.type, block));
    set_halves(format, block, kHalfOne, kHalfInfinity);
    CHECK(refused(format.type, block) == (format.offset_at != kNone));
  }
}

}  // namespace
}  // namespace nf
