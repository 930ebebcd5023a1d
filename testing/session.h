// testing/session.h: a seeded model as a file on disk, and small edits to such a file.
#pragma once

#include <doctest/doctest.h>

#include "host/session.h"
#include "testing/files.h"
#include "testing/model.h"

namespace nf {

// The file with the first bytes of a key's string overwritten.
inline FileBytes with_text(FileBytes file, std::string_view key, std::string_view start) {
  const size_t at = view(Bytes(file)).find(key);
  REQUIRE(at != std::string_view::npos);
  std::copy(start.begin(), start.end(), &file[at + key.size() + sizeof(gguf::ValueType) + sizeof(uint64_t)]);
  return file;
}

// The file with two more entries, whose 96 bytes keep the tensors aligned.
inline FileBytes with_eos(FileBytes file, Token eos) {
  constexpr size_t kEntryCountAt = 16;
  constexpr size_t kEntriesAt = 24;
  for (const std::string_view key : {"tokenizer.ggml.eos_token_id", "general.padding_to_align_tensor_bytes"}) {
    FileBytes entry(key.size() + 16);
    store_le<uint64_t>(entry.data(), key.size());
    std::copy(key.begin(), key.end(), &entry[8]);
    store_le(&entry[8 + key.size()], static_cast<uint32_t>(gguf::ValueType::kU32));
    store_le(&entry[12 + key.size()], eos);
    file.insert(file.begin() + kEntriesAt, entry.begin(), entry.end());
    ++file[kEntryCountAt];
  }
  return file;
}

inline FileBytes with_unknown_tokenizer(const FileBytes& file) { return with_text(file, "tokenizer.ggml.model", "xx"); }

// A file that lasts as long as this object.
class ModelOnDisk {
 public:
  explicit ModelOnDisk(const FileBytes& file) : path_(folder_.write("model.gguf", view(Bytes(file)))) {}
  explicit ModelOnDisk(const Recipe& recipe = {}) : ModelOnDisk(seeded_file(recipe)) {}

  const std::string& path() const { return path_; }

 private:
  ScratchFolder folder_;
  std::string path_;
};

inline nf_context_options context_options(int32_t mode, uint32_t capacity = 128, uint32_t batch = 0) {
  return {.mode = mode, .capacity = capacity, .batch = batch, .kernel = nullptr, .platform = {}};
}

}  // namespace nf
