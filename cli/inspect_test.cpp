// cli/inspect_test.cpp: trace, diff and probe, as a user runs them.
#include <doctest/doctest.h>

#ifndef _WIN32
#include "testing/edited_file.h"
#include "testing/program.h"

namespace nf {
namespace {

TEST_CASE("trace lists the chosen steps, as a table and as JSON") {
  const Shell shell;
  const std::string line = "nofloat trace -m m.gguf --ids 1,5,9 --layer LAST --step 'Q, logits' --position 1-last";
  CHECK(holds(shell.done(line).out, "headroom"));
  const JsonDocument document = shell.done(line + " --json").json();
  const Json steps = document.root()["steps"];
  REQUIRE(steps.size() == 2);
  CHECK(steps.at(0)["layer"].count() == 1);
  CHECK(steps.at(0)["count"].count() == 128);
  CHECK(steps.at(1)["step"].string() == "logits");
  CHECK(steps.at(1)["first_values"].size() == 5);
}

TEST_CASE("diff reads a trace's folder, names the first wrong step, and plots it") {
  const Shell shell;
  EditedFile file(Recipe{});
  file.tensors.at("blk.1.ffn_gate.weight").data.at(9) ^= 1;
  shell.write("flipped.gguf", file.bytes());
  shell.done("nofloat trace -m m.gguf -p 'some words' --out dumps");
  CHECK(holds(shell.done("nofloat diff -m m.gguf --dumps dumps").out, "none differs"));
  CHECK(holds(shell.done("nofloat diff -m m.gguf --plain -t 2 --ids 1,2,3").out, "none differs"));
  CHECK(holds(shell.done("nofloat diff -m m.gguf").out, "w8a8 against lossless"));
  for (const std::string reference : {"--dumps dumps --out report", "--reference m.gguf --layer 0"}) {
    const Outcome outcome = shell("nofloat diff -m flipped.gguf --json " + reference);
    CHECK(outcome.status == 1);
    CHECK(holds(outcome.out, R"("first_wrong_step": {"layer": 1, "step": "gate"})"));
  }
  CHECK(holds(shell.read("report/report.html"), "<polyline"));
}

TEST_CASE("diff allows for the rounding of another tensor type") {
  const Shell shell;
  shell.write("f32.gguf", seeded_file({.types = kOnlyF32, .outliers = Outliers::kNone}));
  shell.done("nofloat convert f32.gguf -o q8.gguf --type q8_0 && nofloat trace -m f32.gguf -p abc --out d --float");
  for (const std::string reference : {"--reference f32.gguf", "--dumps d"}) {
    CHECK(holds(shell.done("nofloat diff -m q8.gguf " + reference).out, "a tolerance of 0.1;"));
    CHECK(holds(shell("nofloat diff -m q8.gguf --tolerance 0 " + reference).out, "first wrong step is embedding"));
  }
}

TEST_CASE("diff and probe are suite cases, with paths from the suite's folder") {
  const Shell shell;
  shell.done(R"(mkdir s && nofloat trace -m m.gguf -p abc --out s/dumps && echo '{"defaults": {"model": "../m.gguf"},
      "cases": [{"name": "port", "gate": "diff", "dumps": "dumps"}, {"name": "cache", "gate": "probe", "layer": [1]},
                {"name": "strict", "gate": "probe", "max-cosine": 0}]}' >s/suite.json)");
  const Outcome outcome = shell("nofloat gate suite s/suite.json --json --out report");
  const JsonDocument document = outcome.json();
  std::string verdicts;
  for (const Json entry : document.root()["cases"]) verdicts.append(entry["verdict"].string()).append(" ");
  CHECK(verdicts == "pass pass fail ");
  CHECK(holds(shell.read("report/2-cache/report.html"), "The values"));
}

TEST_CASE("trace, diff and probe refuse bad usage in one line that names the cause") {
  const Shell shell;
  shell.done("mkdir empty");
  const std::pair<std::string, const char*> cases[] = {
      {"trace --ids 1,2 --layer 2", "from 0 to 1"},
      {"trace --ids 1,2 --position 1-0", "--position takes"},
      {"trace --ids 1,2 --step atention", "did you mean attention?"},
      {"trace --ids 1,2 --step router", "no step router"},
      {"trace --ids 1,320", "outside the vocabulary"},
      {"diff --mode lossless", "both sides are lossless"},
      {"diff --plain --reference m.gguf", "one reference"},
      {"diff --dumps absent", "absent"},
      {"diff --dumps empty", "no .npy file"},
      {"diff --dumps empty --fraction-bits q=x", "STEP=N"},
      {"probe --max-cosine 2", "from 0 to 1"},
  };
  for (const auto& [words, cause] : cases) {
    const Outcome outcome = shell("nofloat " + words + " -m m.gguf");
    const std::string context = words + ": " + outcome.err;
    INFO(context);
    CHECK((outcome.status == 2 && outcome.out.empty() && holds(outcome.err, cause)));
  }
}

}  // namespace
}  // namespace nf
#endif
