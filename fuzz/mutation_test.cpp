// fuzz/mutation_test.cpp: a few seconds of what the fuzzers do, the same on every run.
#include <doctest/doctest.h>

#include "fuzz/targets.h"

namespace nf::fuzz {
namespace {

// One or two edits, mostly near the start, where the headers are.
std::string mutated(std::string input, std::mt19937& random) {
  constexpr std::string_view kEdges[] = {
      {"\0\0\0\0", 4}, "\xFF\xFF\xFF\xFF", "\xFF\xFF\xFF\x7F", "\x80", "\1", "-1", "4294967295", "1e99", "\"", "\x1B"};
  for (auto edits = 1 + random() % 2; edits != 0 && !input.empty(); --edits) {
    const size_t reach = random() % 2 == 0 ? input.size() : std::min<size_t>(input.size(), 1024);
    const size_t at = random() % reach;
    const std::string_view edge = kEdges[random() % std::size(kEdges)];
    const size_t length = 1 + random() % 16;
    switch (random() % 8) {
      case 0:
        input.resize(at);
        break;
      case 1:
        input.erase(at, length);
        break;
      case 2:
        input.insert(at, input.substr(random() % input.size(), length));
        break;
      case 3:
        input.insert(at, edge);
        break;
      case 4:
      case 5:
        input.replace(at, edge.size(), edge);
        break;
      default:
        input[at] = static_cast<char>(input[at] ^ 1 << length % 8);
    }
  }
  return input;
}

TEST_CASE("each parser accepts its seeds, and either accepts or cleanly refuses mutations of them") {
  constexpr size_t kMutations = 300;
  for (const Target* target : kTargets) {
    INFO(std::string(target->name));
    const Inputs seeds = target->seeds();
    for (const std::string& seed : seeds) CHECK(error_of([&] { target->run(seed); }) == "no error");
    std::mt19937 random(1);
    size_t accepted = 0;
    for (size_t i = 0; i < kMutations; ++i) {
      CAPTURE(i);
      REQUIRE_NOTHROW(accepted += target->accepts(mutated(seeds[i % seeds.size()], random)) ? 1U : 0U);
    }
    CHECK(accepted > 0);
    CHECK(accepted < kMutations);
  }
}

}  // namespace
}  // namespace nf::fuzz
