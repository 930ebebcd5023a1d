// gguf/writer.h: writes a GGUF container (version 3) from front to back, into a buffer or through a callback.
#pragma once

#include "gguf/reader.h"

namespace nf::gguf {

// The name of a key or a tensor, in pieces, so that a caller needs no buffer to join them.
struct Name {
  Name(Text whole) : last(whole) {}
  Name(const char* whole) : last(whole) {}
  Name(Text prefix, Text key) : first(prefix), last(key) {}                                   // "<prefix>.<key>"
  Name(uint32_t in_layer, Text name) : first("blk"), layer(int64_t{in_layer}), last(name) {}  // "blk.<layer>.<name>"

  Text first{};
  int64_t layer = -1;
  Text last{};
};

// Takes the file's bytes in order.
struct Sink {
  void (*write)(void* user, Bytes bytes) = nullptr;
  void* user = nullptr;
};

// The file starts with its counts, so one function puts the entries and then the tensors, and runs twice:
//
//   Writer measured;
//   describe(measured);  // now measured.size() is the size of the whole file
//   Writer writer(measured, buffer);
//   describe(writer);
//   for each tensor, in the same order: writer.put_data(...) any number of times, then writer.end_tensor();
//   NF_TRY(writer.finish());
class Writer {
 public:
  static constexpr uint32_t kAlignment = 32;

  // Only measures. Any other alignment must also be put as the key general.alignment.
  explicit Writer(uint32_t alignment = kAlignment) : alignment_(alignment) {}
  Writer(const Writer& measured, Sink sink);
  Writer(const Writer& measured, Span<uint8_t> buffer);

  void put_count(const Name& key, uint32_t value) { put_number(key, ValueType::kU32, value); }
  void put_real(const Name& key, Dyadic value) { put_number(key, ValueType::kF32, kFloat32.encode(value)); }
  void put_flag(const Name& key, bool value) { put_number(key, ValueType::kBool, value ? 1 : 0); }
  void put_number(const Name& key, ValueType type, uint64_t bits);
  void put_text(const Name& key, Text value);
  void put_entry(const Entry& entry);  // a copy from another file

  // Exactly `count` elements must follow.
  void begin_array(const Name& key, ValueType type, uint32_t count);
  void put_element(uint64_t bits);
  void put_element(Text text);

  // The row length comes first in `shape`, and is whole blocks of the type.
  void put_tensor(const Name& name, TensorType type, Span<const uint64_t> shape);

  void put_data(Bytes bytes);
  void end_tensor();

  uint64_t size() const;
  uint64_t written() const { return written_; }
  // An error if the buffer was too small, or if what was put is not what was measured.
  Status finish() const;

 private:
  void begin(const Writer& measured);
  void begin_entry(const Name& key, ValueType type);
  void put_name(const Name& name);
  void put_bits(uint64_t bits, size_t size);
  void put_characters(Text text);
  void put_bytes(Bytes bytes);
  void pad();

  uint32_t alignment_;
  Sink sink_;
  Span<uint8_t> buffer_;
  uint64_t written_ = 0;
  uint64_t header_bytes_ = 24;  // with the entries and the list of tensors
  uint64_t data_bytes_ = 0;     // of the tensors listed so far, padded
  uint64_t measured_size_ = 0;
  uint32_t entries_ = 0;
  uint32_t tensors_ = 0;
  ValueType element_type_{};
  bool in_data_ = false;
};

}  // namespace nf::gguf
