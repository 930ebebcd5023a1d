// host/os/mapped_file.h: a file as read-only memory, which the system loads on demand and shares between processes.
#pragma once

#include <array>
#include <memory>
#include <string>

#include "host/os/error.h"

namespace nf {

// Copies share one mapping, whose address never changes. Renaming, replacing or deleting the file is harmless. Writing
// into it changes the bytes: Windows forbids that, and elsewhere `watch_mapped_files` finds it out.
class MappedFile {
 public:
  // The device, file number, size and times, when it was mapped.
  using Identity = std::array<uint64_t, 5>;

  MappedFile() = default;
  explicit MappedFile(const std::string& path);

  Bytes bytes() const { return bytes_; }
  const Identity& identity() const { return identity_; }
  // Gives back the memory of a part of `bytes`. It stays readable, and is loaded again if it is used.
  void release(Bytes part) const;

 private:
  std::shared_ptr<const void> mapping_;
  Bytes bytes_;
  Identity identity_{};
};

}  // namespace nf
