// host/os/mapped_file.cpp: mapping on POSIX and on Windows.
#include "host/os/mapped_file.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <filesystem>

#include "host/os/descriptor.h"
#include "host/os/file_watch.h"
#include "host/os/files.h"
#include "host/os/permissions.h"

#ifdef _WIN32
#define NOMINMAX 1
#include <windows.h>
#else
#include <sys/mman.h>
#endif

namespace nf {
namespace {

size_t checked_size(uint64_t size, const std::string& path) {
  if (size > SIZE_MAX / 2) throw Error(printable(path) + " is too large for a 32-bit program");
  return static_cast<size_t>(size);
}

// Everything is asked of the open file, since by then its name may lead to another.
struct Mapping {
  Mapping() = default;
  Mapping(const Mapping&) = delete;
  Mapping& operator=(const Mapping&) = delete;
  ~Mapping();
  MappedFile::Identity map(const std::string& path);

  void* start = nullptr;
  size_t size = 0;
#ifdef _WIN32
  HANDLE file = INVALID_HANDLE_VALUE;  // while it is open, nobody can write to the file
#else
  std::shared_ptr<const void> watch;
#endif
};

#ifdef _WIN32

[[noreturn]] void fail(const std::string& action, const std::string& path) {
  const std::string reason = std::system_category().message(static_cast<int>(GetLastError()));
  throw Error("cannot " + action + " " + printable(path) + ": " + reason);
}

MappedFile::Identity Mapping::map(const std::string& path) {
  file = CreateFileW(std::filesystem::path(path).c_str(), GENERIC_READ, FILE_SHARE_READ | FILE_SHARE_DELETE, nullptr,
                     OPEN_EXISTING, FILE_ATTRIBUTE_NORMAL, nullptr);
  BY_HANDLE_FILE_INFORMATION facts;
  if (file == INVALID_HANDLE_VALUE || !GetFileInformationByHandle(file, &facts)) fail("read", path);
  const auto joined = [](DWORD high, DWORD low) { return uint64_t{high} << 32 | low; };
  size = checked_size(joined(facts.nFileSizeHigh, facts.nFileSizeLow), path);
  if (size != 0) {
    const HANDLE section = CreateFileMappingW(file, nullptr, PAGE_READONLY, 0, 0, nullptr);
    if (section == nullptr) fail("map", path);
    const std::unique_ptr<void, decltype(&CloseHandle)> closer(section, CloseHandle);
    start = MapViewOfFile(section, FILE_MAP_READ, 0, 0, size);
    if (start == nullptr) fail("map", path);
  }
  return {facts.dwVolumeSerialNumber, joined(facts.nFileIndexHigh, facts.nFileIndexLow), size,
          joined(facts.ftLastWriteTime.dwHighDateTime, facts.ftLastWriteTime.dwLowDateTime), 0};
}

Mapping::~Mapping() {
  if (start != nullptr) UnmapViewOfFile(start);
  if (file != INVALID_HANDLE_VALUE) CloseHandle(file);
}

// Unlocking pages that are not locked takes them out of the working set.
void drop_pages(void* start, size_t size) { VirtualUnlock(start, size); }

#else

MappedFile::Identity Mapping::map(const std::string& path) {
  const Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  const std::optional<FileStamp> stamp = FileStamp::of(file.get());
  if (!stamp) fail_on_file("read", path);
  InputPermissions::add(file.get());
  size = checked_size(stamp->size, path);
  if (size != 0) {
    void* const mapped = mmap(nullptr, size, PROT_READ, MAP_SHARED, file.get(), 0);
    if (mapped == MAP_FAILED) fail_on_file("map", path);
    start = mapped;
    watch = watch_file(path, file.get(), *stamp, start);
  }
  return {stamp->device, stamp->number, stamp->size, stamp->written, stamp->touched};
}

Mapping::~Mapping() {
  watch.reset();
  if (start != nullptr) munmap(start, size);
}

void drop_pages(void* start, size_t size) { madvise(start, size, MADV_DONTNEED); }

#endif

}  // namespace

MappedFile::MappedFile(const std::string& path) {
  std::error_code error;
  const std::filesystem::file_status status = std::filesystem::status(path, error);
  if (is_other(status)) throw Error(printable(path) + " is a pipe or a device: save it as a file first");
  if (is_directory(status)) error = std::make_error_code(std::errc::is_a_directory);
  if (error) throw Error("cannot read " + printable(path) + ": " + error.message());
  const auto mapping = std::make_shared<Mapping>();
  identity_ = mapping->map(path);
  bytes_ = {static_cast<const uint8_t*>(mapping->start), mapping->size};
  mapping_ = mapping;
}

void MappedFile::release(Bytes part) const {
  constexpr size_t kLargestPage = size_t{1} << 16;
  if (part.empty() || bytes_.empty()) return;
  const size_t before = reinterpret_cast<uintptr_t>(part.data()) % kLargestPage;
  const auto extra = std::min(before, static_cast<size_t>(part.data() - bytes_.data()));
  drop_pages(const_cast<uint8_t*>(part.data()) - extra, part.size() + extra);
}

}  // namespace nf
