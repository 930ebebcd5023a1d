// testing/files.h: a scratch folder, and the message of an expected failure.
#pragma once

#include <algorithm>
#include <filesystem>
#include <random>
#include <string>
#include <vector>

#include "host/os/files.h"

namespace nf {

// An empty folder that is removed with all that it holds.
class ScratchFolder {
 public:
  ScratchFolder() { std::filesystem::create_directory(path_); }
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;
  ~ScratchFolder() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
  }

  std::string path() const { return path_.generic_string(); }
  std::string operator/(const std::string& name) const { return path() + "/" + name; }

  // Returns the file's path. Folders on the way are made.
  std::string write(const std::string& name, std::string_view bytes) const {
    std::filesystem::create_directories((path_ / name).parent_path());
    write_file(*this / name, bytes);
    return *this / name;
  }

  // Every file at any depth, sorted.
  std::vector<std::string> files() const {
    std::vector<std::string> names;
    for (const auto& entry : std::filesystem::recursive_directory_iterator(path_)) {
      if (!entry.is_directory()) names.push_back(entry.path().lexically_relative(path_).generic_string());
    }
    std::sort(names.begin(), names.end());
    return names;
  }

 private:
  std::filesystem::path path_ =
      std::filesystem::temp_directory_path() / ("nofloat-test-" + std::to_string(std::random_device{}()));
};

// The message of the Error that `action` throws.
template <class Action>
std::string error_of(Action action) {
  try {
    action();
  } catch (const Error& error) {
    return error.what();
  }
  return "no error";
}

}  // namespace nf

// Checks that the statement throws an Error whose message holds `part`.
#define CHECK_ERROR(part, ...)                                                \
  do {                                                                        \
    const std::string message = ::nf::error_of([&] { (void)(__VA_ARGS__); }); \
    CHECK_MESSAGE(message.find(part) != std::string::npos, "got: ", message); \
  } while (false)
