// host/os/file_lock_test.cpp: writers that replace one file in turn.
#include "host/os/file_lock.h"

#include <doctest/doctest.h>

#include <filesystem>
#include <thread>

#include "testing/files.h"

namespace nf {
namespace {

TEST_CASE("under the lock no change to a file is lost, and nothing is left beside it") {
  const ScratchFolder folder;
  const std::string path = folder / "tally";
  write_file(path, "");
  std::thread writers[4];
  for (std::thread& writer : writers) {
    writer = std::thread([&path] {
      for (int i = 0; i < 10; ++i) {
        const UpdateLock lock(path);
        write_file(path, read_file(path) + "x");
      }
    });
  }
  for (std::thread& writer : writers) writer.join();
  CHECK(read_file(path).size() == 40);
  CHECK(std::distance(std::filesystem::directory_iterator(folder.path()), {}) == 1);
  CHECK_ERROR("not a regular file", UpdateLock(folder / "absent"));
}

}  // namespace
}  // namespace nf
