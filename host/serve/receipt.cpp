// host/serve/receipt.cpp: writes and reads receipts.
#include "host/serve/receipt.h"

#include <algorithm>
#include <charconv>
#include <functional>

#include "host/hashing.h"
#include "host/json/json_values.h"
#include "host/json/json_writer.h"
#include "host/statistic.h"
#include "host/text/utf8.h"

namespace nf {
namespace {

constexpr int kFractionBits = 40;
constexpr struct Fraction {
  const char* name;
  uint32_t nf_sampling::*millionths;
} kFractions[] = {{"repeat_penalty", &nf_sampling::repeat_penalty},
                  {"top_p", &nf_sampling::top_p},
                  {"min_p", &nf_sampling::min_p},
                  {"temperature", &nf_sampling::temperature}};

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
    if (value.mantissa < 0 || Statistic::of({1000, 0}) < Statistic::of(value)) {
      sampler[fraction.name].fail("should be from 0 to 1000");
    }
    sampling.*fraction.millionths =
        static_cast<uint32_t>(multiply_saturating(value.to_fixed(kFractionBits), NF_MILLION, kFractionBits));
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

}  // namespace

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

std::string Receipt::json() const {
  JsonWriter out(true);
  out.begin_object().member("receipt_format", banned ? kFormat : 1).member("arithmetic_version", arithmetic_version);
  out.member("model_sha256", to_hex(model.bytes)).member("mode", kModeNames[static_cast<size_t>(mode)]);
  if (long_rope) out.member("long_rope", true);
  out.key("sampler").begin_object().member("ignore_eos", sampling.ignore_eos != 0).member("top_k", sampling.top_k);
  for (const Fraction& fraction : kFractions) {
    out.member(fraction.name, Statistic::ratio(sampling.*fraction.millionths, NF_MILLION).digits(10));
  }
  out.key("seed");
  sampling.seed <= kLargestSafeNumber ? out.value(sampling.seed) : out.value(std::to_string(sampling.seed));
  if (banned) out.key("banned_ids").array(*banned);
  out.end_object().key("prompt_ids").array(prompt());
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
    receipt.banned = read_banned(root["sampler"]["banned_ids"], receipt.sampling);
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
