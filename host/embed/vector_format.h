// host/embed/vector_format.h: a fixed-point vector as float32, int8 or JSON. docs/arithmetic.md defines each.
#pragma once

#include <string>
#include <vector>

#include "fixedpoint/decimal.h"
#include "fixedpoint/sha256.h"

namespace nf {

struct Embedding {
  std::vector<int32_t> values;  // each stands for itself over 2^fraction_bits
  int fraction_bits = 0;
  Digest digest{};
};

enum class VectorFormat : uint8_t { kFloat32, kInt8, kFixed };
inline constexpr const char* kVectorFormatNames[] = {"float32", "int8", "fixed"};

// The nearest float32, with ties to even.
inline uint32_t float32_bits(int32_t value, int fraction_bits) {
  return static_cast<uint32_t>(kFloat32.encode({value, -fraction_bits}));
}
// Scales one vector so that its largest magnitude is 127. That keeps its direction, and not its length.
void to_int8(Span<const int32_t> values, int8_t* out);

// Little-endian.
std::string vector_bytes(const Embedding& vector, VectorFormat format);
// A JSON list. A float32 has up to nine digits, and so reads back exactly.
std::string vector_json(const Embedding& vector, VectorFormat format);

// A reranker's score, which is a logit in Q20, with enough places to tell any two apart.
inline Numeral score_text(int32_t score) { return to_places(score, kLogitFractionBits, 7); }
// Its sigmoid: the probability that the document is relevant.
Numeral relevance_text(int32_t score);

}  // namespace nf
