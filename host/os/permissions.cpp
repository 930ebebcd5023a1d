// host/os/permissions.cpp: keeps the narrowest mode of the inputs, and their group.
#include "host/os/permissions.h"

#include <sys/stat.h>
#include <unistd.h>

#include <mutex>
#include <utility>

namespace nf {
namespace {

std::mutex mutex;
InputPermissions* innermost = nullptr;

}  // namespace

InputPermissions::InputPermissions() {
  const std::lock_guard lock(mutex);
  outer_ = std::exchange(innermost, this);
}

InputPermissions::~InputPermissions() {
  const std::lock_guard lock(mutex);
  innermost = outer_;
}

int InputPermissions::widest_mode() {
  const std::lock_guard lock(mutex);
  return innermost != nullptr ? innermost->mode_ & 0666 : 0666;
}

#ifdef _WIN32

void InputPermissions::add(int /*input_descriptor*/) {}
void InputPermissions::narrow(int /*output_descriptor*/) {}
void inherit_permissions(int /*descriptor*/, const char* /*replaced_path*/, int /*mode*/) {}

#else

void InputPermissions::add(int input_descriptor) {
  struct stat input {};
  if (innermost == nullptr || fstat(input_descriptor, &input) != 0 || !S_ISREG(input.st_mode)) return;
  const bool by_group = (input.st_mode & S_IRGRP) != 0;
  if (by_group && (input.st_mode & S_IROTH) != 0) return;
  const std::lock_guard lock(mutex);
  const bool same_group = innermost->group_.value_or(input.st_gid) == input.st_gid;
  innermost->mode_ &= by_group && same_group ? 0770 : 0700;
  innermost->group_ = input.st_gid;
}

void InputPermissions::narrow(int output_descriptor) {
  const std::lock_guard lock(mutex);
  struct stat output {};
  if (innermost == nullptr || fstat(output_descriptor, &output) != 0) return;
  const bool same_group = innermost->group_.value_or(output.st_gid) == output.st_gid;
  const auto allowed = static_cast<mode_t>(same_group ? innermost->mode_ : 0700);
  if ((output.st_mode & 0777 & ~allowed) != 0) fchmod(output_descriptor, output.st_mode & allowed);
}

void inherit_permissions(int descriptor, const char* replaced_path, int mode) {
  struct stat replaced {};
  if (stat(replaced_path, &replaced) != 0) return;
  // Another group gets only what everyone had.
  if (fchown(descriptor, static_cast<uid_t>(-1), replaced.st_gid) != 0 && (replaced.st_mode & S_IROTH) == 0)
    mode &= 0707;
  fchmod(descriptor, (replaced.st_mode | S_IWUSR) & static_cast<mode_t>(mode));
}

#endif

}  // namespace nf
