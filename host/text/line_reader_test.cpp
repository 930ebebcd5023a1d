// host/text/line_reader_test.cpp: the ends of lines, and lines that are long.
#include "host/text/line_reader.h"

#include <doctest/doctest.h>

#include "testing/files.h"

namespace nf {
namespace {

using Lines = std::vector<std::string>;

Lines lines_of(const std::string& text, size_t limit = 1 << 20) {
  const ScratchFolder folder;
  LineReader reader(folder.write("lines", text), limit);
  Lines lines;
  for (std::string line; reader.ready() && reader.next(line);) lines.push_back(line);
  CHECK(reader.number() == lines.size());
  return lines;
}

TEST_CASE("a line ends at LF, CRLF, CR or the end of the file") {
  CHECK(lines_of("").empty());
  CHECK(lines_of("a\r\n") == Lines{"a"});
  CHECK(lines_of("a\n\nb\r\n\r\nc\rd") == Lines{"a", "", "b", "", "c", "d"});
  const std::string to_chunk_end((1 << 16) - 1, 'x');
  CHECK((lines_of(to_chunk_end + "\r\nb") == Lines{to_chunk_end, "b"}));
}

TEST_CASE("a line over the limit is cut to one byte more, and the next is whole") {
  CHECK(lines_of("abc\n" + std::string(200000, 'x') + "\nde", 3) == Lines{"abc", "xxxx", "de"});
}

}  // namespace
}  // namespace nf
