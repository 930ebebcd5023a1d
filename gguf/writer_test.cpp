// gguf/writer_test.cpp: what the writer puts is the format's own layout.
#include "gguf/writer.h"

#include <doctest/doctest.h>

#include <string>
#include <vector>

namespace nf::gguf {
namespace {

using namespace std::string_literals;

void fill_header(Writer& writer) {
  writer.put_count({"a", "n"}, 7);
  writer.begin_array("s", ValueType::kString, 1);
  writer.put_element("xy");
  const uint64_t shape[] = {3};
  writer.put_tensor({10, "w"}, TensorType::kF16, shape);
}

Status write(Writer&& writer, size_t data_bytes = 6) {
  fill_header(writer);
  const uint8_t data[] = {1, 2, 3, 4, 5, 6};
  if (data_bytes != 0) writer.put_data({data, data_bytes});
  writer.end_tensor();
  return writer.finish();
}

TEST_CASE("the writer gives the specified bytes, to a buffer and to a sink") {
  std::string expected =
      "GGUF\3\0\0\0\1\0\0\0\0\0\0\0\2\0\0\0\0\0\0\0"
      "\3\0\0\0\0\0\0\0a.n\4\0\0\0\7\0\0\0"
      "\1\0\0\0\0\0\0\0s\x09\0\0\0\x08\0\0\0\1\0\0\0\0\0\0\0\2\0\0\0\0\0\0\0xy"
      "\x08\0\0\0\0\0\0\0blk.10.w\1\0\0\0\3\0\0\0\0\0\0\0\1\0\0\0\0\0\0\0\0\0\0\0"s;
  expected.resize(128);
  expected += "\1\2\3\4\5\6";
  expected.resize(160);

  Writer measured;
  fill_header(measured);
  REQUIRE(measured.size() == expected.size());
  std::vector<uint8_t> buffer(expected.size(), 0xFF);
  CHECK(write(Writer(measured, buffer)).ok());
  CHECK(std::string(buffer.begin(), buffer.end()) == expected);

  std::string streamed;
  const auto append = [](void* user, Bytes bytes) {
    static_cast<std::string*>(user)->append(bytes.begin(), bytes.end());
  };
  CHECK(write(Writer(measured, Sink{append, &streamed})).ok());
  CHECK(streamed == expected);
}

TEST_CASE("the writer reports a small buffer and missing data") {
  Writer measured;
  fill_header(measured);
  std::vector<uint8_t> buffer(static_cast<size_t>(measured.size()), 0xFF);
  CHECK(write(Writer(measured, Span(buffer.data(), buffer.size() - 1))).code == Code::kArenaTooSmall);
  CHECK(buffer.back() == 0xFF);
  CHECK(write(Writer(measured, buffer), 0).code == Code::kBadArgument);
}

}  // namespace
}  // namespace nf::gguf
