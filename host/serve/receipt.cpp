// host/serve/receipt.cpp: writes and reads receipts.
#include "host/serve/receipt.h"

#include <algorithm>
#include <charconv>
#include <functional>

#include "host/hashing.h"
#include "host/json/json_values.h"
#include "host/settings/logit_bias.h"
#include "host/settings/millionths.h"
#include "host/text/utf8.h"

namespace nf {
namespace {

constexpr uint32_t kMaxFraction = 1000;
constexpr struct Fraction {
  const char* name;
  uint32_t nf_sampling::*millionths;
} kFractions[] = {{"repeat_penalty", &nf_sampling::repeat_penalty},
                  {"top_p", &nf_sampling::top_p},
                  {"min_p", &nf_sampling::min_p},
                  {"temperature", &nf_sampling::temperature}};
// These are written only if they are not 0.
constexpr struct Penalty {
  const char* name;
  int32_t nf_sampling::*millionths;
} kPenalties[] = {{"presence_penalty", &nf_sampling::presence_penalty},
                  {"frequency_penalty", &nf_sampling::frequency_penalty}};

// Many JSON tools round a larger number, so such a seed is written as a string.
constexpr uint64_t kLargestSafeNumber = (uint64_t{1} << 53) - 1;

uint64_t read_seed(const Json& value) {
  const std::string_view digits = value.is_string() ? value.string() : value.number();
  uint64_t seed = 0;
  const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), seed);
  if (error == std::errc{} && end == digits.data() + digits.size()) return seed;
  if (value.is_string() || value.integer() < 0) value.fail("should be a whole number from 0 to 2^64 - 1");
  return static_cast<uint64_t>(value.integer());
}

nf_sampling read_sampler(const Json& sampler) {
  nf_sampling sampling{};
  if (!sampler.is_object()) sampler.fail(sampler.absent() ? "is missing" : "should be an object");
  sampling.ignore_eos = sampler["ignore_eos"].boolean() ? 1 : 0;
  sampling.top_k = sampler["top_k"].count();
  for (const Fraction& fraction : kFractions) {
    const Dyadic value = sampler[fraction.name].real();
    const std::optional<int32_t> millionths = to_millionths(value, kMaxFraction);
    if (value.mantissa < 0 || !millionths) sampler[fraction.name].fail("should be from 0 to 1000");
    sampling.*fraction.millionths = static_cast<uint32_t>(*millionths);
  }
  sampling.seed = read_seed(sampler["seed"]);
  check(check_sampling(sampling), "the receipt's sampler");
  return sampling;
}

std::vector<Token> read_banned(const Json& list, const nf_sampling& sampling) {
  std::vector<Token> banned = read_ids(list);
  if (sampling.ignore_eos == 0 && !banned.empty()) list.fail("should be empty without ignore_eos");
  if (std::adjacent_find(banned.begin(), banned.end(), std::greater_equal<>()) != banned.end()) {
    list.fail("should be in rising order");
  }
  return banned;
}

void read_recorded_constraint(const Json& object, Receipt& receipt) {
  ConstraintSpec& spec = receipt.constraint;
  spec = {.grammar = std::string(object["grammar"].string("")),
          .start_after = std::string(object["start_after"].string("")),
          .opening = std::string(object["opening"].string("")),
          .start_gap = object["start_gap"].count(0),
          .start_optional = object["start_optional"].boolean(false)};
  for (const Json choice : object["choices"]) spec.choices.emplace_back(choice.string());
  if (spec.grammar.empty() == spec.choices.empty()) object.fail(R"(should have either a "grammar" or "choices")");
  if (object["stop_ids"].found()) receipt.stop_tokens = read_ids(object["stop_ids"]);
}

// What format 1 lacks.
void read_later_options(const Json& root, Receipt& receipt) {
  const Json sampler = root["sampler"];
  receipt.banned = read_banned(sampler["banned_ids"], receipt.sampling);
  if (const Json window = sampler["repeat_last_n"]; window.found()) {
    if (window.integer() < NF_WHOLE_CONTEXT || window.integer() == 0 || window.integer() > INT32_MAX)
      window.fail("should be -1, or from 1 to 2^31 - 1");
    receipt.sampling.repeat_window = static_cast<int32_t>(window.integer());
  }
  for (const Penalty& penalty : kPenalties) {
    if (!sampler[penalty.name].found()) continue;
    const std::optional<int32_t> millionths = to_millionths(sampler[penalty.name].real(), kMaxFraction);
    if (!millionths) sampler[penalty.name].fail("should be from -1000 to 1000");
    receipt.sampling.*penalty.millionths = *millionths;
  }
  receipt.logit_bias = read_logit_bias_list(sampler["logit_bias"]);
  if (root["constraint"].found()) read_recorded_constraint(root["constraint"], receipt);
}

}  // namespace

Receipt Receipt::of(const Completion& completion, const Digest& model) {
  const Request& request = completion.request;
  Receipt receipt = of(completion.context, completion.prompt_size, request.sampling, model);
  receipt.logit_bias = request.logit_bias;
  receipt.constraint = request.constraint;
  if (!request.constraint.empty()) receipt.stop_tokens = request.stop_tokens;
  return receipt;
}

Receipt Receipt::of(const nf_context& context, size_t prompt_size, const nf_sampling& sampling, const Digest& model) {
  const Sequence& sequence = context.sequence;
  Receipt receipt{.model = model,
                  .mode = sequence.options().mode,
                  .long_rope = sequence.model().config.long_rope,
                  .sampling = sampling,
                  .tokens = {sequence.tokens().begin(), sequence.tokens().end()},
                  .prompt_size = prompt_size};
  if (sampling.repeat_penalty == 0) receipt.sampling.repeat_penalty = NF_MILLION;  // as the flags spell "off"
  for (auto size = static_cast<uint32_t>(prompt_size); size <= sequence.size(); ++size) {
    receipt.digests.push_back(sequence.digest(size));
  }
  if (sampling.ignore_eos == 0) return receipt;
  std::vector<Token>& banned = receipt.banned.emplace();
  for (Token token = 0; static_cast<uint32_t>(token) < context.model->vocabulary(); ++token) {
    if (context.model->ends_generation(token)) banned.push_back(token);
  }
  return receipt;
}

void Receipt::write_constraint(JsonWriter& out) const {
  out.begin_object();
  constraint.grammar.empty() ? out.key("choices").array(constraint.choices) : out.member("grammar", constraint.grammar);
  if (!constraint.start_after.empty()) out.member("start_after", constraint.start_after);
  if (!constraint.opening.empty()) out.member("opening", constraint.opening);
  if (constraint.start_gap != 0) out.member("start_gap", constraint.start_gap);
  if (constraint.start_optional) out.member("start_optional", true);
  if (!stop_tokens.empty()) out.key("stop_ids").array(stop_tokens);
  out.end_object();
}

std::string Receipt::json() const {
  JsonWriter out(true);
  out.begin_object().member("receipt_format", banned ? kFormat : 1).member("arithmetic_version", arithmetic_version);
  out.member("model_sha256", to_hex(model.bytes)).member("mode", kModeNames[static_cast<size_t>(mode)]);
  if (long_rope) out.member("long_rope", true);
  out.key("sampler").begin_object().member("ignore_eos", sampling.ignore_eos != 0).member("top_k", sampling.top_k);
  for (const Fraction& fraction : kFractions)
    out.key(fraction.name).raw(format_millionths(sampling.*fraction.millionths));
  if (sampling.repeat_window != 0) out.member("repeat_last_n", sampling.repeat_window);
  for (const Penalty& penalty : kPenalties) {
    if (sampling.*penalty.millionths != 0) out.key(penalty.name).raw(format_millionths(sampling.*penalty.millionths));
  }
  if (!logit_bias.empty()) out.key("logit_bias").array(format_logit_bias(logit_bias));
  out.key("seed");
  sampling.seed <= kLargestSafeNumber ? out.value(sampling.seed) : out.value(std::to_string(sampling.seed));
  if (banned) out.key("banned_ids").array(*banned);
  out.end_object();
  if (!constraint.empty()) write_constraint(out.key("constraint"));
  out.key("prompt_ids").array(prompt());
  out.member("prompt_digest", to_hex(digests[0].bytes)).key("ids").array(generated()).key("digests").begin_array();
  for (size_t i = 1; i < digests.size(); ++i) out.value(to_hex(digests[i].bytes));
  return out.end_array().end_object().text() + "\n";
}

Receipt Receipt::read(const Json& root) {
  if (!root.is_object() || root["receipt_format"].absent()) root.fail("is not a receipt: make one with run --receipt");
  const bool records_bans = root["receipt_format"].count() != 1;
  if (records_bans) root["receipt_format"].check_format(kFormat);
  const auto* const name = std::find(std::begin(kModeNames), std::end(kModeNames), lower_case(root["mode"].string()));
  if (name == std::end(kModeNames)) root["mode"].fail("should be lossless, w8a8 or hybrid");
  Receipt receipt{.arithmetic_version = root["arithmetic_version"].count(),
                  .model = read_digest(root["model_sha256"]),
                  .mode = static_cast<Mode>(name - kModeNames),
                  .long_rope = root["long_rope"].boolean(false),
                  .sampling = read_sampler(root["sampler"]),
                  .tokens = read_ids(root["prompt_ids"]),
                  .digests = {read_digest(root["prompt_digest"])}};
  if (records_bans) {
    read_later_options(root, receipt);
  } else if (receipt.sampling.ignore_eos != 0) {
    receipt.banned.reset();
  }
  receipt.prompt_size = receipt.tokens.size();
  if (receipt.tokens.empty()) root["prompt_ids"].fail("should not be empty");
  const std::vector<Token> ids = read_ids(root["ids"]);
  receipt.tokens.insert(receipt.tokens.end(), ids.begin(), ids.end());
  if (root["digests"].size() != ids.size()) {
    root["digests"].fail("should hold one for each of the " + std::to_string(ids.size()) + " ids");
  }
  for (const Json digest : root["digests"]) receipt.digests.push_back(read_digest(digest));
  return receipt;
}

}  // namespace nf
