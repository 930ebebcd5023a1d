// host/embed/vector_format.cpp: each conversion rounds once, with integers.
#include "host/embed/vector_format.h"

#include <charconv>

#include "fixedpoint/elementary.h"

namespace nf {
namespace {

// What to_digits would give for nine digits, but with no exponent, and about fifty times as fast.
void append_float32(int32_t value, int fraction_bits, std::string& text) {
  if (value == 0) {
    text += "0.0";
    return;
  }
  constexpr int64_t kLeastOfNineDigits = 100'000'000;
  int64_t scaled = kFloat32.decode(float32_bits(value, fraction_bits)).to_fixed(fraction_bits);  // exact
  size_t places = 0;
  for (; abs(scaled) < kLeastOfNineDigits << fraction_bits; ++places) scaled *= 10;
  uint64_t digits = magnitude(round_shift(scaled, fraction_bits));
  for (; places > 1 && digits % 10 == 0; --places) digits /= 10;

  char buffer[16];
  const std::string_view all(buffer, std::to_chars(std::begin(buffer), std::end(buffer), digits).ptr);
  const size_t whole = all.size() - min(places, all.size());
  if (value < 0) text += '-';
  text.append(whole == 0 ? "0" : all.substr(0, whole)).append(".");
  text.append(places - (all.size() - whole), '0').append(all.substr(whole));
}

std::vector<int8_t> int8_values(const Embedding& vector) {
  std::vector<int8_t> values(vector.values.size());
  to_int8(vector.values, values.data());
  return values;
}

}  // namespace

void to_int8(Span<const int32_t> values, int8_t* out) {
  int64_t largest = 1;
  for (const int32_t value : values) largest = max(largest, abs(int64_t{value}));
  // The offset keeps the dividend positive, so that the quotient rounds down.
  for (const int32_t value : values)
    *out++ = static_cast<int8_t>((254 * int64_t{value} + 255 * largest) / (2 * largest) - 127);
}

std::string vector_bytes(const Embedding& vector, VectorFormat format) {
  if (format == VectorFormat::kInt8) {
    const std::vector<int8_t> values = int8_values(vector);
    return {values.begin(), values.end()};
  }
  std::string bytes(vector.values.size() * sizeof(uint32_t), '\0');
  auto* at = reinterpret_cast<uint8_t*>(bytes.data());
  for (const int32_t value : vector.values) {
    store_le(at,
             format == VectorFormat::kFixed ? static_cast<uint32_t>(value) : float32_bits(value, vector.fraction_bits));
    at += sizeof(uint32_t);
  }
  return bytes;
}

std::string vector_json(const Embedding& vector, VectorFormat format) {
  const std::vector<int8_t> bytes = format == VectorFormat::kInt8 ? int8_values(vector) : std::vector<int8_t>{};
  std::string text = "[";
  for (size_t i = 0; i < vector.values.size(); ++i) {
    if (i != 0) text += ", ";
    if (format == VectorFormat::kFloat32) {
      append_float32(vector.values[i], vector.fraction_bits, text);
    } else {
      text += std::to_string(format == VectorFormat::kInt8 ? int32_t{bytes[i]} : vector.values[i]);
    }
  }
  return text += ']';
}

Numeral relevance_text(int32_t score) {
  constexpr int64_t kFarthest = int64_t{700} << kLogitFractionBits;  // a client's double holds e^-700
  const int64_t logit = max(-kFarthest, min<int64_t>(score, kFarthest));
  const Dyadic odds_against = exp(-logit * (int64_t{1} << (kLogBits - kLogitFractionBits)));
  return to_digits(exp2(-log2(odds_against + Dyadic{1, 0})), 9);
}

}  // namespace nf
