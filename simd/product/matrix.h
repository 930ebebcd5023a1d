// simd/product/matrix.h: weights, left in the model file.
#pragma once

#include "fixedpoint/basics.h"
#include "gguf/tensor_type.h"
#include "simd/cpu.h"

namespace nf {

inline constexpr uint32_t kMaxColumns = 1 << 17;  // with 46-bit inputs and 52-bit weights, a sum fits 128 bits

// `rows` rows of `columns` weights. A vector, such as a bias, is one column of floats.
struct Matrix {
  const uint8_t* data = nullptr;  // [rows][row_bytes]; null if the model has no such tensor
  TensorType type{};
  uint32_t rows = 0;
  uint32_t columns = 0;
  uint32_t row_bytes = 0;
  uint64_t bound = 0;  // at least the magnitude of every weight; from weight_bound

  explicit operator bool() const { return data != nullptr; }
  NF_INLINE const uint8_t* row(uint32_t index) const { return data + size_t{index} * row_bytes; }
  Matrix slice(uint32_t first, uint32_t count) const { return {row(first), type, count, columns, row_bytes, bound}; }
};

}  // namespace nf
