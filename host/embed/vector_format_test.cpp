// host/embed/vector_format_test.cpp: each format against the C library's floats.
#include "host/embed/vector_format.h"

#include <doctest/doctest.h>

#include <bit>
#include <cmath>
#include <cstdlib>
#include <random>

#include "host/json/json.h"

namespace nf {
namespace {

// The ends of the range, ties of the rounding, values beside powers of ten, and some of every size.
std::vector<int32_t> hard_values() {
  std::vector<int32_t> values{0, 1, -1, INT32_MAX, -INT32_MAX, 1 << 30, (1 << 24) + 1, (1 << 24) + 3, -(1 << 25) - 2};
  for (int32_t power = 1 << 30; power != 0; power /= 10) values.insert(values.end(), {power - 1, power + 1});
  std::mt19937 random(1);
  for (int i = 0; i < 2000; ++i) values.push_back(static_cast<int32_t>(random()) >> (i % 31));
  return values;
}

TEST_CASE("a vector's float32s are the nearest, and their JSON reads back to the same bits") {
  for (const int fraction_bits : {20, 30}) {
    const Embedding vector{hard_values(), fraction_bits};
    const std::string bytes = vector_bytes(vector, VectorFormat::kFloat32);
    const JsonDocument document(vector_json(vector, VectorFormat::kFloat32), "vector");
    REQUIRE(document.root().size() == vector.values.size());
    size_t i = 0;
    for (const Json number : document.root()) {
      const auto nearest = static_cast<float>(std::ldexp(vector.values[i], -fraction_bits));
      const std::string text(number.number());
      CHECK(load_le<uint32_t>(&bytes_of(bytes)[4 * i++]) == std::bit_cast<uint32_t>(nearest));
      CHECK(std::strtof(text.c_str(), nullptr) == nearest);
      CHECK(static_cast<float>(std::strtod(text.c_str(), nullptr)) == nearest);
    }
  }
}

TEST_CASE("the formats give the values that docs/arithmetic.md shows") {
  const Embedding vector{{1 << 30, -(1 << 29), 107374182, 1, 0}, 30};
  CHECK(vector_json(vector, VectorFormat::kFloat32) == "[1.0, -0.5, 0.100000001, 0.000000000931322575, 0.0]");
  CHECK(vector_json(vector, VectorFormat::kInt8) == "[127, -63, 13, 0, 0]");
  CHECK(vector_json(vector, VectorFormat::kFixed) == "[1073741824, -536870912, 107374182, 1, 0]");
  CHECK(vector_bytes(vector, VectorFormat::kInt8) == std::string("\x7F\xC1\x0D\0\0", 5));
  CHECK(vector_bytes({{-2}, 30}, VectorFormat::kFixed) == "\xFE\xFF\xFF\xFF");
}

TEST_CASE("int8 rounds to the nearest 127th of the largest magnitude, and keeps zeros") {
  const std::vector<int32_t> values = hard_values();
  std::vector<int8_t> bytes(values.size());
  to_int8(values, bytes.data());
  for (size_t i = 0; i < values.size(); ++i) CHECK(bytes[i] == std::floor(127.0 * values[i] / INT32_MAX + 0.5));
  CHECK(vector_json({{0, 0}, 30}, VectorFormat::kInt8) == "[0, 0]");
}

TEST_CASE("a relevance is the score's sigmoid, over the whole range of scores") {
  CHECK(std::string(relevance_text(0).c_str()) == "0.5");
  CHECK(std::string(relevance_text(INT32_MAX).c_str()) == "1");
  CHECK(std::strtod(relevance_text(-INT32_MAX).c_str(), nullptr) < 1e-300);
  for (const int32_t score : {-(50 << 20), -12345678, -1, 9876543}) {
    const double sigmoid = 1 / (1 + std::exp(-std::ldexp(score, -20)));
    CHECK(std::abs(std::strtod(relevance_text(score).c_str(), nullptr) / sigmoid - 1) < 1e-8);
  }
}

}  // namespace
}  // namespace nf
