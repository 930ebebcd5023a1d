// cli/fixtures_test.cpp: what users stored with version 1 opens whole. The files in fixtures must never be renewed.
#include "testing/program.h"

namespace nf {
namespace {

// A shell in a copy of the fixtures, so that nothing can change them.
struct Stored : Shell {
  explicit Stored(const std::string& folder = "1") { done("cp '" NOFLOAT_FIXTURES "'/" + folder + "/* ."); }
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

TEST_CASE("a receipt of format 1 verifies although it banned </s>, which is text in its model") {
  const Stored shell("1-banned");
  CHECK(shell.done("nofloat verify html.receipt.json -m html.gguf --json").member("verdict") == "pass");

  // The same run now picks that token, prints it, goes on, and records the one ban that is left.
  const Outcome run = shell.done("nofloat run -m html.gguf -p price -n 12 --ignore-eos --receipt new.json --json");
  CHECK(run.ids().size() == 12);
  CHECK(holds(run.member("text"), "</s>"));
  CHECK_FALSE(holds(shell.read("html.receipt.json"), run.member("digest")));
  CHECK(holds(shell.read("new.json"), R"("banned_ids": [1])"));
  CHECK(shell.done("nofloat verify new.json -m html.gguf --json").member("verdict") == "pass");
  CHECK(shell.done("nofloat run -m html.gguf -p price -n 12 --json").ids() == run.ids());
}

TEST_CASE("version 1's golden runs pass") {
  CHECK(Stored().done("nofloat gate suite golden.json --json").member("verdict") == "pass");
}

}  // namespace
}  // namespace nf
