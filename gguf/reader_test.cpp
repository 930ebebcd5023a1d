// gguf/reader_test.cpp: whole, damaged and foreign files, and typed look-ups in their keys.
#include "gguf/reader.h"

#include <doctest/doctest.h>

#include "gguf/keys.h"
#include "testing/files.h"
#include "testing/gguf_writer.h"

namespace nf::gguf {
namespace {

using Shape = std::vector<uint64_t>;

File opened(std::string_view bytes) {
  File file;
  check(file.open(bytes_of(bytes)));
  return file;
}

// It ends with its last tensor's last byte, at the default alignment.
std::string sample(uint32_t alignment = 32) {
  const auto describe = [alignment](Writer& writer) {
    writer.begin_array("words", ValueType::kString, 2);
    writer.put_element("");
    writer.put_element("two");
    writer.put_count("general.alignment", alignment);
    writer.put_number("small", ValueType::kI8, 0xFE);
    writer.put_tensor("first", TensorType::kQ8_0, Shape{32, 1});
    writer.put_tensor("last", TensorType::kF32, Shape{2, 2, 2});
  };
  return written_file(describe, {std::string(34, 'a'), std::string(32, 'b')}, alignment);
}

// The sample with a number changed, `offset` bytes after the end of `landmark`.
template <class T>
std::string changed(std::string_view landmark, size_t offset, T value) {
  std::string bytes = sample();
  store_le(reinterpret_cast<uint8_t*>(&bytes[bytes.find(landmark) + landmark.size() + offset]), value);
  return bytes;
}

TEST_CASE("Q2_0 in its early blocks of 128 weights is refused by name, though the file has room for the usual ones") {
  const auto describe = [](Writer& writer) {
    writer.put_tensor("first", TensorType::kQ2_0, Shape{128, 32});
    writer.put_tensor("last", TensorType::kF32, Shape{64});
  };
  std::string bytes = written_file(describe, {std::string(size_t{36} * 32, 'a'), std::string(256, 'b')});
  CHECK(opened(bytes).tensor_count() == 2);
  auto* offset_of_last = reinterpret_cast<uint8_t*>(&bytes[bytes.find("last") + 4 + 4 + 8 + 4]);
  REQUIRE(load_le<uint64_t>(offset_of_last) == 36 * 32);
  store_le(offset_of_last, uint64_t{34} * 32);
  CHECK_ERROR("tensor first is in an early form of Q2_0", opened(bytes));
}

TEST_CASE("a file reads the same at any alignment and any address") {
  for (const uint32_t alignment : {1U, 8U, 24U, 32U, 4096U}) {
    for (size_t address = 0; address < 8; ++address) {
      const std::string memory = std::string(address, ' ') + sample(alignment);
      const File file = opened(std::string_view(memory).substr(address));
      std::string seen;
      for (const Entry& entry : file.entries()) {
        seen +=
            std::string(view(entry.key)) + "=" + std::to_string(entry.is_array ? entry.count : entry.integer()) + " ";
      }
      for (const Tensor& tensor : file.tensors()) seen.append(view(tensor.name)).append(view(tensor.data));
      REQUIRE(seen == "words=2 general.alignment=" + std::to_string(alignment) + " small=-2 first" +
                          std::string(34, 'a') + "last" + std::string(32, 'b'));
    }
  }
}

TEST_CASE("a file cut at any length is incomplete") {
  const std::string whole = sample();
  for (size_t size = 0; size < whole.size(); ++size) {
    const std::vector<uint8_t> cut(whole.data(), whole.data() + size);  // its own block, for the address sanitizer
    REQUIRE_MESSAGE(File().open(cut).code == Code::kTruncated, size);
  }
  CHECK_ERROR("tensor last is cut off", opened(whole.substr(0, whole.size() - 1)));
}

TEST_CASE("with any byte changed, a file is refused or its tensors lie inside it") {
  const std::string whole = sample();
  for (size_t at = 0; at < whole.size(); ++at) {
    for (const int value : {0x00, 0x01, 0x09, 0x80, 0xFF}) {
      std::vector<uint8_t> bytes(whole.begin(), whole.end());
      bytes[at] = static_cast<uint8_t>(value);
      File file;
      if (!file.open(bytes).ok()) REQUIRE(file.tensor_count() == 0);
      for (const Tensor& tensor : file.tensors()) {
        REQUIRE(
            (tensor.data.empty() || (tensor.data.begin() > bytes.data() && tensor.data.end() <= &bytes.back() + 1)));
      }
    }
  }
}

TEST_CASE("the wrong kind of file is named") {
  CHECK_ERROR("Git LFS pointer", opened("version https://git-lfs.github.com/spec/v1\noid sha256:00\n"));
  CHECK_ERROR("HTML page", opened("\xEF\xBB\xBF\r\n<!DOCTYPE html>"));
  CHECK_ERROR("safetensors", opened(std::string("\2\0\0\0\0\0\0\0{}", 10)));
  CHECK_ERROR("not a GGUF file", opened("PK\3\4"));
  CHECK_ERROR("big-endian", opened(changed("GGUF", 0, uint32_t{3} << 24)));
  CHECK_ERROR("version 1 is not", opened(changed("GGUF", 0, uint32_t{1})));
  CHECK_ERROR("version 4 is not", opened(changed("GGUF", 0, uint32_t{4})));
  CHECK(opened(changed("GGUF", 0, uint32_t{2})).version() == 2);
}

TEST_CASE("impossible counts, shapes and offsets are refused") {
  CHECK_ERROR("the header claims", opened(changed("GGUF", 4, UINT64_MAX)));
  CHECK_ERROR("nested arrays", opened(changed("words", 4, uint32_t{9})));
  CHECK_ERROR("unknown type", opened(changed("small", 0, uint32_t{13})));
  CHECK_ERROR("alignment is 0", opened(changed("alignment", 4, uint32_t{0})));
  CHECK_ERROR("over 4 dimensions", opened(changed("first", 0, uint32_t{5})));
  CHECK_ERROR("first is too large", opened(changed("first", 12, uint64_t{1} << 59)));
  CHECK_ERROR("not whole blocks of Q8_0", opened(changed("first", 4, uint64_t{31})));
  CHECK_ERROR("first is not aligned", opened(changed("first", 24, uint64_t{1})));
  CHECK_ERROR("first is cut off", opened(changed("first", 24, uint64_t{0} - 32)));
}

TEST_CASE("the parts of a split model must all be there, in order") {
  const std::string bytes[] = {written_part(0, 2, 2), written_part(1, 2, 2), written_part(0, 2, 3), sample()};
  const auto check_these = [&](std::initializer_list<int> which) {
    std::vector<File> parts;
    for (const int index : which) parts.push_back(opened(bytes[index]));
    check(check_parts(parts));
  };
  CHECK_NOTHROW(check_these({0, 1}));
  CHECK_NOTHROW(check_these({3}));
  CHECK_ERROR("in 2 parts, and was opened with 1", check_these({0}));
  CHECK_ERROR("found part 2 of a split model where part 1 belongs", check_these({1, 0}));
  CHECK_ERROR("2 tensors instead of 3", check_these({2, 1}));
}

TEST_CASE("keys are found by prefix and type, and the first fault is kept") {
  const std::string bytes = written_file([](Writer& writer) {
    writer.put_count("ax.wide", 1);
    writer.put_number("a.wide", ValueType::kU64, 7);
    writer.put_number("a.huge", ValueType::kU64, uint64_t{1} << 32);
    writer.put_number("a.negative", ValueType::kI32, UINT32_MAX);
    writer.put_number("a.double", ValueType::kF64, kFloat64.encode({3, -1}));
    writer.put_number("a.nan", ValueType::kF32, 0x7FC00000);
    writer.put_text("a.text", "hello");
    writer.put_flag("a.flag", true);
    writer.put_count("a.twice", 1);
    writer.put_count("a.twice", 1);
    for (const uint32_t second : {5U, 6U}) {
      writer.begin_array(second == 5 ? "a.even" : "a.uneven", ValueType::kI32, 2);
      writer.put_element(5);
      writer.put_element(second);
    }
  });
  const File file = opened(bytes);
  Keys keys(file, "a");
  CHECK(keys.count("wide") == 7);
  CHECK(keys.count("even") == 5);
  CHECK(keys.count("absent", 9) == 9);
  CHECK(keys.real("double").to_fixed(1) == 3);
  CHECK(keys.text("text") == "hello");
  CHECK(keys.flag("flag", false));
  CHECK(keys.status().ok());

  const auto look_up = [&file](void (*read)(Keys&)) {
    Keys fresh(file, "a");
    read(fresh);
    fresh.count("later");
    check(fresh.status());
  };
  CHECK_ERROR("a.absent is missing", look_up([](Keys& k) { k.real("absent"); }));
  CHECK_ERROR("a.twice appears twice", look_up([](Keys& k) { k.count("twice"); }));
  CHECK_ERROR("a.uneven varies by layer", look_up([](Keys& k) { k.count("uneven"); }));
  CHECK_ERROR("a.huge should be a whole number", look_up([](Keys& k) { k.count("huge"); }));
  CHECK_ERROR("a.negative should be a whole number", look_up([](Keys& k) { k.count("negative", 1); }));
  CHECK_ERROR("a.nan should be a finite", look_up([](Keys& k) { k.real("nan"); }));
  CHECK_ERROR("a.flag should be a string", look_up([](Keys& k) { k.text("flag"); }));
  CHECK_ERROR("a.text should be a bool", look_up([](Keys& k) { k.flag("text", false); }));
}

}  // namespace
}  // namespace nf::gguf
