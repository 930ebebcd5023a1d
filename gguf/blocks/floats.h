// gguf/blocks/floats.h: the types with no blocks.
#pragma once

#include "gguf/blocks/descriptor.h"

namespace nf::blocks {

struct F32 : Block<TensorType::kF32, 1, 4> {
  static constexpr const char* kName = "F32";
  static constexpr FloatFormat kFormat = kFloat32;
};

struct F16 : Block<TensorType::kF16, 1, 2> {
  static constexpr const char* kName = "F16";
  static constexpr FloatFormat kFormat = kFloat16;
};

struct BF16 : Block<TensorType::kBF16, 1, 2> {
  static constexpr const char* kName = "BF16";
  static constexpr FloatFormat kFormat = kBfloat16;
};

using FloatTypes = TypeList<F32, F16, BF16>;

}  // namespace nf::blocks
