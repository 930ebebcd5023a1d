// host/os/file_lock.cpp: flock on POSIX. Windows uses LockFileEx, or for an update a temporary file beside it.
#include "host/os/file_lock.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>

#include "host/os/files.h"

#ifdef _WIN32
#ifndef NOMINMAX
#define NOMINMAX 1
#endif
#include <io.h>
#include <windows.h>
#else
#include <sys/file.h>
#include <sys/stat.h>
#endif

namespace nf {
namespace {

namespace fs = std::filesystem;

#ifdef _WIN32

constexpr int kCloseOnExec = _O_NOINHERIT;

bool lock(int descriptor) {
  OVERLAPPED from_start{};
  errno = EACCES;
  HANDLE handle = reinterpret_cast<HANDLE>(_get_osfhandle(descriptor));
  return LockFileEx(handle, LOCKFILE_EXCLUSIVE_LOCK, 0, 1, 0, &from_start) != 0;
}

// A file that is open cannot be replaced, so it cannot be its own lock.
intptr_t acquire(const std::string& path) {
  constexpr int kMaxDenials = 200;  // access is also denied while the last holder's file is being deleted
  const fs::path neighbour = fs::canonical(path) += ".nofloat-lock";
  for (int denials = 0;; Sleep(10)) {
    HANDLE handle =
        CreateFileW(neighbour.c_str(), GENERIC_WRITE, 0, nullptr, OPEN_ALWAYS, FILE_FLAG_DELETE_ON_CLOSE, nullptr);
    if (handle != INVALID_HANDLE_VALUE) return reinterpret_cast<intptr_t>(handle);
    const DWORD reason = GetLastError();
    if (reason == ERROR_SHARING_VIOLATION || (reason == ERROR_ACCESS_DENIED && ++denials < kMaxDenials)) continue;
    throw Error("cannot lock " + printable(path) + ": " + std::system_category().message(static_cast<int>(reason)));
  }
}

void release(intptr_t handle) { CloseHandle(reinterpret_cast<HANDLE>(handle)); }

#else

constexpr int kCloseOnExec = O_CLOEXEC;

bool lock(int descriptor) { return flock(descriptor, LOCK_EX) == 0; }

intptr_t acquire(const std::string& path) {
  for (;;) {
    const int descriptor = open(path.c_str(), O_RDWR | O_CLOEXEC);  // NFS locks only what is open for writing
    if (descriptor < 0) fail_on_file("write", path);
    struct stat locked {};
    struct stat named {};
    const bool held = lock(descriptor) && fstat(descriptor, &locked) == 0 && stat(path.c_str(), &named) == 0;
    // The holder before may have put another file in its place.
    if (held && locked.st_dev == named.st_dev && locked.st_ino == named.st_ino) return descriptor;
    const int reason = errno;
    close(descriptor);
    errno = reason;
    if (!held && reason != EINTR && reason != ESTALE) fail_on_file("lock", path);
  }
}

void release(intptr_t handle) { close(static_cast<int>(handle)); }

#endif

const std::string& regular_file(const std::string& path) {
  if (std::error_code ignored; fs::is_regular_file(path, ignored)) return path;
  throw Error("cannot change " + printable(path) + ": it is not a regular file");
}

}  // namespace

FileLock::FileLock(const std::string& path) {
  descriptor_ = open(path.c_str(), O_RDWR | O_CREAT | kCloseOnExec, 0666);
  if (descriptor_ < 0) fail_on_file("write", path);
  if (lock(descriptor_)) return;
  close(descriptor_);
  fail_on_file("lock", path);
}

FileLock::~FileLock() { close(descriptor_); }

UpdateLock::UpdateLock(const std::string& path) : handle_(acquire(regular_file(path))) {}

UpdateLock::~UpdateLock() { release(handle_); }

}  // namespace nf
