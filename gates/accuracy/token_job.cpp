// gates/accuracy/token_job.cpp: the tokens gate from its settings to its report. Each prompt is one item of a sharded
// job.
#include <algorithm>

#include "fixedpoint/elementary.h"
#include "gates/accuracy/token_gate.h"
#include "gates/gates.h"
#include "gates/report/page.h"
#include "host/hashing.h"
#include "host/os/progress.h"
#include "host/serve/generation_settings.h"
#include "host/settings/configured_model.h"
#include "host/settings/input.h"

namespace nf {
namespace {

constexpr Flag kTestedMode{"", "--mode", "MODE", "the mode under test: hybrid (the default) or w8a8"};
constexpr Flag kCount{"-n", "--n-predict", "N", "tokens to generate for each prompt (default 64)"};
constexpr Flag kMinAgreement{"", "--min-top1", "X", "fail below this share of equal picks (default 0.9)"};
constexpr Flag kMaxKl{"", "--max-kl", "X", "fail above this mean KL (default 0.003)"};
constexpr Flag kMaxMargin{"", "--max-margin", "X", "fail if a flip overturns a wider gap in logits (default 0.5)"};
constexpr Flag kMinPositions{"", "--min-positions", "N", "fewer positions in the mode never pass (default 32)"};

std::string prompt_record(const nf_model& model, const PromptReport& result) {
  JsonWriter json;
  json.begin_object().key("prompt_ids").array(result.prompt).member("prompt", text_of(model, result.prompt));
  json.key("reference_ids").array(result.reference).member("reference_text", text_of(model, result.reference));
  json.key("candidate_ids").array(result.candidate).member("candidate_text", text_of(model, result.candidate));
  json.member("mean_kl", (result.kl_sum / result.reference.size()).digits(12));
  json.member("eight_bit_products", result.eight_bit_products);
  json.key("first_divergence");
  result.first_divergence ? json.value(*result.first_divergence) : json.null();
  json.key("flips").begin_array();
  for (const Flip& flip : result.flips) {
    json.begin_object().member("index", flip.index).member("reference_id", flip.reference);
    json.member("candidate_id", flip.candidate).member("reference_text", text_of(model, {&flip.reference, 1}));
    json.member("candidate_text", text_of(model, {&flip.candidate, 1}));
    json.member("margin", flip.margin.digits()).end_object();
  }
  return json.end_array().end_object().text();
}

TokenReport totals(const std::vector<Json>& records, bool hybrid) {
  TokenReport report;
  Statistic kl_sum;
  for (const Json& record : records) {
    const auto positions = static_cast<uint32_t>(record["reference_ids"].size());
    report.positions += positions;
    if (hybrid && positions != 0) ++report.lossless_positions;
    report.flips += record["flips"].size();
    report.eight_bit_products += static_cast<uint64_t>(record["eight_bit_products"].integer());
    kl_sum += Statistic::of(statistic_of(record["mean_kl"]).dyadic() * Dyadic{positions, 0});
    for (const Json flip : record["flips"])
      report.widest_margin = max(report.widest_margin, statistic_of(flip["margin"]));
  }
  report.mean_kl = kl_sum / report.positions;
  return report;
}

Table prompt_table(const std::string& mode, const Json& record) {
  Table table{{"prompt", to_text(record["prompt"])}, {"lossless", to_text(record["reference_text"])}};
  if (!record["first_divergence"].found()) {
    table.push_back({mode, std::string("the same ") + count_text(record["candidate_ids"].size(), "token")});
    return table;
  }
  table.push_back({mode, to_text(record["candidate_text"])});
  table.push_back({"diverges", "at token " + to_text(record["first_divergence"])});
  for (const Json flip : record["flips"]) {
    table.push_back({"flip", "at token " + to_text(flip["index"]) + ", " + to_text(flip["reference_text"]) + " to " +
                                 to_text(flip["candidate_text"]) + ", over a margin of " +
                                 statistic_of(flip["margin"]).places(4)});
  }
  return table;
}

Table figures(const TokenReport& report, const TokenLimits& limits) {
  const std::string counts =
      std::to_string(report.positions - report.flips) + " of " + std::to_string(report.positions);
  return {
      {"", "measured", "limit"},
      {"top-1 agreement", std::string() + report.agreement().places(4) + " (" + counts + ")",
       std::string("at least ") + limits.min_agreement.digits(4)},
      {"mean KL", report.mean_kl.digits(3).c_str(), std::string("at most ") + limits.max_kl.digits(4)},
      {"widest flip", report.widest_margin.places(4).c_str(), std::string("at most ") + limits.max_margin.digits(4)},
      {"8-bit products", std::to_string(report.eight_bit_products), "at least 1"}};
}

GateResult merge(const GateOutput& /*output*/, const Json& job, const std::vector<Json>& records) {
  const Json given = job["limits"];
  const TokenLimits limits{statistic_of(given["min_top1"]), statistic_of(given["max_kl"]),
                           statistic_of(given["max_margin"]),
                           given["min_positions"].count(TokenLimits{}.min_positions)};
  const std::string mode = printable(job["mode"].string());
  const TokenReport report = totals(records, mode == kModeNames[NF_HYBRID]);
  GateResult result{.verdict = judge(report, limits, printable(job["idle_reason"].string()))};
  result.summary = std::string("top-1 ") + report.agreement().places(4) + ", mean KL " + report.mean_kl.digits(3);

  JsonWriter json;
  json.begin_object().member("verdict", result.verdict.name()).key("reasons").array(result.verdict.reasons);
  json.member("mode", mode).member("arithmetic_version", kArithmeticVersion);
  json.member("positions", report.positions).member("flips", report.flips).member("top1", report.agreement().digits());
  json.member("mean_kl", report.mean_kl.digits()).member("widest_margin", report.widest_margin.digits());
  json.member("eight_bit_products", report.eight_bit_products).key("limits").raw(to_text(given));
  json.key("prompts").begin_array();
  Page page("The tokens of " + mode + " against lossless", result.verdict);
  page.paragraph("Lossless wrote " + std::to_string(report.positions) + " tokens after the prompts below. At " +
                 std::to_string(report.flips) + " of them " + mode + " would have chosen another, which is a flip.");
  page.explain_kl().heading("Prompts and replies");
  for (const Json& record : records) {
    json.raw(to_text(record));
    page.table(prompt_table(mode, record));
    result.table += plain_text(prompt_table(mode, record)) + "\n";
  }
  result.json = json.end_array().end_object().text();
  result.table += plain_text(figures(report, limits));
  result.page = page;
  return result;
}

std::vector<SessionPair> open_pairs(ConfiguredModel& loaded, size_t count, uint64_t longest, uint32_t more) {
  loaded.check_fits(longest);
  const nf_context_options tested =
      loaded.context_options(loaded.model(), longest + more, max<uint64_t>(longest, count));
  nf_context_options lossless = tested;
  lossless.mode = NF_LOSSLESS;
  std::vector<SessionPair> pairs;
  while (pairs.size() < count) pairs.push_back({{loaded.model(), lossless}, {loaded.model(), tested}});
  return pairs;
}

GateResult run(const Settings& settings, const GateOutput& output) {
  TokenGateOptions options{.ignore_eos = settings.has(kIgnoreEos)};
  options.tokens = settings.integer(kCount, options.tokens, 0U, Config::kMaxContext);
  TokenLimits& limits = options.limits;
  limits = {settings.real(kMinAgreement, limits.min_agreement, 1), settings.real(kMaxKl, limits.max_kl, UINT32_MAX),
            settings.real(kMaxMargin, limits.max_margin, UINT32_MAX),
            settings.integer(kMinPositions, limits.min_positions, 1U, UINT32_MAX)};
  const uint32_t parallel = read_parallel(settings);
  std::vector<Input> inputs = read_inputs(settings);
  if (inputs.empty()) {
    for (const char* text : kGatePrompts) inputs.push_back({text, {}, 0});
  }

  ConfiguredModel loaded(settings, Mode::kHybrid);
  std::vector<std::vector<Token>> prompts;
  size_t longest = 0;
  for (const Input& input : inputs) longest = max(longest, prompts.emplace_back(input.prompt(loaded.model())).size());
  const Shard shard = output.part();
  std::vector<std::vector<Token>> owned;
  for (size_t i = shard.index - 1; i < prompts.size(); i += shard.count) owned.push_back(prompts[i]);
  const std::vector<SessionPair> pairs =
      open_pairs(loaded, std::clamp<size_t>(owned.size(), 1, parallel), longest, options.tokens);
  const Session& candidate = pairs[0].candidate;
  JsonWriter job;
  job.begin_object().member("mode", kModeNames[static_cast<size_t>(loaded.mode())]);
  if (output.shard) job.member("model_sha256", to_hex(model_hash(loaded.files()).bytes));
  if (loaded.model().weights.config.long_rope) job.member("long_rope", true);
  job.member("tokens", options.tokens).member("ignore_eos", options.ignore_eos);
  job.member("context", candidate.sequence().capacity());
  job.member("idle_reason", why_no_products(candidate.sequence()));
  job.key("limits").begin_object().member("min_top1", limits.min_agreement.digits());
  job.member("max_kl", limits.max_kl.digits()).member("max_margin", limits.max_margin.digits());
  job.member("min_positions", limits.min_positions).end_object();
  job.key("prompts").begin_array();
  for (const std::vector<Token>& prompt : prompts) job.array(prompt);

  ProgressLine progress("gate tokens");
  options.progress = [&progress](uint64_t done, uint64_t total) { progress.update(done, total); };
  const TokenReport report = gate_tokens(pairs, owned, options);
  std::vector<std::string> records;
  for (const PromptReport& prompt : report.prompts) records.push_back(prompt_record(loaded.model(), prompt));
  GateResult result =
      finish_gate(tokens_gate().name, merge, output, job.end_array().end_object().text(), prompts.size(), records);
  JsonWriter timings;
  timings.begin_object().member("reference_tps", report.reference_decode.tokens_per_second().places(2));
  timings.member("candidate_tps", report.candidate_decode.tokens_per_second().places(2));
  timings.member("kernel", candidate.sequence().options().kernels->name).member("threads", loaded.threads());
  result.timings = timings.end_object().text();
  return result;
}

}  // namespace

const Gate& tokens_gate() {
  static const Gate kGate{
      .name = "gate tokens",
      .groups = {model_flags(),
                 {"Prompts (any number; by default four built-in ones)", input_flags(Flag::kRepeats).flags},
                 {"Gate",
                  {kCount, kIgnoreEos, kMinAgreement, kMaxKl, kMaxMargin, kMinPositions, kParallel, kOut, kShard}},
                 engine_flags(kTestedMode)},
      .run = run,
      .merge = merge};
  return kGate;
}

}  // namespace nf
