// testing/edited_file.h: a GGUF file taken apart, so that a test can change one thing and put it together.
#pragma once

#include <functional>
#include <map>
#include <string>

#include "testing/model.h"

namespace nf {

class EditedFile {
 public:
  struct Tensor {
    TensorType type{};
    std::vector<uint64_t> shape;
    FileBytes data;
  };
  using PutValue = std::function<void(gguf::Writer& writer, Text key)>;

  EditedFile() = default;
  explicit EditedFile(const Recipe& recipe);

  EditedFile& set_count(const std::string& key, uint32_t value);
  EditedFile& set_real(const std::string& key, float value);
  EditedFile& set_text(const std::string& key, const std::string& value);
  EditedFile& set_array(const std::string& key, gguf::ValueType type, const std::vector<uint64_t>& bits);
  // As F32. With no shape, it is a vector.
  EditedFile& set_floats(const std::string& tensor, const std::vector<float>& values, std::vector<uint64_t> shape = {});
  // One value of an F32 tensor.
  EditedFile& set_float(const std::string& tensor, size_t index, float value);
  // A key or a tensor, which must exist.
  EditedFile& erase(const std::string& name);

  FileBytes bytes() const;

  std::map<std::string, PutValue> keys;
  std::map<std::string, Tensor> tensors;
};

}  // namespace nf
