// host/os/files_test.cpp: reading, mapping and writing files, and opening a model by its path.
#include "host/os/files.h"

#include <doctest/doctest.h>

#include "host/model_files.h"
#include "testing/files.h"
#include "testing/gguf_writer.h"
#include "testing/model.h"

namespace nf {
namespace {

namespace fs = std::filesystem;
using FolderNames = std::vector<std::string>;

TEST_CASE("a file is read and mapped byte for byte") {
  const ScratchFolder folder;
  const std::string bytes = std::string("\xEF\xBB\xBF\r\n\x1A\0", 7) + std::string(200000, 'x');
  const std::string path = folder.write("f", bytes);
  CHECK(read_file(path) == bytes);
  const MappedFile mapped(path);
  mapped.release(mapped.bytes().from(70000));
  CHECK((view(mapped.bytes()) == bytes));
  CHECK_ERROR("over the limit of 100 bytes", read_file(path, 100));
  CHECK_ERROR("cannot read " + folder / "absent\\x0a", read_file(folder / "absent\n"));
  CHECK_ERROR("cannot read", read_file(folder.path()));
}

TEST_CASE("the old file stays until the new one is committed") {
  const ScratchFolder folder;
  const std::string path = folder.write("f", "old");
  {
    OutputFile abandoned(path);
    abandoned.write(std::string(100000, 'x'));
    CHECK(read_file(path) == "old");
  }
  CHECK(folder.files() == FolderNames{"f"});
  write_file(path, "new");
  CHECK(read_file(path) == "new");
  CHECK_ERROR("exists", write_file(path, "", IfExists::kFail));
  CHECK_ERROR("cannot write", write_file(folder / "absent/f", ""));
  CHECK_ERROR("cannot write", write_file(folder.path(), ""));
  CHECK_ERROR("is also an input", check_distinct(folder / "./f", path));
}

#ifdef __linux__
TEST_CASE("replacing a file keeps its links and its privacy, and a full disk is an error") {
  const ScratchFolder folder;
  const fs::perms secret = fs::perms::owner_read | fs::perms::owner_write;
  fs::permissions(folder.write("f", "old"), secret);
  fs::create_symlink("f", folder / "link");
  write_file(folder / "link", "new");
  CHECK(fs::is_symlink(folder / "link"));
  CHECK(read_file(folder / "f") == "new");
  CHECK(fs::status(folder / "f").permissions() == secret);
  CHECK_ERROR("is also an input", check_distinct(folder / "link", folder / "f"));
  fs::create_symlink("later", folder / "dangling");
  CHECK_ERROR("another output", check_distinct(folder / "dangling", folder / "later"));
  write_file(folder / "dangling", "new", IfExists::kFail);
  CHECK(read_file(folder / "later") == "new");
  fs::create_symlink("loop", folder / "loop");
  CHECK_ERROR("cannot write", write_file(folder / "loop", ""));
  if (fs::is_character_file("/dev/full")) CHECK_ERROR("No space left", write_file("/dev/full", "x"));
}
#endif

TEST_CASE("any part of a split model opens all of them, and a missing one is named") {
  const ScratchFolder folder;
  const std::string second = folder.write("m-00002-of-00002.gguf", gguf::written_part(1, 2, 2));
  CHECK_ERROR("missing: " + folder / "m-00001-of-00002.gguf", ModelFiles(second));
  const std::string first = folder.write("m-00001-of-00002.gguf", gguf::written_part(0, 2, 2));
  CHECK(ModelFiles(first).parts().size() == 2);
  CHECK(ModelFiles(second).paths() == FolderNames{first, second});
  CHECK_ERROR("must end like -00001-of-00002.gguf", ModelFiles(folder.write("renamed.gguf", read_file(first))));
}

TEST_CASE("a path that is no model is explained") {
  const ScratchFolder folder;
  CHECK_ERROR("is a folder, not a GGUF file", ModelFiles(folder.path()));
  CHECK_ERROR("config.json: this is not a GGUF file", ModelFiles(folder.write("config.json", "{}")));
  CHECK_ERROR("run `nofloat convert", ModelFiles(folder.path()));
  CHECK_ERROR("incomplete: it is empty", ModelFiles(folder.write("m.gguf", "")));
  CHECK_ERROR("m.gguf", ModelFiles(folder.path()));
  CHECK_ERROR("cannot read", ModelFiles(folder / "absent.gguf"));
}

TEST_CASE("a real model that is cut off is refused" * doctest::skip(lacks_file(kTestData, "stories260K.gguf"))) {
  const std::string path = outside_file(kTestData, "stories260K.gguf");
  const ScratchFolder folder;
  const std::string whole = read_file(path);
  CHECK_ERROR("blk.4.ffn_norm.weight is cut off", ModelFiles(folder.write("m", whole.substr(0, whole.size() - 1))));
  for (const size_t size : {0U, 23U, 5000U, 14176U}) {
    CHECK_ERROR("the file is incomplete", ModelFiles(folder.write("m", whole.substr(0, size))));
  }
}

}  // namespace
}  // namespace nf
