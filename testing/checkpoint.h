// testing/checkpoint.h: tiny Hugging Face checkpoints, and a view of what they convert to.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "gguf/tensor_type.h"
#include "testing/files.h"

namespace nf {

// The members of a JSON object, with each value as JSON.
using Members = std::map<std::string, std::string>;
std::string object_of(const Members& members);

// One layer, 32 wide and 40 in the feed-forward branch, with 2 query heads and 1 key-value head of 16, and 8 tokens.
struct TinyCheckpoint {
  struct Tensor {
    std::vector<uint64_t> shape;
    float first = 0;  // the values count up from this, in steps of 2^-10
    TensorType type = TensorType::kF32;
  };

  explicit TinyCheckpoint(const std::string& model_type = "llama");
  std::map<std::string, std::string> files() const;

  Members config;
  Members tokenizer;  // no file if it is empty
  std::map<std::string, Tensor> tensors;
  std::map<std::string, std::string> other_files;  // which replace any of the same name
  bool sharded = false;
};

// A GGUF file, copied out.
struct Unpacked {
  struct Tensor {
    TensorType type;
    std::vector<uint64_t> shape;
    std::vector<float> values;
  };

  explicit Unpacked(const std::string& path);

  std::string bytes;
  std::map<std::string, std::string> keys;  // as text, with '|' between the elements of an array
  std::map<std::string, Tensor> tensors;
};

Unpacked converted(const TinyCheckpoint& checkpoint, TensorType type = TensorType::kF32);

}  // namespace nf
