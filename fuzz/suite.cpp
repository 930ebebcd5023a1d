// fuzz/suite.cpp: suites. They are only read: no case runs, so nothing is fetched or written.
#include "fuzz/targets.h"
#include "gates/suite/suite_file.h"
#include "host/serve/generation_settings.h"
#include "host/settings/input.h"

namespace nf::fuzz {
namespace {

Inputs seeds() {
  const std::string digest = '"' + std::string(64, 'a') + '"';
  return {R"({"suite_format": 1, "defaults": {"model": "m.gguf", "prompt": "a", "n-predict": 8.0}, "cases": [
              {"name": "one", "ids": [1, 2], "stop": ["x", "y"], "ignore-eos": true, "optional": true,
               "expect": {"ids": [3], "text": "b", "arithmetic_version": 1, "digest": )" +
              digest + R"(}}], "sha256": {"./m.gguf": )" + digest + "}}",
          R"({"note": "", "cases": [{"name": "a", "gate": "Tokens", "hf-repo": "o/n", "hf-file": "f", "--MODE": "w8a8"},
              {"name": "b", "gate": "distribution", "model": "m", "reference": "../r", "file": "t", "max_kl": 1e-3},
              {"name": "c", "gate": "verify", "model": "/m", "receipt": "r.json"}]})"};
}

void run(const std::string& input) {
  const SuiteFile suite(put("suite.json", input));
  suite.hash();
  for (const SuiteCase& each : suite.cases()) {
    expect(!each.models.empty(), "each case has a model");
    expect(each.settings.id_lists(kIds).size() == each.settings.all(kIds).size(), "each value of ids is one list");
    const bool reads_file = each.settings.has(kGrammarFile) || each.settings.has(kJsonSchemaFile);
    if (each.gate == nullptr && !reads_file) read_request(each.settings);
  }
}

}  // namespace

const Target kSuite{"suite", seeds, run};

}  // namespace nf::fuzz
