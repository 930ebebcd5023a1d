// host/os/memory.h: large blocks of memory, which cost only the pages that are used.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

#include "host/os/error.h"

namespace nf {

struct FreeMemory {
  size_t size = 0;
  void operator()(uint8_t* start) const;
};
using Memory = std::unique_ptr<uint8_t[], FreeMemory>;

class OutOfMemory : public Error {
 public:
  using Error::Error;
};

// Not cleared. A block may be larger than the machine's memory, as long as the part that is used is not. Throws
// OutOfMemory.
Memory allocate(uint64_t bytes);

// Windows counts a whole block as used, unless this has been called. It installs an exception handler there, so it is
// for a program, not a library.
void commit_memory_on_first_use();

}  // namespace nf
