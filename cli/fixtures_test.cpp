// cli/fixtures_test.cpp: what users stored with each release opens whole. The files in fixtures must never be renewed.
#include "host/json/json_values.h"
#include "testing/program.h"

namespace nf {
namespace {

// A shell in a copy of the fixtures, so that nothing can change them.
struct Stored : Shell {
  explicit Stored(const std::string& folder = "1") { done("cp -r '" NOFLOAT_FIXTURES "'/" + folder + "/* ."); }
};

// The first value of an old report that a new one lacks or has changed. The new one may hold more.
std::string lost_from(const Json& old, const Json& now) {
  if (!old.is_object() && !old.is_array()) return to_text(old) == to_text(now) ? "" : to_text(old);
  size_t index = 0;
  for (const Json part : old) {
    const std::string lost = lost_from(part, old.is_object() ? now[part.key()] : now.at(index++));
    if (!lost.empty()) return std::string(part.key()).append(": ").append(lost);
  }
  return "";
}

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

TEST_CASE("0.1's shards merge to the figures of its reports, which --force knows as reports") {
  const Stored shell("1-shards");
  for (const std::string kind : {"distribution", "tokens", "suite"}) {
    INFO(kind);
    const JsonDocument old(shell.read(kind + "/report.json"), kind);
    const JsonDocument merged =
        shell.done("kind=" + kind + "; nofloat gate merge $kind.shards --json --force --out $kind").json();
    CHECK(lost_from(old.root(), merged.root()) == "");
  }
}

TEST_CASE("0.2's golden runs and vectors pass, for each family and option") {
  const Outcome outcome = Stored("2").done("nofloat gate suite golden.json");
  CHECK(holds(outcome.out, "43 passed, 0 failed, 0 skipped"));
}

TEST_CASE("0.2's receipts verify, and its saved states go on as the receipts say") {
  const Stored shell("2");
  for (const std::string option : {"choices", "grammar", "penalties"})
    shell.done("nofloat verify -m bytes.gguf " + option + ".receipt.json");
  for (const std::string name : {"qwen35", "lfm2", "gpt-oss", "phi3"}) {
    INFO(name);
    const std::string start = std::string("name=").append(name).append("; nofloat ");
    shell.done(start + "verify $name.receipt.json -m $name.gguf");
    const Outcome resumed = shell.done(start +
                                       "run -m $name.gguf --prompt-cache $name.state --ids `cat long.ids` --json "
                                       "--mode w8a8 -n 6 --temp 20 -s 7 --ignore-eos" +
                                       (name == "phi3" ? " --long-rope" : ""));
    CHECK(resumed.json().root()["cached_tokens"].count() == 340);
    CHECK(holds(shell.read(name + ".receipt.json"), resumed.member("digest")));
  }
}

TEST_CASE("0.2's shards of several files merge, and its saved responses are scored") {
  const Stored shell("2");
  const JsonDocument old(shell.read("files.report.json"), "report");
  CHECK(lost_from(old.root(), shell.done("nofloat gate merge files.shards --json").json().root()) == "");
  shell.done("nofloat gate peer -m bytes.gguf --responses responses.jsonl --min-rows 4 --max-kl 1e-9 --must-repeat");
}

}  // namespace
}  // namespace nf
