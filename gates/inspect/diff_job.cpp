// gates/inspect/diff_job.cpp: nofloat diff.
#include <charconv>

#include "cli/commands.h"
#include "gates/report/gate.h"
#include "gates/inspect/inspect_settings.h"
#include "gates/inspect/diff_report.h"
#include "host/os/progress.h"

namespace nf::cli {
namespace {

constexpr Flag kTestedMode{"", "--mode", "MODE", "the mode under test (default: lossless, or w8a8 against lossless)"};
constexpr Flag kReferenceMode{"", "--reference-mode", "MODE", "another mode (default: lossless)"};
constexpr Flag kReference{"", "--reference", "FILE", "another GGUF file of the same shape"};
constexpr Flag kDumps{"", "--dumps", "DIR", "another engine's .npy files, named as by trace --out"};
constexpr Flag kPlain{"", "--plain", "", "the portable kernels, one token and one step at a time"};
constexpr Flag kFormat{"", "--fraction-bits", "[STEP=]N",
                       "of integer dumps (default: 24, and 20 for logits); may be repeated", Flag::kRepeats};
constexpr Flag kTolerance{"", "--tolerance", "X", "the largest own error of a step (default: what rounding explains)"};

std::map<Step, int> read_formats(const Arguments& arguments) {
  std::map<Step, int> formats;
  std::optional<int> others;
  for (const std::string& word : arguments.all(kFormat)) {
    const size_t start = word.find('=') + 1;
    int bits = 0;
    const auto [stop, error] = std::from_chars(word.data() + start, word.data() + word.size(), bits);
    if (error != std::errc{} || stop != word.data() + word.size() || bits < -22 || bits > 62) {
      throw Error("--fraction-bits takes N or STEP=N, with N from -22 to 62, not \"" + printable(word) + "\"");
    }
    if (start == 0 && !others) others = bits;
    const int first = start == 0 ? *others : formats.emplace(step_named(word.substr(0, start - 1)), bits).first->second;
    if (first != bits)
      throw Error("--fraction-bits " + printable(word) + " contradicts the earlier " + std::to_string(first));
  }
  for (size_t step = 0; others && step < std::size(kStepNames); ++step)
    formats.emplace(static_cast<Step>(step), *others);
  return formats;
}

std::string mode_name(const Runner& runner) { return kModeNames[static_cast<size_t>(runner.options.mode)]; }

// Against another mode, another file, or both.
Diff diff_live(const Arguments& arguments, Engine& engine, const Runner& tested, Span<const Token> tokens,
               DiffOptions options, std::string& sides) {
  std::optional<LoadedModel> other;
  if (arguments.has(kReference)) {
    const std::string path = arguments.required(kReference);
    check(other.emplace(path, engine.model_options()).handle().weights_status, path);
    check_tokens(tokens, other->handle().vocabulary());
    options.weight_rounding = weight_rounding(engine.files().parts(), other->files().parts());
  }
  Runner reference{other ? other->handle().weights : tested.model, tested.options, tested.split};
  reference.options.mode = static_cast<Mode>(arguments.choice(kReferenceMode, 0, kModeNames));
  if (!other && reference.options.mode == tested.options.mode) {
    throw Error("both sides are " + mode_name(tested) + ": give another --mode, or --reference, --dumps or --plain");
  }
  sides += (other ? "the reference file in " : "") + mode_name(reference);
  Diff diff = diff_runs(tested, reference, tokens, options);
  if (other && reference.options.mode == tested.options.mode && diff.verdict.outcome == Verdict::kPass &&
      model_hash(other->files()) == model_hash(engine.files())) {
    diff.verdict = {Verdict::kSkip, {"the reference is the same file, in the same mode"}};
  }
  return diff;
}

GateResult gate(const Arguments& arguments) {
  const bool live = arguments.has(kReference) || arguments.has(kReferenceMode);
  const int references = int{live} + int{arguments.has(kDumps)} + int{arguments.has(kPlain)};
  if (references > 1) throw Error("give one reference: --reference and --reference-mode, or --dumps, or --plain");
  if (arguments.has(kFormat) && !arguments.has(kDumps)) throw Error("--fraction-bits goes with --dumps DIR");
  ProgressLine progress("diff");
  DiffOptions options{.progress = [&](uint64_t done, uint64_t total) { progress.update(done, total); }};
  if (arguments.has(kTolerance)) options.tolerance = arguments.real(kTolerance, {}, UINT32_MAX);
  const std::optional<Input> input = optional_input(arguments);
  std::optional<DumpReader> dumps;
  if (arguments.has(kDumps)) dumps.emplace(arguments.required(kDumps), read_formats(arguments));
  if (dumps && !input && dumps->tokens().empty()) throw Error("the dumps have no ids.npy: give their input, as --ids");

  Engine engine(arguments, references == 0 ? Mode::kW8a8 : Mode::kLossless);
  const nf_model& model = engine.model();
  const std::vector<Token> tokens = input ? input->prompt(model) : dumps ? dumps->tokens() : unrelated_tokens(model);
  const Runner tested = runner_for(arguments, engine, tokens);
  const Selection shown = read_selection(arguments, tested.model, tokens.size());
  std::string sides = mode_name(tested) + " against ";
  Diff diff;
  if (dumps) {
    sides += "the dumps";
    options.weight_rounding = weight_rounding(engine.files().parts());
    diff = diff_dumps(tested, *dumps, tokens, options);
  } else if (arguments.has(kPlain)) {
    sides += "its plain evaluation";
    diff = diff_plain(tested, tokens, options);
  } else {
    diff = diff_live(arguments, engine, tested, tokens, options, sides);
  }
  const DiffReport report{diff, sides, tokens, shown};
  return {diff.verdict, report.json(), report.summary(), report.text(), report.page()};
}

}  // namespace

Command diff_command() {
  return {.name = "diff",
          .summary = "Find the first step that differs from another mode, file or engine",
          .usage = "(-m FILE | -hf OWNER/NAME) [--reference FILE | --dumps DIR | --plain] [flags]",
          .groups = {model_flags(),
                     {"Compare with", {kReferenceMode, kReference, kDumps, kPlain}},
                     {"Input (by default the dumps' ids.npy, or a built-in text)", input_flags().flags},
                     {"Comparison", {kTolerance, kFormat, kHybridSplit}},
                     {"Report (the verdict is always of every step)", {kLayers, kSteps, kOut, kJson}},
                     engine_flags(kTestedMode)},
          .examples = {"nofloat diff -m model.gguf --mode w8a8 --out report",
                       "nofloat diff -m converted.gguf --reference original.gguf",
                       "nofloat diff -m model.gguf --dumps dumps", "nofloat diff -m model.gguf --plain --ids 1,2,3"},
          .run = run_gate,
          .gate = gate};
}

}  // namespace nf::cli
