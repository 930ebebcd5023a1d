// host/convert/safetensors.h: the tensors of a checkpoint, in one safetensors file or in shards.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "gguf/tensor_type.h"
#include "host/os/mapped_file.h"

namespace nf {

inline constexpr const char* kSafetensorsName = "model.safetensors";
inline constexpr const char* kShardIndexName = "model.safetensors.index.json";

struct StoredTensor {
  std::string dtype;
  std::vector<uint64_t> shape;  // with the slowest dimension first
  Bytes data;
  MappedFile file;

  // Throws unless it is F32, F16 or BF16, with the bytes that its shape needs.
  TensorType float_type(std::string_view name) const;
};

struct Safetensors {
  std::vector<std::string> paths;
  std::map<std::string, StoredTensor> tensors;

  explicit Safetensors(const std::string& folder);

 private:
  void add(const std::string& path);
};

// Whether a name from a repository or an index stays inside the folder that it is joined to, on any system.
bool stays_in_folder(std::string_view name);

// The files that an index lists, sorted. They all stay in its folder.
std::vector<std::string> shard_names(const std::string& index_path);

}  // namespace nf
