// host/os/partial_file.cpp: a writer holds its file's lock, so a partial file whose lock is free has been abandoned.
#include "host/os/partial_file.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>
#include <random>
#include <utility>

#include "fixedpoint/basics.h"
#include "host/os/files.h"

#ifndef _WIN32
#include <sys/file.h>
#endif

namespace nf {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kEnding = ".nofloat-partial";

#ifdef _WIN32

// Windows neither removes nor renames a file that is open, and that serves as the lock.
constexpr int kWriting = O_WRONLY | O_BINARY | O_NOINHERIT;
void lock(int /*descriptor*/) {}
void allow_renaming(int& descriptor) { close(std::exchange(descriptor, -1)); }
void remove_unless_locked(const std::string& path) { unlink(path.c_str()); }

#else

constexpr int kWriting = O_WRONLY | O_CLOEXEC;
void lock(int descriptor) { flock(descriptor, LOCK_EX); }  // where there are no locks, nothing is removed either
void allow_renaming(int& /*descriptor*/) {}
void remove_unless_locked(const std::string& path) {
  const int descriptor = open(path.c_str(), kWriting | O_NOFOLLOW | O_NONBLOCK);
  if (descriptor < 0) return;
  if (flock(descriptor, LOCK_EX | LOCK_NB) == 0) unlink(path.c_str());
  close(descriptor);
}

#endif

#ifdef O_TMPFILE

constexpr const char* kOpenFiles = "/proc/self/fd/";
int open_nameless(const std::string& folder, int mode) {
  return access(kOpenFiles, X_OK) == 0 ? open(folder.c_str(), kWriting | O_TMPFILE, mode) : -1;
}
bool give_name(int descriptor, const std::string& path) {
  const std::string handle = kOpenFiles + std::to_string(descriptor);
  return linkat(AT_FDCWD, handle.c_str(), AT_FDCWD, path.c_str(), AT_SYMLINK_FOLLOW) == 0;
}

#else

int open_nameless(const std::string& /*folder*/, int /*mode*/) { return -1; }
bool give_name(int /*descriptor*/, const std::string& /*path*/) { return false; }

#endif

std::string new_name(const std::string& destination) { return with_ending(destination, random_ending(kEnding)); }

void remove_abandoned(const fs::path& folder, const fs::path& destination_name) {
  std::error_code error;
  for (fs::directory_iterator entry(folder, error); entry != fs::directory_iterator(); entry.increment(error)) {
    const fs::path& path = entry->path();
    if (path.extension() == kEnding && path.stem().stem() == destination_name) remove_unless_locked(path.string());
  }
}

}  // namespace

std::string with_ending(const std::string& path, const std::string& ending) {
  constexpr size_t kLongestStem = 100;  // eCryptfs takes names of only 143 bytes
  const size_t name_start = path.size() - fs::path(path).filename().string().size();
  size_t end = min(path.size(), name_start + kLongestStem);
  while (end > name_start && (path[end] & 0xC0) == 0x80) --end;  // not inside a character
  return path.substr(0, end) + ending;
}

std::string random_ending(std::string_view ending) {
  return std::string(".").append(std::to_string(std::random_device{}())).append(ending);
}

PartialFile::PartialFile(std::string destination, int mode) : destination_(std::move(destination)) {
  const fs::path whole(with_ending(destination_, ""));
  const fs::path folder = whole.has_parent_path() ? whole.parent_path() : ".";
  remove_abandoned(folder, whole.filename());
  descriptor_ = open_nameless(folder.string(), mode);
  if (descriptor_ >= 0) lock(descriptor_);
  while (descriptor_ < 0) {
    path_ = new_name(destination_);
    descriptor_ = open(path_.c_str(), kWriting | O_CREAT | O_EXCL, mode);
    if (descriptor_ < 0) fail_on_file("write", destination_);
    lock(descriptor_);
    // Until it was locked, another writer could take it for abandoned.
    if (access(path_.c_str(), F_OK) != 0 && errno == ENOENT) close(std::exchange(descriptor_, -1));
  }
}

PartialFile::~PartialFile() {
  if (descriptor_ >= 0) close(descriptor_);
  if (!path_.empty()) unlink(path_.c_str());
}

const std::string& PartialFile::finish() {
  if (path_.empty()) {
    std::string path = new_name(destination_);
    if (!give_name(descriptor_, path)) fail_on_file("write", destination_);
    path_ = std::move(path);
  }
  allow_renaming(descriptor_);
  return path_;
}

}  // namespace nf
