// host/os/memory.cpp: small blocks come from the heap, and large ones are reserved address space.
#include "host/os/memory.h"

#include <new>

#include "fixedpoint/basics.h"

#ifdef _WIN32
#define NOMINMAX 1
#include <windows.h>

#include <cstdio>
#include <mutex>
#include <set>
#else
#include <sys/mman.h>
#endif

namespace nf {
namespace {

constexpr size_t kLargeBlock = size_t{256} << 20;

#ifdef _WIN32

bool commits_on_use = false;
std::mutex blocks_mutex;
std::set<void*> blocks;

void* reserve(size_t size) {
  void* const start = VirtualAlloc(nullptr, size, MEM_RESERVE | (commits_on_use ? 0 : MEM_COMMIT), PAGE_READWRITE);
  const std::lock_guard lock(blocks_mutex);
  if (start != nullptr) blocks.insert(start);
  return start;
}

void release(void* start, size_t /*size*/) {
  const std::lock_guard lock(blocks_mutex);
  blocks.erase(start);
  VirtualFree(start, 0, MEM_RELEASE);
}

LONG WINAPI commit_touched_pages(EXCEPTION_POINTERS* exception) {
  constexpr size_t kStep = size_t{1} << 16;
  const EXCEPTION_RECORD& fault = *exception->ExceptionRecord;
  MEMORY_BASIC_INFORMATION region;
  if (fault.ExceptionCode != EXCEPTION_ACCESS_VIOLATION ||
      VirtualQuery(reinterpret_cast<void*>(fault.ExceptionInformation[1]), &region, sizeof region) == 0) {
    return EXCEPTION_CONTINUE_SEARCH;
  }
  const std::lock_guard lock(blocks_mutex);
  if (!blocks.contains(region.AllocationBase)) return EXCEPTION_CONTINUE_SEARCH;
  if (VirtualAlloc(region.BaseAddress, min<size_t>(region.RegionSize, kStep), MEM_COMMIT, PAGE_READWRITE) == nullptr) {
    std::fputs("nofloat: out of memory\n", stderr);
    TerminateProcess(GetCurrentProcess(), 2);
  }
  return EXCEPTION_CONTINUE_EXECUTION;
}

#else

void* reserve(size_t size) {
  void* const start = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (start == MAP_FAILED) return nullptr;
#ifdef MADV_NOHUGEPAGE
  // Each head of a KV cache has its own arrays, so with huge pages the first token could take gigabytes.
  if (size >= 4 * kLargeBlock) madvise(start, size, MADV_NOHUGEPAGE);
#endif
  return start;
}

void release(void* start, size_t size) { munmap(start, size); }

#endif

}  // namespace

void FreeMemory::operator()(uint8_t* start) const { size < kLargeBlock ? delete[] start : release(start, size); }

Memory allocate(uint64_t bytes) {
  const auto size = static_cast<size_t>(bytes);
  void* start = nullptr;
  if (bytes <= uint64_t{PTRDIFF_MAX}) start = size < kLargeBlock ? new (std::nothrow) uint8_t[size] : reserve(size);
  if (start != nullptr) return {static_cast<uint8_t*>(start), FreeMemory{size}};
  throw OutOfMemory("cannot get " + std::to_string(divide_up<uint64_t>(bytes, 1 << 20)) + " MiB of memory");
}

void commit_memory_on_first_use() {
#ifdef _WIN32
  commits_on_use = AddVectoredExceptionHandler(1, commit_touched_pages) != nullptr;
#endif
}

}  // namespace nf
