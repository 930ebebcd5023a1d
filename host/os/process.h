// host/os/process.h: runs another program, with no shell, and waits for other processes of this one.
#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

namespace nf {

// Finds `command[0]` in the PATH's absolute folders, so never by way of the current one. Gives it `input` (at most 8
// KiB) and hands on its output as it comes. Its errors are discarded. Returns its exit status, or -1 if a signal ended
// it. No argument may hold a space or a quote.
int run_program(const std::vector<std::string>& command, std::string_view input,
                const std::function<void(std::string_view)>& take_output);

// Waits until no other process holds the lock of this file, which it creates. The system frees it if the process dies.
class FileLock {
 public:
  explicit FileLock(const std::string& path);
  FileLock(const FileLock&) = delete;
  FileLock& operator=(const FileLock&) = delete;
  ~FileLock();

 private:
  int descriptor_ = -1;
};

}  // namespace nf
