// host/os/progress.cpp: draws with carriage returns alone, which every terminal knows.
#include "host/os/progress.h"

#include <unistd.h>

#include <cstdio>

#include "fixedpoint/wide.h"
#include "host/os/error.h"
#include "host/os/streams.h"

namespace nf {

bool standard_error_is_terminal() { return isatty(STDERR_FILENO) != 0; }

ProgressLine::ProgressLine(std::string_view label, bool shown) : label_(printable(label)), shown_(shown) {}

ProgressLine::~ProgressLine() {
  if (!drawn_.empty()) std::fprintf(stderr, "\r%*s\r", static_cast<int>(drawn_.size()), "");
}

void ProgressLine::update(uint64_t done, uint64_t total) {
  if (!shown_) return;
  std::string line =
      label_ + ": " + (total == 0 ? std::to_string(done / 1000000) + " MB" : std::to_string(done * 100 / total) + "%");
  const auto elapsed =
      static_cast<uint64_t>((std::chrono::steady_clock::now() - start_) / std::chrono::milliseconds(1));
  if (elapsed >= 1000 && done != 0 && done < total) {
    const uint64_t left = divide(multiply_unsigned(elapsed, total - done), done).low / 1000 + 1;
    line += ", " + std::to_string(left / 60) + (left % 60 < 10 ? ":0" : ":") + std::to_string(left % 60) + " left";
  }
  line.resize(max(line.size(), drawn_.size()), ' ');
  if (line != drawn_) write_text(stderr, "\r" + line);
  drawn_ = line;
}

}  // namespace nf
