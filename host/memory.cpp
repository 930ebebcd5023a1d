// host/memory.cpp: takes blocks from the heap.
#include "host/memory.h"

#include <new>

#include "fixedpoint/basics.h"
#include "host/error.h"

namespace nf {

void FreeMemory::operator()(uint8_t* start) const { delete[] start; }

Memory allocate(uint64_t bytes) {
  const auto size = static_cast<size_t>(bytes);
  Memory memory(bytes <= uint64_t{PTRDIFF_MAX} ? new (std::nothrow) uint8_t[size] : nullptr, {size});
  if (!memory) throw Error("cannot get " + std::to_string(divide_up<uint64_t>(bytes, 1 << 20)) + " MiB of memory");
  return memory;
}

}  // namespace nf
