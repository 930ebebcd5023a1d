// host/progress.cpp: draws with carriage returns alone, which every terminal knows.
#include "host/progress.h"

#include <unistd.h>

#include <cstdio>

#include "host/error.h"

namespace nf {

bool standard_error_is_terminal() { return isatty(STDERR_FILENO) != 0; }

ProgressLine::ProgressLine(std::string_view label, bool shown) : label_(printable(label)), shown_(shown) {}

ProgressLine::~ProgressLine() {
  if (!drawn_.empty()) std::fprintf(stderr, "\r%*s\r", static_cast<int>(drawn_.size()), "");
}

void ProgressLine::update(uint64_t done, uint64_t total) {
  if (!shown_) return;
  const std::string line =
      label_ + ": " + (total == 0 ? std::to_string(done / 1000000) + " MB" : std::to_string(done * 100 / total) + "%");
  if (line != drawn_) std::fprintf(stderr, "\r%s", line.c_str());
  drawn_ = line;
}

}  // namespace nf
