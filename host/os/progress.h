// host/os/progress.h: a line on standard error that shows how far a long job is.
#pragma once

#include <chrono>
#include <cstdint>
#include <string>
#include <string_view>

namespace nf {

bool standard_error_is_terminal();

// Redraws "<label>: 42%, 1:07 left" in place, and erases it when destroyed.
class ProgressLine {
 public:
  explicit ProgressLine(std::string_view label, bool shown = standard_error_is_terminal());
  ProgressLine(const ProgressLine&) = delete;
  ProgressLine& operator=(const ProgressLine&) = delete;
  ~ProgressLine();

  // With a total of 0, `done` counts bytes and is shown in megabytes.
  void update(uint64_t done, uint64_t total);

 private:
  std::string label_;
  std::string drawn_;
  bool shown_;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

}  // namespace nf
