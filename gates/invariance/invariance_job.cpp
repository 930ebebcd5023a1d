// gates/invariance/invariance_job.cpp: the invariance gate from its settings to its report.
// Each mode is one item of a sharded job.
#include <numeric>

#include "gates/accuracy/token_gate.h"
#include "gates/gates.h"
#include "gates/invariance/invariance.h"
#include "gates/report/page.h"
#include "host/os/console.h"
#include "host/os/progress.h"
#include "host/settings/configured_model.h"
#include "host/settings/input.h"

namespace nf {
namespace {

constexpr Flag kOneMode{"", "--mode", "MODE", "only lossless, w8a8 or hybrid (default: each that the file can use)"};
constexpr Flag kTokens{"-n", "--tokens", "N",
                       "tokens to run, repeating a short input (default: all of it, and at least 24)"};
constexpr Flag kPortableTokens{"", "--portable-tokens", "N",
                               "how many of them on the slow portable kernels (default 4)"};

constexpr size_t kDefaultTokens = 24;

// The gates' own prompts; with no tokenizer, ids that count up.
std::vector<Token> built_in_tokens(const nf_model& model) {
  std::string text;
  for (const char* prompt : kGatePrompts) text.append(prompt).append("\n");
  if (model.tokenizer_status.ok()) return tokenize(model, text);
  std::vector<Token> ids(model.vocabulary());
  std::iota(ids.begin(), ids.end(), 0);
  return ids;
}

std::string record_of(const InvarianceReport& report, const InvarianceOptions& options) {
  JsonWriter json;
  json.begin_object().member("mode", kModeNames[static_cast<size_t>(options.mode)]);
  json.member("verdict", report.verdict.name()).key("reasons").array(report.verdict.reasons).key("logits_sha256");
  report.trials.empty() ? json.null() : json.value(to_hex(report.logits.bytes));
  json.key("baseline").begin_object().member("kernel", options.kernels[0]->name).member("threads", options.threads);
  json.member("batch", options.batch).member("context", options.capacity).end_object().key("trials").begin_array();
  for (const TrialReport& trial : report.trials) {
    json.begin_object().member("axis", trial.axis).member("name", trial.name).member("rows", trial.rows);
    json.member("verdict", trial.verdict.name()).key("reasons").array(trial.verdict.reasons).key("first_difference");
    trial.first_difference ? json.value(*trial.first_difference) : json.null();
    json.end_object();
  }
  return json.end_array().end_object().text();
}

std::string lines_of(const Json& record, uint32_t tokens) {
  std::string text = styled(padded(printable(record["mode"].string()), 13), Style::kBold) + "logits " +
                     printable(record["logits_sha256"].string("not computed").substr(0, 16)) + ", from";
  for (const Json setting : record["baseline"]) {
    text.append(" ").append(printable(setting.key())).append("=");
    text += setting.is_string() ? printable(setting.string()) : to_text(setting);
  }
  std::string axis;
  for (const Json trial : record["trials"]) {
    const std::string own = printable(trial["axis"].string());
    text += (own == axis ? ", " : "\n  " + padded(own, 11)) + printable(trial["name"].string());
    axis = own;
    if (trial["first_difference"].found()) {
      text += styled(" (differs at position " + to_text(trial["first_difference"]) + ")", Style::kRed);
    } else if (trial["verdict"].string() != "pass") {
      const std::string reason = printable(trial["reasons"].at(0).string(""));
      text += styled(" (" + printable(trial["verdict"].string()) + ": " + reason + ")", Style::kYellow);
    } else if (trial["rows"].count() < tokens) {
      text += " (" + to_text(trial["rows"]) + " of the rows)";
    }
  }
  return text + "\n";
}

GateResult merge(const GateOutput& /*output*/, const Json& job, const std::vector<Json>& records) {
  GateResult result;
  Verdict& verdict = result.verdict;
  verdict.outcome = records.empty() ? Verdict::kSkip : Verdict::kPass;
  Table trials{{"mode", "axis", "trial", "rows", "verdict"}};
  uint64_t rows = 0;
  for (const Json& record : records) {
    if (record["verdict"].string() != "pass" && verdict.outcome != Verdict::kFail) {
      verdict.outcome = record["verdict"].string() == "skip" ? Verdict::kSkip : Verdict::kFail;
    }
    for (const Json reason : record["reasons"]) {
      verdict.reasons.push_back(printable(record["mode"].string()) + ", " + printable(reason.string()));
    }
    for (const Json trial : record["trials"]) {
      rows += trial["rows"].count();
      trials.push_back({printable(record["mode"].string()), printable(trial["axis"].string()),
                        printable(trial["name"].string()), to_text(trial["rows"]),
                        printable(trial["verdict"].string())});
    }
    result.table += lines_of(record, job["tokens"].count());
  }
  result.summary = std::to_string(rows) + " rows of logits compared in " + std::to_string(trials.size() - 1) +
                   " trials of " + to_text(job["tokens"]) + " tokens";
  result.table += "\n" + result.summary + "\n";
  result.page = Page("Invariance", verdict).paragraph(result.summary).table(trials);

  JsonWriter json;
  json.begin_object().member("verdict", verdict.name()).key("reasons").array(verdict.reasons);
  json.member("arithmetic_version", kArithmeticVersion).member("model_sha256", job["model_sha256"].string());
  json.member("tokens", job["tokens"].count()).member("rows", rows).key("modes").begin_array();
  for (const Json& record : records) json.raw(to_text(record));
  result.json = json.end_array().end_object().text();
  return result;
}

GateResult run(const Settings& settings, const GateOutput& output) {
  std::optional<size_t> count;
  if (settings.has(kTokens)) count = settings.integer(kTokens, 0U, 0U, Config::kMaxContext);
  InvarianceOptions options;
  options.portable_tokens = settings.integer(kPortableTokens, options.portable_tokens, 4U, Config::kMaxContext);
  const std::optional<Input> input = optional_input(settings);

  ConfiguredModel loaded(settings);
  const Model& model = loaded.model().weights;
  const std::vector<Token> given = input ? input->prompt(loaded.model(), max<uint64_t>(count.value_or(SIZE_MAX), 1))
                                         : built_in_tokens(loaded.model());
  const size_t default_count = max(input ? given.size() : 0, min<size_t>(kDefaultTokens, model.config.context_length));
  std::vector<Token> tokens(count.value_or(default_count));
  for (size_t i = 0; i < tokens.size(); ++i) tokens[i] = given[i % given.size()];
  const ContextOptions baseline = loaded.open(max<size_t>(tokens.size(), 1), 0).sequence().options();
  options.kernels = {baseline.kernels};
  for (const Kernels* kernels : all_kernels()) {
    if (kernels != baseline.kernels && runs_on(*kernels, detect_cpu())) options.kernels.push_back(kernels);
  }
  options.threads = loaded.threads();
  options.batch = baseline.batch;
  options.capacity = baseline.capacity;

  std::vector<Mode> modes{loaded.mode()};
  if (!settings.has(kMode) && model.quantised_matrices != 0) modes.insert(modes.end(), {Mode::kW8a8, Mode::kHybrid});
  JsonWriter job;
  job.begin_object().member("model_sha256", to_hex(model_hash(loaded.files()).bytes)).member("tokens", tokens.size());
  if (loaded.model().weights.config.long_rope) job.member("long_rope", true);
  job.member("tokens_sha256", to_hex(hash_row(tokens).bytes)).member("portable_tokens", options.portable_tokens);
  job.member("first_mode", kModeNames[static_cast<size_t>(modes[0])]).end_object();

  std::vector<std::string> records;
  ProgressLine progress("gate invariance");
  for (size_t item = 0; item < modes.size(); ++item) {
    if (!output.part().owns(item)) continue;
    options.mode = modes[item];
    options.progress = [&](uint64_t done, uint64_t total) {
      progress.update(item * total + done, modes.size() * total);
    };
    records.push_back(record_of(gate_invariance(model, tokens, options), options));
  }
  return finish_gate(invariance_gate().name, merge, output, job.text(), modes.size(), records);
}

}  // namespace

const Gate& invariance_gate() {
  static const Gate kGate{.name = "gate invariance",
                          .groups = {model_flags(),
                                     {"Input (by default a built-in text)", input_flags().flags},
                                     {"Gate", {kTokens, kPortableTokens, kOut, kShard}},
                                     {"The baseline, which every trial must equal", engine_flags(kOneMode).flags}},
                          .run = run,
                          .merge = merge};
  return kGate;
}

}  // namespace nf
