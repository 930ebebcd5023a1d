// gguf/writer.cpp: lays out the container.
#include "gguf/writer.h"

namespace nf::gguf {

Writer::Writer(const Writer& measured, Sink sink) : alignment_(measured.alignment_), sink_(sink) { begin(measured); }

Writer::Writer(const Writer& measured, Span<uint8_t> buffer) : alignment_(measured.alignment_), buffer_(buffer) {
  begin(measured);
}

void Writer::begin(const Writer& measured) {
  measured_size_ = measured.size();
  header_bytes_ = 0;
  put_characters("GGUF");
  put_bits(3, 4);
  put_bits(measured.tensors_, 8);
  put_bits(measured.entries_, 8);
}

void Writer::put_number(const Name& key, ValueType type, uint64_t bits) {
  begin_entry(key, type);
  put_element(bits);
}

void Writer::put_text(const Name& key, Text value) {
  begin_entry(key, ValueType::kString);
  put_element(value);
}

void Writer::put_entry(const Entry& entry) {
  if (entry.is_array) {
    begin_array(entry.key, entry.type, entry.count);
  } else {
    begin_entry(entry.key, entry.type);
  }
  put_bytes(entry.values);
}

void Writer::begin_array(const Name& key, ValueType type, uint32_t count) {
  begin_entry(key, ValueType::kArray);
  element_type_ = type;
  put_bits(static_cast<uint32_t>(type), 4);
  put_bits(count, 8);
}

void Writer::put_element(uint64_t bits) { put_bits(bits, size_of(element_type_)); }

void Writer::put_element(Text text) { put_name(text); }

void Writer::put_tensor(const Name& name, TensorType type, Span<const uint64_t> shape) {
  ++tensors_;
  put_name(name);
  put_bits(shape.size(), 4);
  uint64_t values = 1;
  for (const uint64_t length : shape) {
    put_bits(length, 8);
    values *= length;
  }
  put_bits(static_cast<uint32_t>(type), 4);
  put_bits(data_bytes_, 8);
  const TypeInfo info = type_info(type);
  if (info.runs()) data_bytes_ += round_up<uint64_t>(info.bytes(values), alignment_);
}

void Writer::put_data(Bytes bytes) {
  if (!in_data_) pad();
  put_bytes(bytes);
}

void Writer::end_tensor() { pad(); }

uint64_t Writer::size() const {
  return tensors_ == 0 ? header_bytes_ : round_up<uint64_t>(header_bytes_, alignment_) + data_bytes_;
}

Status Writer::finish() const {
  if (sink_.write == nullptr && measured_size_ > buffer_.size()) {
    return {.code = Code::kArenaTooSmall,
            .what = "the file needs {a} bytes and its buffer has {b}",
            .a = measured_size_,
            .b = buffer_.size()};
  }
  if (written_ == measured_size_ && size() == measured_size_) return {};
  return {.code = Code::kBadArgument, .what = "wrote {a} bytes of a file of {b}", .a = written_, .b = measured_size_};
}

void Writer::begin_entry(const Name& key, ValueType type) {
  ++entries_;
  element_type_ = type;
  put_name(key);
  put_bits(static_cast<uint32_t>(type), 4);
}

void Writer::put_name(const Name& name) {
  char joint[12];  // "", "." or ".<layer>.", filled from its end
  size_t at = sizeof(joint);
  if (name.layer >= 0) {
    joint[--at] = '.';
    auto rest = static_cast<uint32_t>(name.layer);
    do {
      joint[--at] = static_cast<char>('0' + rest % 10);
    } while ((rest /= 10) != 0);
  }
  if (!name.first.empty()) joint[--at] = '.';
  const Text middle{joint + at, sizeof(joint) - at};
  put_bits(name.first.size() + middle.size() + name.last.size(), 8);
  put_characters(name.first);
  put_characters(middle);
  put_characters(name.last);
}

void Writer::put_bits(uint64_t bits, size_t size) {
  uint8_t bytes[8];
  store_le(bytes, bits);
  put_bytes({bytes, size});
}

void Writer::put_characters(Text text) { put_bytes({reinterpret_cast<const uint8_t*>(text.data()), text.size()}); }

void Writer::put_bytes(Bytes bytes) {
  if (bytes.empty()) return;
  if (sink_.write != nullptr) {
    sink_.write(sink_.user, bytes);
  } else if (written_ + bytes.size() <= buffer_.size()) {
    copy(bytes.data(), bytes.size(), buffer_.data() + written_);
  }
  written_ += bytes.size();
  if (!in_data_) header_bytes_ += bytes.size();
}

void Writer::pad() {
  in_data_ = true;
  for (uint64_t left = round_up<uint64_t>(written_, alignment_) - written_; left != 0; left -= min<uint64_t>(left, 8)) {
    put_bits(0, static_cast<size_t>(min<uint64_t>(left, 8)));
  }
}

}  // namespace nf::gguf
