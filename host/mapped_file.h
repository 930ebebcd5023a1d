// host/mapped_file.h: a file as read-only memory, which the system loads on demand and shares between processes.
#pragma once

#include <memory>
#include <string>

#include "host/error.h"

namespace nf {

// Copies share one mapping, whose address never changes.
class MappedFile {
 public:
  MappedFile() = default;
  explicit MappedFile(const std::string& path);

  Bytes bytes() const { return {start_.get(), size_}; }
  // Gives back the memory of a part of `bytes`. It stays readable, and is loaded again if it is used.
  void release(Bytes part) const;

 private:
  std::shared_ptr<const uint8_t> start_;
  size_t size_ = 0;
};

}  // namespace nf
