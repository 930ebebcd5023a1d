// testing/edited_file.cpp: keeps each key as the call that writes it.
#include "testing/edited_file.h"

#include <bit>
#include <memory>

#include "host/os/error.h"

namespace nf {

using gguf::Writer;

EditedFile::EditedFile(const Recipe& recipe) {
  const auto source = std::make_shared<FileBytes>(seeded_file(recipe));
  gguf::File file;
  check(file.open(*source));
  for (const gguf::Entry& entry : file.entries()) {
    keys[std::string(view(entry.key))] = [source, entry](Writer& writer, Text) { writer.put_entry(entry); };
  }
  for (const gguf::Tensor& tensor : file.tensors()) {
    tensors[std::string(view(tensor.name))] = {
        tensor.type, {tensor.shape, tensor.shape + tensor.rank}, {tensor.data.begin(), tensor.data.end()}};
  }
}

EditedFile& EditedFile::set_count(const std::string& key, uint32_t value) {
  keys[key] = [value](Writer& writer, Text name) { writer.put_count(name, value); };
  return *this;
}

EditedFile& EditedFile::set_real(const std::string& key, float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  keys[key] = [bits](Writer& writer, Text name) { writer.put_number(name, gguf::ValueType::kF32, bits); };
  return *this;
}

EditedFile& EditedFile::set_text(const std::string& key, const std::string& value) {
  keys[key] = [value](Writer& writer, Text name) { writer.put_text(name, value); };
  return *this;
}

EditedFile& EditedFile::set_array(const std::string& key, gguf::ValueType type, const std::vector<uint64_t>& bits) {
  keys[key] = [type, bits](Writer& writer, Text name) {
    writer.begin_array(name, type, static_cast<uint32_t>(bits.size()));
    for (const uint64_t element : bits) writer.put_element(element);
  };
  return *this;
}

EditedFile& EditedFile::set_floats(const std::string& tensor, const std::vector<float>& values,
                                   std::vector<uint64_t> shape) {
  if (shape.empty()) shape.push_back(values.size());
  tensors[tensor] = {TensorType::kF32, shape, FileBytes(4 * values.size())};
  for (size_t i = 0; i < values.size(); ++i) set_float(tensor, i, values[i]);
  return *this;
}

EditedFile& EditedFile::set_float(const std::string& tensor, size_t index, float value) {
  store_le(&tensors.at(tensor).data.at(4 * index), std::bit_cast<uint32_t>(value));
  return *this;
}

EditedFile& EditedFile::erase(const std::string& name) {
  if (keys.erase(name) + tensors.erase(name) == 0) throw std::out_of_range(name);
  return *this;
}

FileBytes EditedFile::bytes() const {
  const auto describe = [this](Writer& writer) {
    for (const auto& [key, put_value] : keys) put_value(writer, key);
    for (const auto& [name, tensor] : tensors) writer.put_tensor(Text{name}, tensor.type, tensor.shape);
  };
  Writer measured;
  describe(measured);
  FileBytes file(static_cast<size_t>(measured.size()));
  Writer writer(measured, file);
  describe(writer);
  for (const auto& [name, tensor] : tensors) {
    writer.put_data(tensor.data);
    writer.end_tensor();
  }
  check(writer.finish());
  return file;
}

}  // namespace nf
