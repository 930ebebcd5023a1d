// gates/inspect/probe_job.cpp: `probe` from its settings to its report.
#include "gates/gates.h"
#include "gates/inspect/inspect_settings.h"
#include "gates/inspect/probe_report.h"
#include "host/os/progress.h"

namespace nf {
namespace {

constexpr Flag kMaxCosine{"", "--max-cosine", "X", "a mean cosine above this is a collapse (default 0.98)"};

GateResult run(const Settings& settings, const GateOutput& /*output*/) {
  ProgressLine progress("probe");
  ProbeOptions options{.progress = [&](uint64_t done, uint64_t total) { progress.update(done, total); }};
  options.max_cosine = settings.real(kMaxCosine, options.max_cosine, 1);
  const std::optional<Input> input = optional_input(settings);
  ConfiguredModel loaded(settings);
  const std::vector<Token> tokens = input ? input->prompt(loaded.model()) : unrelated_tokens(loaded.model());
  const Runner runner = runner_for(settings, loaded, tokens);
  options.selection = read_selection(settings, runner.model, tokens.size());
  const Probe result = probe(runner, tokens, options);
  const ProbeReport report{result, tokens, options.max_cosine};
  return {result.verdict, report.json(), report.summary(), report.text(), report.page()};
}

}  // namespace

const Gate& probe_gate() {
  static const Gate kGate{.name = "probe",
                          .groups = {model_flags(),
                                     {"Input (by default a built-in text of unrelated words)", input_flags().flags},
                                     {"Probe", {kLayers, kPositions, kMaxCosine, kHybridSplit, kOut}},
                                     engine_flags()},
                          .run = run};
  return kGate;
}

}  // namespace nf
