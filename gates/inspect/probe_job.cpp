// gates/inspect/probe_job.cpp: nofloat probe.
#include "cli/commands.h"
#include "gates/report/gate.h"
#include "gates/inspect/inspect_settings.h"
#include "gates/inspect/probe_report.h"
#include "host/os/progress.h"

namespace nf::cli {
namespace {

constexpr Flag kMaxCosine{"", "--max-cosine", "X", "a mean cosine above this is a collapse (default 0.98)"};

GateResult gate(const Arguments& arguments) {
  ProgressLine progress("probe");
  ProbeOptions options{.progress = [&](uint64_t done, uint64_t total) { progress.update(done, total); }};
  options.max_cosine = arguments.real(kMaxCosine, options.max_cosine, 1);
  const std::optional<Input> input = optional_input(arguments);
  Engine engine(arguments);
  const std::vector<Token> tokens = input ? input->prompt(engine.model()) : unrelated_tokens(engine.model());
  const Runner runner = runner_for(arguments, engine, tokens);
  options.selection = read_selection(arguments, runner.model, tokens.size());
  const Probe result = probe(runner, tokens, options);
  const ProbeReport report{result, tokens, options.max_cosine};
  return {result.verdict, report.json(), report.summary(), report.text(), report.page()};
}

}  // namespace

Command probe_command() {
  return {
      .name = "probe",
      .summary = "Check each layer for a collapsed KV cache",
      .usage = "(-m FILE | -hf OWNER/NAME) [flags]",
      .groups = {model_flags(),
                 {"Input (by default a built-in text of unrelated words)", input_flags().flags},
                 {"Probe", {kLayers, kPositions, kMaxCosine, kHybridSplit, kOut, kJson}},
                 engine_flags()},
      .examples = {"nofloat probe -m model.gguf", "nofloat probe -m model.gguf -f text.txt --layer 0-3 --out report"},
      .run = run_gate,
      .gate = gate};
}

}  // namespace nf::cli
