// host/os/permissions.h: makes outputs no more readable than the inputs. On Windows the folder decides instead.
#pragma once

#include <cstdint>
#include <optional>

namespace nf {

// While one lives, the files that the process reads limit the permissions of those that it writes. An inner one starts
// afresh, and what is read under it is forgotten when it ends.
class InputPermissions {
 public:
  InputPermissions();
  InputPermissions(const InputPermissions&) = delete;
  InputPermissions& operator=(const InputPermissions&) = delete;
  ~InputPermissions();

  // Only a regular file counts.
  static void add(int input_descriptor);
  // The mode with which to create an output.
  static int widest_mode();
  // Takes away what the inputs do not allow, and adds nothing.
  static void narrow(int output_descriptor);

 private:
  InputPermissions* outer_;
  int mode_ = 0777;
  std::optional<uint64_t> group_;  // the only one that may read, if an input is for its group alone
};

// Gives a new file the permissions and group of the one that it will replace, as far as `mode` allows.
void inherit_permissions(int descriptor, const char* replaced_path, int mode);

}  // namespace nf
