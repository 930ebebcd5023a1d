// gates/inspect/diff_job.cpp: `diff` from its settings to its report.
#include <charconv>

#include "gates/gates.h"
#include "gates/inspect/diff_report.h"
#include "gates/inspect/inspect_settings.h"
#include "host/os/progress.h"

namespace nf {
namespace {

constexpr Flag kTestedMode{"", "--mode", "MODE", "the mode under test (default: lossless, or w8a8 against lossless)"};
constexpr Flag kReferenceMode{"", "--reference-mode", "MODE", "another mode (default: lossless)"};
constexpr Flag kReference{"", "--reference", "FILE", "another GGUF file of the same shape"};
constexpr Flag kDumps{"", "--dumps", "DIR", "another engine's .npy files, named as by trace --out"};
constexpr Flag kPlain{"", "--plain", "", "the portable kernels, one token and one step at a time"};
constexpr Flag kFormat{"", "--fraction-bits", "[STEP=]N",
                       "of integer dumps (default: 24, and 20 for logits); may be repeated", Flag::kRepeats};
constexpr Flag kTolerance{"", "--tolerance", "X", "the largest own error of a step (default: what rounding explains)"};

std::map<Step, int> read_formats(const Settings& settings) {
  std::map<Step, int> formats;
  std::optional<int> others;
  for (const std::string& word : settings.all(kFormat)) {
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
Diff diff_live(const Settings& settings, ConfiguredModel& loaded, const Runner& tested, Span<const Token> tokens,
               DiffOptions options, std::string& sides) {
  std::optional<LoadedModel> other;
  if (settings.has(kReference)) {
    const std::string path = settings.required(kReference);
    check(other.emplace(path, loaded.model_options()).handle().weights_status, path);
    check_tokens(tokens, other->handle().vocabulary());
    options.weight_rounding = weight_rounding(loaded.files().parts(), other->files().parts());
  }
  Runner reference{other ? other->handle().weights : tested.model, tested.options, tested.split};
  reference.options.mode = static_cast<Mode>(settings.choice(kReferenceMode, 0, kModeNames));
  if (!other && reference.options.mode == tested.options.mode) {
    throw Error("both sides are " + mode_name(tested) + ": give another --mode, or --reference, --dumps or --plain");
  }
  sides += (other ? "the reference file in " : "") + mode_name(reference);
  Diff diff = diff_runs(tested, reference, tokens, options);
  if (other && reference.options.mode == tested.options.mode && diff.verdict.outcome == Verdict::kPass &&
      model_hash(other->files()) == model_hash(loaded.files())) {
    diff.verdict = {Verdict::kSkip, {"the reference is the same file, in the same mode"}};
  }
  return diff;
}

GateResult run(const Settings& settings, const GateOutput& /*output*/) {
  const bool live = settings.has(kReference) || settings.has(kReferenceMode);
  const int references = int{live} + int{settings.has(kDumps)} + int{settings.has(kPlain)};
  if (references > 1) throw Error("give one reference: --reference and --reference-mode, or --dumps, or --plain");
  if (settings.has(kFormat) && !settings.has(kDumps)) throw Error("--fraction-bits goes with --dumps DIR");
  ProgressLine progress("diff");
  DiffOptions options{.progress = [&](uint64_t done, uint64_t total) { progress.update(done, total); }};
  if (settings.has(kTolerance)) options.tolerance = settings.real(kTolerance, {}, UINT32_MAX);
  const std::optional<Input> input = optional_input(settings);
  std::optional<DumpReader> dumps;
  if (settings.has(kDumps)) dumps.emplace(settings.required(kDumps), read_formats(settings));
  if (dumps && !input && dumps->tokens().empty()) throw Error("the dumps have no ids.npy: give their input, as --ids");

  ConfiguredModel loaded(settings, references == 0 ? Mode::kW8a8 : Mode::kLossless);
  const nf_model& model = loaded.model();
  const std::vector<Token> tokens = input ? input->prompt(model) : dumps ? dumps->tokens() : unrelated_tokens(model);
  const Runner tested = runner_for(settings, loaded, tokens);
  const Selection shown = read_selection(settings, tested.model, tokens.size());
  std::string sides = mode_name(tested) + " against ";
  Diff diff;
  if (dumps) {
    sides += "the dumps";
    options.weight_rounding = weight_rounding(loaded.files().parts());
    diff = diff_dumps(tested, *dumps, tokens, options);
  } else if (settings.has(kPlain)) {
    sides += "its plain evaluation";
    diff = diff_plain(tested, tokens, options);
  } else {
    diff = diff_live(settings, loaded, tested, tokens, options, sides);
  }
  const DiffReport report{diff, sides, tokens, shown};
  return {diff.verdict, report.json(), report.summary(), report.text(), report.page()};
}

}  // namespace

const Gate& diff_gate() {
  static const Gate kGate{.name = "diff",
                          .groups = {model_flags(),
                                     {"Compare with", {kReferenceMode, kReference, kDumps, kPlain}},
                                     {"Input (by default the dumps' ids.npy, or a built-in text)", input_flags().flags},
                                     {"Comparison", {kTolerance, kFormat, kHybridSplit}},
                                     {"Report (the verdict is always of every step)", {kLayers, kSteps, kOut}},
                                     engine_flags(kTestedMode)},
                          .run = run};
  return kGate;
}

}  // namespace nf
