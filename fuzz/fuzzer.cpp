// fuzz/fuzzer.cpp: libFuzzer's entry point. `fuzzer --TARGET FOLDER` adds the target's seeds to the folder, and fuzzes.
#include <cstdlib>
#include <iostream>

#include "fuzz/targets.h"

namespace {
const nf::fuzz::Target* chosen = nullptr;
}

// NOLINTBEGIN(readability-identifier-naming, readability-non-const-parameter): libFuzzer declares these.
extern "C" int LLVMFuzzerInitialize(int* count, char*** arguments) {
  const std::vector<std::string> words(*arguments, *arguments + *count);
  std::string names;
  for (const nf::fuzz::Target* target : nf::fuzz::kTargets) {
    const std::string flag = std::string("--") + target->name;
    if (words.size() > 2 && words[1] == flag) chosen = target;
    names += " " + flag;
  }
  if (chosen == nullptr) {
    std::cerr << "usage: fuzzer TARGET FOLDER_OR_INPUT [libFuzzer's flags]\ntargets:" << names << '\n';
    std::exit(2);
  }
  if (std::filesystem::is_regular_file(words[2])) return 0;
  std::filesystem::create_directories(words[2]);
  int number = 0;
  for (const std::string& seed : chosen->seeds()) nf::write_file(words[2] + "/seed" + std::to_string(++number), seed);
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  chosen->accepts({data, size});
  return 0;
}
// NOLINTEND(readability-identifier-naming, readability-non-const-parameter)
