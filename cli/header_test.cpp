// cli/header_test.cpp: nofloat header.
#include <doctest/doctest.h>

#ifndef _WIN32
#include <algorithm>
#include <sstream>

#include "testing/program.h"

namespace nf {
namespace {

uint64_t defined_as(const std::string& header, const std::string& name) {
  const size_t at = header.find("#define " + name + " ");
  REQUIRE(at != std::string::npos);
  return std::stoull(header.substr(at + name.size() + 9));
}

TEST_CASE("a header holds the model's bytes, and the least arenas that open it") {
  const Shell shell;
  shell.done("nofloat header -m m.gguf --name Tiny_1 -c 40 --mode W8A8 -b 2 -o m.h");
  std::string header = shell.read("m.h");
  CHECK(holds(header, "TINY_1_CONTEXT_OPTIONS(poll, user) {NF_W8A8, 40u, 2u, TINY_1_KERNEL,"));
  CHECK(defined_as(header, "TINY_1_CONTEXT") == 40);

  const size_t array = header.find("Tiny_1_file[] = {");
  REQUIRE(array != std::string::npos);
  std::replace(header.begin(), header.end(), ',', ' ');
  std::istringstream numbers(header.substr(header.find('{', array) + 1));
  std::string file;
  for (int byte = 0; numbers >> byte;) file += static_cast<char>(byte);
  CHECK(file == shell.read("m.gguf"));
  CHECK(defined_as(header, "TINY_1_FILE_BYTES") == file.size());

  std::vector<uint8_t> arena(static_cast<size_t>(defined_as(header, "TINY_1_MODEL_ARENA_BYTES")));
  nf_model* model = nullptr;
  CHECK(nf_model_open(file.data(), file.size(), nullptr, arena.data(), arena.size() - 1, &model, nullptr) ==
        NF_TOO_SMALL);
  REQUIRE(nf_model_open(file.data(), file.size(), nullptr, arena.data(), arena.size(), &model, nullptr) == NF_OK);
  const nf_context_options options{NF_W8A8, 40, 2, "portable", {}};
  size_t size = 0;
  REQUIRE(nf_context_size(model, &options, &size, nullptr) == NF_OK);
  CHECK(size == defined_as(header, "TINY_1_CONTEXT_ARENA_BYTES"));

  shell.done("nofloat header -m m.gguf --name Tiny_1 -c 40 --mode w8a8 -b 2 --extern -o short.h");
  CHECK(shell.read("short.h").ends_with("Tiny_1_file[];\n"));
  CHECK(shell.read("m.h").starts_with(shell.read("short.h")));
}

TEST_CASE("a header that cannot be made is refused by its cause, and overwrites nothing") {
  const Shell shell;
  shell.write("unknown.gguf", with_text(seeded_file({}), "general.architecture", "xx"));
  shell.done("echo kept >m.h");
  const std::string model = shell.read("m.gguf");
  const std::pair<const char*, const char*> cases[] = {{"-m m.gguf --name 1st -c 8 -o m.h", "C identifier"},
                                                       {"-m m.gguf --name a-b -c 8 -o m.h", "C identifier"},
                                                       {"-m m.gguf --name a -o m.h", "-c"},
                                                       {"-m unknown.gguf --name a -c 8 -o m.h", "xx"},
                                                       {"-m m.gguf --name a -c 8 -o ./m.gguf", "m.gguf"}};
  for (const auto& refused : cases) {
    const Outcome outcome = shell(std::string("nofloat header ") + refused.first);
    INFO(outcome.err);
    CHECK(outcome.status == 2);
    CHECK(holds(outcome.err, refused.second));
  }
  CHECK(shell.read("m.h") == "kept\n");
  CHECK(shell.read("m.gguf") == model);
}

}  // namespace
}  // namespace nf
#endif
