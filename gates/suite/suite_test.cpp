// gates/suite/suite_test.cpp: suites, through the library alone.
#include "gates/suite/suite.h"

#include "gates/gates.h"
#include "host/os/files.h"
#include "testing/session.h"

namespace nf {
namespace {

std::string write_suite(const ScratchFolder& folder, const std::string& cases) {
  const FileBytes model = seeded_file({});
  folder.write("m.gguf", view(Bytes(model)));
  folder.write("suite.json",
               R"({"defaults": {"model": "m.gguf", "ids": [1, 5], "n_predict": 6}, "cases": [)" + cases + "]}");
  return folder / "suite.json";
}

TEST_CASE("a library records a suite, runs it, and merges its shards to the same report") {
  const ScratchFolder folder;
  const std::string path = write_suite(folder, R"({"name": "golden", "temp": 0.8, "stop_ids": [7, 8]},
    {"name": "same bits", "gate": "invariance", "mode": "lossless", "tokens": 8},
    {"name": "fast", "gate": "tokens", "ids": [[1, 5], [1, 9]], "min_positions": 1, "min_top1": 0, "max_kl": 9,
     "max_margin": 99})");
  CHECK(list_cases({.path = path, .only = {"g*", "fast"}}) == std::vector<std::string>{"golden", "fast"});
  CHECK(run_suite({path}).summary == "2 passed, 0 failed, 1 skipped");
  CHECK(run_suite({.path = path, .only = {"golden"}, .record = true}).verdict.outcome == Verdict::kPass);

  const GateResult whole = run_suite({.path = path, .threads = 1}, {.folder = folder / "whole"});
  CHECK(whole.summary == "3 passed, 0 failed, 0 skipped");
  CHECK(read_file(folder / "whole/report.json") == whole.json + "\n");
  CHECK(JsonDocument::read(folder / "whole/3-fast/report.json").root()["prompts"].size() == 2);
  for (const uint32_t index : {1U, 2U}) run_suite({.path = path, .threads = 1}, {folder / "parts", Shard{index, 2}});
  CHECK(merge_shards({folder / "parts"}).json == whole.json);
}

TEST_CASE("a case's bad value is reported at its place in the suite's file") {
  const ScratchFolder folder;
  const std::pair<const char*, const char*> faults[] = {
      {R"("top_p": 2)", R"(suite.json:2:10: "top_p" is refused: --top-p takes a number from 0 to 1)"},
      {R"("max_kl": -1, "gate": "tokens")", R"(suite.json:2:11: "max_kl" is refused)"}};
  for (const auto& [members, message] : faults) {
    const GateResult result = run_suite({write_suite(folder, "{\"name\": \"a\",\n" + std::string(members) + "}")});
    CHECK(result.verdict.outcome == Verdict::kFail);
    CHECK_MESSAGE(result.fault.find(message) != std::string::npos, result.fault);
  }
}

}  // namespace

}  // namespace nf
