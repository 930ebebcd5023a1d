// host/os/file_lock.h: exclusive file locks between processes.
#pragma once

#include <cstdint>
#include <string>

namespace nf {

// Locks a dedicated lock file, which it creates, and waits for any other holder. A process that dies releases it.
class FileLock {
 public:
  explicit FileLock(const std::string& path);
  FileLock(const FileLock&) = delete;
  FileLock& operator=(const FileLock&) = delete;
  ~FileLock();

 private:
  int descriptor_ = -1;
};

// Locks an existing file for a read-modify-write, and waits for any other UpdateLock on it, by any name. The holder may
// replace the file once, as its last act. Readers are not blocked, and even a killed process leaves nothing behind.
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
