// simd/portable_words.h: a product's input in 32-bit words, for the sets without vectors.
//
// Nearly always, weights and inputs fit 32 bits and their sum fits 64. A small core then needs one multiply a weight.
// The words of a vector are a WordsHeader and then, by its form:
//
//   kQ24         its values and, if they fill whole blocks, the 64-bit sum of each 16
//   kQ24Rounded  a CodeBlock for each 32 values, each followed by its own Outliers
#pragma once

#include "simd/product/operands.h"

namespace nf::simd {

struct WordsHeader {
  int32_t weight_bits;  // the words give exact sums with weights below 2^weight_bits; negative if they never do
  int32_t exponent;     // a word stands for 2^exponent units of Q24
};

// 32 values under the 8-bit rule. A value is its code times the multiplier; an outlier has the code 0.
struct CodeBlock {
  int16_t codes[kBlockValues];  // in the order of `slot`
  int32_t multiplier;
  int32_t packed;  // the fields below, in bits 0, 1 to 4, 5 to 17 and 18 to 31

  static constexpr int32_t pack(bool is_last, uint32_t outlier_count, int32_t low_sum, int32_t sum) {
    return (is_last ? 1 : 0) | static_cast<int32_t>(outlier_count) << 1 | (low_sum & 0x1FFF) << 5 | sum << 18;
  }
  uint32_t outlier_count() const { return packed >> 1 & 15; }  // their indexes count from the start of this block
  int32_t low_sum() const { return packed << 14 >> 19; }       // of the first 16 codes
  int32_t sum() const { return packed >> 18; }                 // of all 32

  // Codes lie as a word of weights unpacks into 16-bit pairs: bytes 0 and 2, then bytes 1 and 3. Each four are followed
  // by the four that are 16 places on, whose nibbles share those bytes.
  static constexpr uint32_t slot(uint32_t i) { return i % 16 / 4 * 8 + i / 16 * 4 + i % 2 * 2 + i % 4 / 2; }
};
static_assert(sizeof(WordsHeader) + sizeof(CodeBlock) + kMaxOutliers / 2 * sizeof(Outlier) <=
              Operands::word_count(kBlockValues) * sizeof(int32_t));

inline constexpr uint32_t kSummedValues = 16;

// An F16 below 2^7 is, in Q24, bits * step + start, modulo 2^32.
struct alignas(8) HalfLines {
  int32_t by_top_bits[64][2];  // [sign and exponent][step, start]
};
extern const HalfLines kHalfLines;

}  // namespace nf::simd
