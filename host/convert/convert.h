// host/convert/convert.h: makes a GGUF file from a Hugging Face checkpoint or from another GGUF file, in integers.
#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "fixedpoint/executor.h"
#include "gguf/tensor_type.h"

namespace nf {

// One of f32, f16, bf16, q8_0 and q4_0, in either letter case. Any other name is an Error that lists these.
TensorType parse_convert_type(std::string_view name);

struct ConvertOptions {
  TensorType type = TensorType::kQ8_0;                               // of the matrices
  Executor executor{};                                               // threads, which change no byte
  std::function<void(uint64_t written, uint64_t total)> progress{};  // in bytes, called on the caller's thread
};

struct Converted {
  uint32_t tensors = 0;
  uint64_t weights = 0;
  uint64_t bytes = 0;
};

// `source` is a checkpoint's folder, or a GGUF file (any part of a split one). `output` is replaced whole or not at
// all, and may not be a file of the source.
Converted convert(const std::string& source, const std::string& output, const ConvertOptions& options = {});

}  // namespace nf
