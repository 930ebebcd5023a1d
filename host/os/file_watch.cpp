// host/os/file_watch.cpp: a write changes a file's mtime before its bytes, so whatever was read before a clean check is
// valid.
#include "host/os/file_watch.h"

#ifdef _WIN32

namespace nf {
void watch_mapped_files() {}
void check_mapped_files() {}
void exit_if_mapped_file_changed() {}
}  // namespace nf

#else

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <list>
#include <mutex>

#include "fixedpoint/basics.h"
#include "host/os/descriptor.h"
#include "host/os/error.h"

namespace nf {
namespace {

FileStamp stamp_of(const struct stat& facts) {
  const auto nanoseconds = [](const timespec& time) {
    return static_cast<uint64_t>(time.tv_sec) * 1000000000 + static_cast<uint64_t>(time.tv_nsec);
  };
#ifdef __APPLE__
  const timespec times[] = {facts.st_mtimespec, facts.st_ctimespec};
#else
  const timespec times[] = {facts.st_mtim, facts.st_ctim};
#endif
  return {static_cast<uint64_t>(facts.st_dev), facts.st_ino, static_cast<uint64_t>(facts.st_size),
          nanoseconds(times[0]), nanoseconds(times[1])};
}

// Samples from across the file. When only ctime changes, they tell a rewrite from a rename or a chmod.
using Samples = std::array<std::array<char, 64>, 32>;

Samples samples_of(int descriptor, uint64_t size) {
  Samples samples{};
  for (size_t i = 0; i < samples.size(); ++i) {
    if (pread(descriptor, samples[i].data(), samples[i].size(), static_cast<off_t>(size / samples.size() * i)) < 0)
      break;
  }
  return samples;
}

// A trace has more files than a process may hold open, so the later ones get -1, and are found by name.
int spare_copy(int descriptor) {
  constexpr int kMaxDescriptors = 64;
  const int copy = fcntl(descriptor, F_DUPFD_CLOEXEC, 0);
  if (copy < kMaxDescriptors) return copy;
  close(copy);
  return -1;
}

class Watch {
 public:
  Watch(const std::string& path, int descriptor, const FileStamp& stamp, const void* mapped_at)
      : file_(spare_copy(descriptor)),
        path_(path),
        stamp_(stamp),
        samples_(samples_of(descriptor, stamp.size)),
        start_(reinterpret_cast<uintptr_t>(mapped_at)),
        message_(printable(path) + " changed or became unreadable while in use: run again, and replace a file with " +
                 "mv, not cp") {}

  const std::string& message() const { return message_; }
  bool holds(const void* address) const { return reinterpret_cast<uintptr_t>(address) - start_ < stamp_.size; }

  // Allocates nothing, since it runs after a crash.
  bool changed() {
    const Descriptor by_name(file_.get() < 0 ? open(path_.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK) : -1);
    const int descriptor = max(file_.get(), by_name.get());
    const std::optional<FileStamp> now = FileStamp::of(descriptor);
    if (!now || (descriptor == by_name.get() && now->number != stamp_.number)) return false;
    if (now->size != stamp_.size || now->written != stamp_.written) return true;
    if (now->touched != stamp_.touched && samples_of(descriptor, stamp_.size) != samples_) return true;
    stamp_.touched = now->touched;
    return false;
  }

 private:
  Descriptor file_;
  std::string path_;
  FileStamp stamp_;
  Samples samples_;
  uintptr_t start_;
  std::string message_;
};

constexpr int kCrashes[] = {SIGBUS, SIGSEGV, SIGFPE, SIGILL};

struct Watches {
  // Only the thread that crashed gets such a signal, and none touches a mapping while it holds this.
  std::mutex mutex;
  std::list<Watch> list;
  const Watch* first_changed = nullptr;  // it stays in the list
  struct sigaction earlier[std::size(kCrashes)] = {};

  const Watch* find_changed(const void* unreadable_address = nullptr) {
    for (Watch& watch : list) {
      if (first_changed == nullptr && (watch.holds(unreadable_address) || watch.changed())) first_changed = &watch;
    }
    return first_changed;
  }

  // It keeps the lock to the end, so that there is one line.
  void exit_if_changed(const void* unreadable_address) {
    const std::lock_guard lock(mutex);
    if (find_changed(unreadable_address) == nullptr) return;
    for (const std::string_view part : std::array<std::string_view, 3>{"nofloat: ", first_changed->message(), "\n"}) {
      if (write(STDERR_FILENO, part.data(), part.size()) < 0) break;
    }
    _exit(2);
  }
};

Watches* watches = nullptr;  // never destroyed, since a mapping may outlive `main`

// Changed bytes are no longer the ones that were checked at load, so they can cause any kind of crash.
void on_crash(int signal, siginfo_t* facts, void* /*context*/) {
  watches->exit_if_changed(signal == SIGBUS ? facts->si_addr : nullptr);
  for (size_t i = 0; i < std::size(kCrashes); ++i) sigaction(kCrashes[i], &watches->earlier[i], nullptr);
  raise(signal);
}

}  // namespace

std::optional<FileStamp> FileStamp::of(int descriptor) {
  struct stat facts {};
  if (descriptor < 0 || fstat(descriptor, &facts) != 0) return std::nullopt;
  return stamp_of(facts);
}

std::shared_ptr<const void> watch_file(const std::string& path, int descriptor, const FileStamp& stamp,
                                       const void* mapped_at) {
  if (watches == nullptr) return nullptr;
  std::list<Watch> added;
  const auto watch = added.emplace(added.end(), path, descriptor, stamp, mapped_at);
  {
    const std::lock_guard lock(watches->mutex);
    watches->list.splice(watches->list.end(), added);
  }
  return {&*watch, [watch](const void* /*watch*/) {
            const std::lock_guard lock(watches->mutex);
            if (watches->first_changed == nullptr && watch->changed()) watches->first_changed = &*watch;
            if (watches->first_changed != &*watch) watches->list.erase(watch);
          }};
}

void watch_mapped_files() {
  if (watches != nullptr) return;
  watches = new Watches;
  struct sigaction action {};
  action.sa_sigaction = on_crash;
  action.sa_flags = SA_SIGINFO;
  for (size_t i = 0; i < std::size(kCrashes); ++i) sigaction(kCrashes[i], &action, &watches->earlier[i]);
}

void check_mapped_files() {
  if (watches == nullptr) return;
  const std::lock_guard lock(watches->mutex);
  if (const Watch* const changed = watches->find_changed()) throw Error(changed->message());
}

void exit_if_mapped_file_changed() {
  if (watches != nullptr) watches->exit_if_changed(nullptr);
}

}  // namespace nf

#endif
