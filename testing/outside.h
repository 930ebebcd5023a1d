// testing/outside.h: files and programs from outside the repository. A test that needs one is skipped without it:
//
//   TEST_CASE("a story is told" * doctest::skip(lacks_file(kTestData, "stories260K.gguf"))) {
//     const std::string path = outside_file(kTestData, "stories260K.gguf");
#pragma once

#include <cstdlib>
#include <fstream>
#include <string>

namespace nf {

// The environment variables that name the folders. docs/building.md says what each holds.
inline constexpr const char* kTestData = "NOFLOAT_TEST_DATA";
inline constexpr const char* kTestModels = "NOFLOAT_TEST_MODELS";

// "<the folder that `variable` names>/<name>", or empty if there is no such file.
inline std::string outside_file(const char* variable, const std::string& name) {
  const char* folder = std::getenv(variable);
  if (folder == nullptr || *folder == '\0') return "";
  const std::string path = folder + ("/" + name);
  return std::ifstream(path).is_open() ? path : "";
}

inline bool lacks_file(const char* variable, const std::string& name) { return outside_file(variable, name).empty(); }

// Whether `probe`, a line for a POSIX shell such as "python3 -c 'import pytest'", fails.
inline bool lacks_program(const std::string& probe) {
  return std::system(("{ " + probe + "; } </dev/null >/dev/null 2>&1").c_str()) != 0;
}

}  // namespace nf
