// host/os/partial_file_test.cpp: kills and rival writers, on this file system and on a stand-in for FAT.
#include <doctest/doctest.h>

#ifdef __linux__
#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <future>

#include "testing/files.h"

namespace {

std::atomic<bool> like_fat = false;  // with neither hard links nor nameless files
std::atomic<int> links_refused = 0;

int refuse() {
  errno = EPERM;
  return -1;
}

}  // namespace

// These two replace the C library's. NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
extern "C" int link(const char* from, const char* to) noexcept {
  if (!like_fat) return linkat(AT_FDCWD, from, AT_FDCWD, to, 0);
  ++links_refused;
  return refuse();
}

extern "C" int access(const char* path, int mode) noexcept {
  return like_fat && std::string_view(path).starts_with("/proc/") ? refuse() : faccessat(AT_FDCWD, path, mode, 0);
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)

namespace nf {
namespace {

using FileNames = std::vector<std::string>;

template <class Body>
void on_both_file_systems(Body body) {
  for (const bool fat : {true, false}) {
    CAPTURE(fat);
    like_fat = fat;
    body(ScratchFolder());
  }
}

void die_while_writing(const std::string& path) {
  const pid_t child = fork();
  if (child == 0) {
    OutputFile file(path);
    file.write(std::string(100000, 'x'));
    raise(SIGKILL);
  }
  int status = 0;
  REQUIRE((waitpid(child, &status, 0) == child && WIFSIGNALED(status)));
}

bool has_nameless_files(const ScratchFolder& folder) {
  const int descriptor = open(folder.path().c_str(), O_WRONLY | O_TMPFILE, 0600);
  return descriptor >= 0 && close(descriptor) == 0 && access("/proc/self/fd", X_OK) == 0;
}

TEST_CASE("a kill leaves nothing behind, or else what the next write removes") {
  on_both_file_systems([](const ScratchFolder& folder) {
    const FileNames others{"f", "f.1.partial", "g.1.nofloat-partial"};
    for (const std::string& name : others) folder.write(name, "old");
    die_while_writing(folder / "f");
    CHECK(read_file(folder / "f") == "old");
    CHECK(folder.files().size() == others.size() + (has_nameless_files(folder) ? 0 : 1));
    write_file(folder / "f", "new");
    CHECK(folder.files() == others);
  });
}

TEST_CASE("writers of one path never spoil each other's work") {
  on_both_file_systems([](const ScratchFolder& folder) {
    OutputFile slow(folder / "f");
    slow.write("slow");
    const auto write_often = [&folder] {
      for (int i = 0; i < 10; ++i) write_file(folder / "f", "quick");
    };
    std::future<void> rival = std::async(std::launch::async, write_often);
    write_often();
    rival.get();
    slow.commit();
    CHECK(read_file(folder / "f") == "slow");
    CHECK(folder.files() == FileNames{"f"});
  });
}

TEST_CASE("a file that must be new never replaces one, even one that appears meanwhile") {
  on_both_file_systems([](const ScratchFolder& folder) {
    {
      OutputFile late(folder / "f", IfExists::kFail);
      write_file(folder / "f", "first", IfExists::kFail);
      CHECK_ERROR("exists", late.commit());
    }
    CHECK_ERROR("exists", write_file(folder / "f", "second", IfExists::kFail));
    CHECK(read_file(folder / "f") == "first");
    CHECK(folder.files() == FileNames{"f"});
  });
  CHECK(links_refused > 0);
}

}  // namespace
}  // namespace nf
#endif
