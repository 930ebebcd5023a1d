// host/text/line_reader.cpp: reads chunks from a descriptor, and cuts them into lines.
#include "host/text/line_reader.h"

#include <unistd.h>

#include <algorithm>
#include <utility>

#include "host/os/files.h"
#include "host/os/streams.h"

#ifndef _WIN32
#include <poll.h>
#endif

namespace nf {
namespace {

#ifdef _WIN32
bool can_read(int /*descriptor*/, bool /*waits*/) { return true; }
#else
bool can_read(int descriptor, bool waits) {
  pollfd watched{descriptor, POLLIN, 0};
  return poll(&watched, 1, waits ? -1 : 0) != 0;
}
#endif

}  // namespace

LineReader::LineReader(const std::string& path, size_t limit)
    : path_(path), limit_(limit), descriptor_(open_input(path)) {}

LineReader::~LineReader() { close(descriptor_); }

bool LineReader::ready() { return gather(false); }

bool LineReader::next(std::string& line) {
  gather(true);
  if (!whole_ && line_.empty()) return false;
  line = std::exchange(line_, {});
  whole_ = false;
  ++number_;
  return true;
}

// Reads on to the end of a line or of the input, and returns whether it got there.
bool LineReader::gather(bool waits) {
  while (!whole_ && !ended_) {
    if (taken_ == chunk_.size()) {
      if (!can_read(descriptor_, waits)) return false;
      chunk_ = read_chunk(descriptor_, path_);
      taken_ = 0;
      ended_ = chunk_.empty();
    } else if (std::exchange(after_return_, false) && chunk_[taken_] == '\n') {
      ++taken_;
    } else {
      const char* const begin = &chunk_[taken_];
      const char* const limit = chunk_.data() + chunk_.size();
      const char* const end = std::find_if(begin, limit, [](char c) { return c == '\n' || c == '\r'; });
      const auto size = static_cast<size_t>(end - begin);
      line_.append(begin, std::min(size, limit_ + 1 - line_.size()));
      whole_ = end != limit;
      after_return_ = whole_ && *end == '\r';
      taken_ += size + (whole_ ? 1 : 0);
    }
  }
  return true;
}

}  // namespace nf
