// host/convert/convert_source.h: a model as the converter takes it, whichever format it came in.
#pragma once

#include <functional>
#include <numeric>
#include <string>
#include <vector>

#include "gguf/writer.h"
#include "host/os/mapped_file.h"

namespace nf {

struct SourceTensor {
  std::string name;
  TensorType type{};
  std::vector<uint64_t> shape;  // in GGUF's order, with the row length first, after any transposition
  Bytes data{};
  MappedFile file{};  // one of these two holds `data`
  std::shared_ptr<const void> memory{};

  // How the stored values differ from GGUF's.
  bool transposed = false;
  bool stored_minus_one = false;  // a norm's weight is stored as w - 1, as in Gemma
  uint32_t split_head_size = 0;   // if not 0, heads of this size have RoPE pairs in halves, to be interleaved

  // Instead of `data`: the matrices of a stack, one for each expert or head, which are stored apart.
  std::vector<SourceTensor> matrices{};

  uint64_t values() const { return std::accumulate(shape.begin(), shape.end(), uint64_t{1}, std::multiplies<>()); }
};

struct ConvertSource {
  std::vector<std::string> paths;  // of the files that it reads
  // Puts every key but those that describe the new file's storage. It runs more than once.
  std::function<void(gguf::Writer&)> put_metadata;
  std::vector<SourceTensor> tensors;
};

}  // namespace nf
