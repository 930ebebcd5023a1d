// gguf/tensor_type.h: the tensor types, by their ids in the file.
#pragma once

#include "fixedpoint/basics.h"
#include "fixedpoint/span.h"

namespace nf {

// Those that run. A file may hold any other id.
enum class TensorType : uint32_t {
  kF32 = 0,
  kF16 = 1,
  kQ4_0 = 2,
  kQ4_1 = 3,
  kQ5_0 = 6,
  kQ5_1 = 7,
  kQ8_0 = 8,
  kQ2_K = 10,
  kQ3_K = 11,
  kQ4_K = 12,
  kQ5_K = 13,
  kQ6_K = 14,
  kIQ2_XXS = 16,
  kIQ2_XS = 17,
  kIQ3_XXS = 18,
  kIQ1_S = 19,
  kIQ4_NL = 20,
  kIQ3_S = 21,
  kIQ2_S = 22,
  kIQ4_XS = 23,
  kIQ1_M = 29,
  kBF16 = 30,
  kTQ1_0 = 34,
  kTQ2_0 = 35,
  kMXFP4 = 39,
  kQ1_0 = 41,
  kQ2_0 = 42,
};

struct TypeInfo {
  const char* name = "unknown";
  uint32_t block_values = 0;  // 0 for a type that does not run
  uint32_t block_bytes = 0;

  constexpr bool runs() const { return block_values != 0; }
  NF_INLINE constexpr bool quantised() const { return block_values > 1; }
  constexpr uint64_t bytes(uint64_t values) const { return values / block_values * block_bytes; }
};

TypeInfo type_info(TensorType type);

// The fraction bits that a type's weights have beyond Q24: 3 in IQ1 and IQ2, 1 in IQ3_XXS, and otherwise none.
int extra_weight_bits(TensorType type);

// Whole blocks to Q24 and the type's extra bits, exactly but for the one rounding of BF16, F32 and MXFP4. The blocks
// must have passed weight_bound.
void decode_exact_weights(TensorType type, const uint8_t* blocks, Span<int64_t> out);
// The same, rounded to Q24.
void decode_weights(TensorType type, const uint8_t* blocks, Span<int64_t> out);

// In Q24 and the type's extra bits, at least the magnitude of every weight and scale in the blocks. It is 2^kWeightBits
// or more if they hold an infinity, a NaN or a weight that is too large.
uint64_t weight_bound(TensorType type, Bytes blocks);

}  // namespace nf
