// host/os/file_watch_test.cpp: each case runs in a child, since a watch lasts as long as its process.
#include "host/os/file_watch.h"

#include <doctest/doctest.h>

#ifndef _WIN32
#include <sys/resource.h>

#include <fstream>

#include "host/os/mapped_file.h"
#include "testing/files.h"
#include "testing/fork.h"

namespace nf {
namespace {

TEST_CASE("no file is finished after a mapped one changed, even if that is one of many and is no longer mapped") {
  for (const std::string changed : {"0", "99"}) {
    const ScratchFolder folder;
    for (int i = 0; i < 100; ++i) std::ofstream(folder / std::to_string(i)) << "old";
    CHECK(status_in_child([&] {
            const rlimit few_files{80, 80};
            setrlimit(RLIMIT_NOFILE, &few_files);
            watch_mapped_files();
            std::vector<MappedFile> files(100);
            for (size_t i = 0; i < files.size(); ++i) files[i] = MappedFile(folder / std::to_string(i));
            folder.write("1", "renamed over");
            folder.write("98", "renamed over");
            std::ofstream(folder / changed) << "rewritten";
            files.clear();
            const auto is_refused = [&](auto action) {
              return error_of(action).starts_with(folder / changed + " changed");
            };
            return is_refused([&] { folder.write("result", "mixed"); }) &&
                   is_refused([&] { publish_file(folder / "1", folder / "result"); });
          }) == 0);
    CHECK(folder.files().size() == 100);
  }
}

TEST_CASE("reading a truncated file ends with status 2, and any other crash is still a crash") {
  const ScratchFolder folder;
  const auto status_after = [&folder](auto accident) {
    const std::string path = folder.write("f", "old");
    return status_in_child([&] {
      const rlimit no_core{0, 0};
      setrlimit(RLIMIT_CORE, &no_core);
      close(STDERR_FILENO);
      watch_mapped_files();
      return accident(path, MappedFile(path));
    });
  };
  CHECK(status_after([](const std::string& path, const MappedFile& file) {
          return truncate(path.c_str(), 0) == 0 && *static_cast<const volatile uint8_t*>(file.bytes().data()) == 0;
        }) == 2);
  CHECK(status_after([](const std::string& /*path*/, const MappedFile& /*file*/) { return raise(SIGSEGV) == 0; }) ==
        -SIGSEGV);
}

}  // namespace
}  // namespace nf
#endif
