// host/os/file_lock.h: lets one process at a time read a file, change it and write it back.
#pragma once

#include <cstdint>
#include <string>

namespace nf {

// Waits for any other UpdateLock on the file, which must exist, by whatever name. The holder may replace the file once,
// as its last act. Readers are not held up, and nothing is left behind, even by a process that is killed.
class UpdateLock {
 public:
  explicit UpdateLock(const std::string& path);
  UpdateLock(const UpdateLock&) = delete;
  UpdateLock& operator=(const UpdateLock&) = delete;
  ~UpdateLock();

 private:
  intptr_t handle_;
};

}  // namespace nf
