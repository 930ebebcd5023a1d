// host/mapped_file.cpp: mapping on POSIX and on Windows.
#include "host/mapped_file.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <filesystem>

#include "host/files.h"

#ifdef _WIN32
#define NOMINMAX 1
#include <io.h>
#include <windows.h>
#else
#include <sys/mman.h>
#endif

namespace nf {
namespace {

#ifdef _WIN32

void* map(int descriptor, size_t size) {
  const auto file = reinterpret_cast<HANDLE>(_get_osfhandle(descriptor));
  const HANDLE mapping = CreateFileMappingA(file, nullptr, PAGE_READONLY, 0, 0, nullptr);
  errno = ENOMEM;
  if (mapping == nullptr) return nullptr;
  void* start = MapViewOfFile(mapping, FILE_MAP_READ, 0, 0, size);
  CloseHandle(mapping);
  return start;
}
void unmap(void* start, size_t /*size*/) { UnmapViewOfFile(start); }
// Unlocking pages that are not locked takes them out of the working set.
void drop_pages(void* start, size_t size) { VirtualUnlock(start, size); }

#else

void* map(int descriptor, size_t size) {
  void* start = mmap(nullptr, size, PROT_READ, MAP_SHARED, descriptor, 0);
  return start == MAP_FAILED ? nullptr : start;
}
void unmap(void* start, size_t size) { munmap(start, size); }
void drop_pages(void* start, size_t size) { madvise(start, size, MADV_DONTNEED); }

#endif

}  // namespace

MappedFile::MappedFile(const std::string& path) {
  std::error_code error;
  if (std::filesystem::is_other(path, error)) {
    throw Error(printable(path) + " is a pipe or a device: save it as a file first");
  }
  const uintmax_t size = std::filesystem::file_size(path, error);
  if (error) throw Error("cannot read " + printable(path) + ": " + error.message());
  if (size > SIZE_MAX / 2) throw Error(printable(path) + " is too large for a 32-bit program");
  size_ = static_cast<size_t>(size);
  if (size_ == 0) return;

  const int descriptor = open(path.c_str(), O_RDONLY);
  if (descriptor < 0) fail_on_file("read", path);
  void* start = map(descriptor, size_);
  close(descriptor);
  if (start == nullptr) fail_on_file("map", path);
  start_.reset(static_cast<uint8_t*>(start), [size = size_](uint8_t* mapped) { unmap(mapped, size); });
}

void MappedFile::release(Bytes part) const {
  constexpr size_t kLargestPage = size_t{1} << 16;
  if (part.empty() || size_ == 0) return;
  const size_t before = reinterpret_cast<uintptr_t>(part.data()) % kLargestPage;
  const auto extra = std::min(before, static_cast<size_t>(part.data() - start_.get()));
  drop_pages(const_cast<uint8_t*>(part.data()) - extra, part.size() + extra);
}

}  // namespace nf
