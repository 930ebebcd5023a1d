// gguf/reader.h: a checked view of a GGUF container (versions 2 and 3), which copies nothing.
#pragma once

#include "fixedpoint/executor.h"
#include "fixedpoint/ieee.h"
#include "fixedpoint/status.h"
#include "gguf/tensor_type.h"

namespace nf::gguf {

enum class ValueType : uint32_t { kU8, kI8, kU16, kI16, kU32, kI32, kF32, kBool, kString, kArray, kU64, kI64, kF64 };

// The size of a number or a bool; 0 for a string or an array.
size_t size_of(ValueType type);

// Reads the string that starts at `at`, inside a checked file, and moves past it.
inline Text next_string(const uint8_t*& at) {
  const Text text{reinterpret_cast<const char*>(at + 8), load_le<uint32_t>(at)};
  at += 8 + text.size();
  return text;
}

// One metadata entry. A lone value reads like an array of one.
struct Entry {
  Text key{};
  ValueType type{};  // of the value, or of each element
  bool is_array = false;
  uint32_t count = 0;  // 0 if the key is absent
  Bytes values{};      // as stored; strings are walked with next_string

  bool found() const { return !key.empty(); }
  bool is_integer() const;
  bool is_float() const { return type == ValueType::kF32 || type == ValueType::kF64; }
  uint64_t bits(size_t index = 0) const;    // of any number or bool
  int64_t integer(size_t index = 0) const;  // with its sign; a u64 above INT64_MAX comes out negative
  FloatFormat float_format() const { return type == ValueType::kF64 ? kFloat64 : kFloat32; }
};

struct Tensor {
  static constexpr uint32_t kMaxRank = 4;

  Text name{};
  TensorType type{};
  uint32_t rank = 0;
  uint64_t shape[kMaxRank]{};  // the row length comes first; past the rank they are 1
  uint64_t offset = 0;         // from the start of the file's tensor data
  Bytes data{};                // empty if the type does not run

  uint64_t values() const { return shape[0] * shape[1] * shape[2] * shape[3]; }
};

class File {
 public:
  // Walks a table of the file, which was checked by `open`.
  template <class Item>
  class Table {
   public:
    Table(const File* file, size_t at, uint32_t count) : file_(file), at_(at), left_(count + 1) { ++*this; }
    Table begin() const { return *this; }
    static int end() { return 0; }
    bool operator!=(int /*end*/) const { return left_ != 0; }
    const Item& operator*() const { return item_; }
    void operator++() {
      if (--left_ != 0) static_cast<void>(file_->read(at_, item_));
    }

   private:
    const File* file_;
    size_t at_;
    uint32_t left_;
    Item item_{};
  };

  // Checks the whole structure, and that each tensor lies inside the file. `bytes` must outlive this view.
  Status open(Bytes bytes, Poll poll = {});

  Bytes bytes() const { return bytes_; }
  uint32_t version() const { return version_; }
  uint32_t alignment() const { return alignment_; }
  uint32_t tensor_count() const { return tensor_count_; }
  Table<Entry> entries() const { return {this, kHeaderBytes, entry_count_}; }
  Table<Tensor> tensors() const { return {this, tensors_at_, tensor_count_}; }

 private:
  static constexpr size_t kHeaderBytes = 24;
  struct Extent {
    size_t begin = 0;
    size_t end = 0;
  };

  Status read(size_t& at, Entry& entry, Poll poll = {}) const;
  Status read(size_t& at, Tensor& tensor) const;
  Status open_entries(Poll poll);
  Status open_tensors(Poll poll);

  Bytes bytes_;
  uint32_t version_ = 0;
  uint32_t alignment_ = 0;
  uint32_t entry_count_ = 0;
  uint32_t tensor_count_ = 0;
  size_t tensors_at_ = 0;
  uint64_t data_at_ = 0;       // 0 until the tensor table has been walked
  Extent string_arrays_[4]{};  // the longest, so that a search for a key need not walk the vocabulary
};

// Checks that `parts` are all the parts of one model, in order. A file that is not split is its own only part.
Status check_parts(Span<const File> parts);

}  // namespace nf::gguf
