// host/text/line_reader.h: reads a file or a pipe a line at a time, and can tell whether one is waiting.
#pragma once

#include <cstdint>
#include <string>

namespace nf {

// A line ends at LF, CRLF or CR. A failure to read is an Error.
class LineReader {
 public:
  // "-" is standard input. A longer line than `limit` bytes is cut, to one byte more than that.
  LineReader(const std::string& path, size_t limit);
  LineReader(const LineReader&) = delete;
  LineReader& operator=(const LineReader&) = delete;
  ~LineReader();

  // Whether `next` would return without waiting for the writer of a pipe. On Windows it waits, and is then true.
  bool ready();
  // False at the end.
  bool next(std::string& line);
  // Of the last line, from 1.
  uint64_t number() const { return number_; }

 private:
  bool gather(bool waits);

  std::string path_;
  size_t limit_;
  int descriptor_;
  std::string chunk_;
  size_t taken_ = 0;  // of the chunk
  std::string line_;
  uint64_t number_ = 0;
  bool whole_ = false;  // the line's end has been seen
  bool after_return_ = false;
  bool ended_ = false;
};

}  // namespace nf
