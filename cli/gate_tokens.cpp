// cli/gate_tokens.cpp: nofloat gate tokens.
#include "cli/commands.h"
#include "cli/engine.h"
#include "cli/gate.h"
#include "cli/input.h"
#include "cli/terminal.h"
#include "gates/token_gate.h"
#include "host/progress.h"

namespace nf::cli {
namespace {

constexpr Flag kTestedMode{"", "--mode", "MODE", "the mode under test: hybrid (the default) or w8a8"};
constexpr Flag kCount{"-n", "--n-predict", "N", "tokens to generate for each prompt (default 64)"};
constexpr Flag kIgnoreEos{"", "--ignore-eos", "", "never pick a token that ends generation"};
constexpr Flag kMinAgreement{"", "--min-top1", "X", "fail below this share of equal picks (default 0.9)"};
constexpr Flag kMaxKl{"", "--max-kl", "X", "fail above this mean KL (default 0.003)"};
constexpr Flag kMaxMargin{"", "--max-margin", "X", "fail if a flip overturns a wider gap in logits (default 0.5)"};

// Control tokens show. Ids stand in for text that the model cannot give.
std::string text_of(const nf_model& model, Span<const Token> tokens) {
  bool known = model.tokenizer_status.ok();
  for (const Token token : tokens) known = known && model.tokenizer.contains(token);
  return known ? detokenize(model, tokens, NF_NO_BOS | NF_SPECIAL) : format_ids(tokens);
}

void add_prompt(JsonWriter& json, const nf_model& model, const PromptReport& result) {
  json.begin_object().key("prompt_ids").array(result.prompt).member("prompt", text_of(model, result.prompt));
  json.key("reference_ids").array(result.reference).member("reference_text", text_of(model, result.reference));
  json.key("candidate_ids").array(result.candidate).member("candidate_text", text_of(model, result.candidate));
  json.member("mean_kl", (result.kl_sum / result.reference.size()).digits()).key("first_divergence");
  result.first_divergence ? json.value(*result.first_divergence) : json.null();
  json.key("flips").begin_array();
  for (const Flip& flip : result.flips) {
    json.begin_object().member("index", flip.index).member("reference_id", flip.reference);
    json.member("candidate_id", flip.candidate).member("margin", flip.margin.digits()).end_object();
  }
  json.end_array().end_object();
}

JsonWriter as_json(const Session& candidate, const TokenReport& report, const TokenLimits& limits) {
  JsonWriter json;
  json.begin_object().member("verdict", report.verdict.name()).key("reasons").array(report.verdict.reasons);
  Engine::describe(candidate, json);
  json.member("positions", report.positions).member("flips", report.flips).member("top1", report.agreement().digits());
  json.member("mean_kl", report.mean_kl.digits()).member("widest_margin", report.widest_margin.digits());
  json.member("eight_bit_products", report.eight_bit_products);
  json.key("limits").begin_object().member("min_top1", limits.min_agreement.digits());
  json.member("max_kl", limits.max_kl.digits()).member("max_margin", limits.max_margin.digits()).end_object();
  json.key("prompts").begin_array();
  for (const PromptReport& result : report.prompts) add_prompt(json, *candidate.handle()->model, result);
  json.end_array().key("timings").begin_object();
  json.member("reference_tps", report.reference_decode.tokens_per_second().places(2));
  json.member("candidate_tps", report.candidate_decode.tokens_per_second().places(2));
  return json.end_object().end_object();
}

std::string prompt_lines(const nf_model& model, const std::string& mode, const PromptReport& result) {
  const auto quoted = [&model](Span<const Token> tokens) { return json_string(text_of(model, tokens)); };
  const auto line = [](const std::string& label, const std::string& value) {
    return "  " + padded(label, 10) + value + "\n";
  };
  std::string text = styled(quoted(result.prompt), Style::kBold) + "\n" + line("lossless", quoted(result.reference));
  if (!result.first_divergence)
    return text + line(mode, "the same " + std::to_string(result.candidate.size()) + " tokens") + "\n";
  text +=
      line(mode, quoted(result.candidate)) + line("diverges", "at token " + std::to_string(*result.first_divergence));
  for (const Flip& flip : result.flips) {
    text += line("flip", "at token " + std::to_string(flip.index) + ", " + quoted({&flip.reference, 1}) + " to " +
                             quoted({&flip.candidate, 1}) + ", over a margin of " + flip.margin.places(4));
  }
  return text + "\n";
}

std::string as_text(const Engine& engine, const Session& candidate, const TokenReport& report,
                    const TokenLimits& limits) {
  const std::string mode = kModeNames[static_cast<size_t>(engine.mode())];
  std::string text;
  for (const PromptReport& result : report.prompts) text += prompt_lines(engine.model(), mode, result);
  const auto add = [&text](const char* label, const std::string& value, const std::string& remark) {
    text += padded(label, 18) + padded(value, 22) + remark + "\n";
  };
  const std::string counts =
      std::to_string(report.positions - report.flips) + " of " + std::to_string(report.positions);
  add("top-1 agreement", std::string() + report.agreement().places(4) + " (" + counts + ")",
      std::string("at least ") + limits.min_agreement.digits(4));
  add("mean KL", report.mean_kl.digits(3).c_str(), std::string("at most ") + limits.max_kl.digits(4));
  add("widest flip", report.widest_margin.places(4).c_str(), std::string("at most ") + limits.max_margin.digits(4));
  add("8-bit products", std::to_string(report.eight_bit_products), "at least 1");
  add("decode, tokens/s", std::string() + report.reference_decode.tokens_per_second().places(1) + " lossless",
      std::string() + report.candidate_decode.tokens_per_second().places(1) + " " + engine.label(candidate));
  return text;
}

GateResult gate(const Arguments& arguments) {
  TokenGateOptions options{.ignore_eos = arguments.has(kIgnoreEos)};
  options.tokens = arguments.integer(kCount, options.tokens, 0U, Config::kMaxContext);
  TokenLimits& limits = options.limits;
  limits = {arguments.real(kMinAgreement, limits.min_agreement, 1), arguments.real(kMaxKl, limits.max_kl, UINT32_MAX),
            arguments.real(kMaxMargin, limits.max_margin, UINT32_MAX)};
  std::vector<Input> inputs = read_inputs(arguments);
  if (inputs.empty()) {
    for (const char* text : kGatePrompts) inputs.push_back({text, {}, 0});
  }

  Engine engine(arguments, Mode::kHybrid);
  std::vector<std::vector<Token>> prompts;
  size_t longest = 0;
  for (const Input& input : inputs) longest = max(longest, prompts.emplace_back(input.prompt(engine.model())).size());
  const Session reference = engine.open(longest, options.tokens, Mode::kLossless);
  const Session candidate = engine.open(longest, options.tokens);
  TokenReport report;
  {
    ProgressLine progress("gate tokens");
    options.progress = [&](uint64_t done, uint64_t total) { progress.update(done, total); };
    report = gate_tokens(reference, candidate, prompts, options);
  }
  return {.verdict = report.verdict,
          .json = as_json(candidate, report, limits).text(),
          .summary = std::string("top-1 ") + report.agreement().places(4) + ", mean KL " + report.mean_kl.digits(3),
          .table = as_text(engine, candidate, report, limits)};
}

}  // namespace

Command gate_tokens_command() {
  return {"gate tokens",
          "Check a fast mode's tokens against a live lossless run",
          "(-m FILE | -hf OWNER/NAME) [-p TEXT]... [flags]",
          {model_flags(),
           {"Prompts (any number; by default four built-in ones)", input_flags().flags},
           {"Gate", {kCount, kIgnoreEos, kMinAgreement, kMaxKl, kMaxMargin, kOut, kJson}},
           engine_flags(kTestedMode)},
          {"nofloat gate tokens -hf HuggingFaceTB/SmolLM2-135M-Instruct",
           R"(nofloat gate tokens -m model.gguf --mode w8a8 -p "Dear Sir," -f prompt.txt --max-kl 1e-3 --json)"},
          run_gate,
          {},
          gate};
}

}  // namespace nf::cli
