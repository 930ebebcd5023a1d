// testing/gguf_writer.h: makes small GGUF files in memory.
#pragma once

#include <string>
#include <vector>

#include "gguf/writer.h"

namespace nf::gguf {

// `describe` puts the entries and lists the tensors, whose bytes are `data`.
template <class Describe>
std::string written_file(Describe describe, const std::vector<std::string>& data = {},
                         uint32_t alignment = Writer::kAlignment) {
  Writer measured(alignment);
  describe(measured);
  std::string file;
  const auto append = [](void* to, Bytes bytes) { static_cast<std::string*>(to)->append(bytes.begin(), bytes.end()); };
  Writer writer(measured, Sink{append, &file});
  describe(writer);
  for (const std::string& tensor : data) {
    writer.put_data({reinterpret_cast<const uint8_t*>(tensor.data()), tensor.size()});
    writer.end_tensor();
  }
  return file;
}

// Part `number` (from 0) of a split model, with one tensor of four F32 zeros, named "t<number>".
inline std::string written_part(uint16_t number, uint16_t count, uint32_t tensors_in_all) {
  const auto describe = [&](Writer& writer) {
    writer.put_number("split.no", ValueType::kU16, number);
    writer.put_number("split.count", ValueType::kU16, count);
    writer.put_number("split.tensors.count", ValueType::kI32, tensors_in_all);
    writer.put_tensor(Text('t' + std::to_string(number)), TensorType::kF32, std::vector<uint64_t>{4});
  };
  return written_file(describe, {std::string(16, '\0')});
}

}  // namespace nf::gguf
