// cli/fixtures_test.cpp: what users stored with version 1 opens whole. The files in fixtures/1 must never be renewed.
#include "cli/program_testing.h"

namespace nf {
namespace {

// A shell in a copy of the fixtures, so that nothing can change them.
struct Stored : Shell {
  Stored() { done("cp '" NOFLOAT_FIXTURES "'/1/* ."); }
};

TEST_CASE("version 1's receipts verify, and its saved states go on as the receipts say") {
  const Stored shell;
  const std::pair<std::string, std::string> runs[] = {
      {"dense", "lossless"}, {"dense", "w8a8"}, {"latent", "hybrid"}, {"cosmos", "w8a8"}};
  for (const auto& [model, mode] : runs) {
    const std::string name = std::string(model).append("-").append(mode);
    const std::string flags = " -m " + model + ".gguf --json";
    INFO(name);
    CHECK(shell.done(std::string("nofloat verify ").append(name).append(".receipt.json").append(flags))
              .member("verdict") == "pass");

    std::string resume = "nofloat run -f prompt.txt -n 12 --temp 40 --repeat-penalty 1.1 -s 7 --mode " + mode;
    const Outcome resumed = shell.done(resume.append(flags).append(" --prompt-cache ").append(name).append(".state"));
    CHECK(resumed.json().root()["cached_tokens"].count() == resumed.ids("prompt_ids").size());
    CHECK(resumed.ids().size() == 12);
    CHECK(holds(shell.read(name + ".receipt.json"), resumed.member("digest")));
  }
}

TEST_CASE("version 1's golden runs pass") {
  CHECK(Stored().done("nofloat gate suite golden.json --json").member("verdict") == "pass");
}

}  // namespace
}  // namespace nf
