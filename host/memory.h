// host/memory.h: large blocks of memory, which cost only the pages that are used.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

namespace nf {

struct FreeMemory {
  size_t size = 0;
  void operator()(uint8_t* start) const;
};
using Memory = std::unique_ptr<uint8_t[], FreeMemory>;

// Not cleared. A failure is an Error.
Memory allocate(uint64_t bytes);

}  // namespace nf
