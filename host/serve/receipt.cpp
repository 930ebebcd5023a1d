// host/serve/receipt.cpp: writes, reads and replays receipts.
#include "host/serve/receipt.h"

#include <algorithm>
#include <charconv>
#include <functional>

#include "gates/receipt/receipt_migration.h"
#include "host/hashing.h"
#include "host/json/json_writer.h"
#include "host/session.h"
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

nf_sampling read_sampling(const Json& sampler) {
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

std::vector<Token> earlier_ends(const nf_model& model) {
  return format_1_end_tokens(model.files[0], model.vocabulary());
}

// A receipt that could ban any token could be made to show any reply. Returns kNoToken if all are end tokens.
Token wrongly_banned(const nf_model& model, const std::vector<Token>& banned) {
  std::optional<std::vector<Token>> earlier;
  for (const Token token : banned) {
    if (static_cast<uint32_t>(token) < model.vocabulary() && model.ends_generation(token)) continue;
    if (!earlier) earlier = earlier_ends(model);
    if (!std::binary_search(earlier->begin(), earlier->end(), token)) return token;
  }
  return kNoToken;
}

}  // namespace

std::string other_arithmetic(std::string_view subject, uint32_t found) {
  return std::string(subject) + " is of arithmetic version " + std::to_string(found) + ", and this build has version " +
         std::to_string(kArithmeticVersion);
}

Digest read_digest(const Json& value) {
  const std::string_view text = value.string();
  Digest digest{};
  bool good = text.size() == 2 * sizeof digest;
  for (size_t i = 0; good && i < sizeof digest; ++i) {
    const char* const end = text.data() + 2 * i + 2;
    good = std::from_chars(end - 2, end, digest.bytes[i], 16).ptr == end;
  }
  if (!good) value.fail("should be 64 hexadecimal digits");
  return digest;
}

std::vector<Token> read_ids(const Json& list) {
  if (!list.is_array()) list.fail(list.absent() ? "is missing" : "should be a list of token ids");
  std::vector<Token> ids;
  for (const Json id : list) {
    if (id.count() > INT32_MAX) id.fail("is too large for a token id");
    ids.push_back(static_cast<Token>(id.count()));
  }
  return ids;
}

std::string name_token(const nf_model& model, Token token) {
  std::string id = "id " + std::to_string(token);
  if (!model.tokenizer_status.ok() || !model.tokenizer.contains(token)) return id;
  return id + " " + json_string(detokenize(model, {&token, 1}, NF_NO_BOS | NF_SPECIAL));
}

Numeral margin_between(Span<const int32_t> logits, Token above, Token below) {
  return to_places(int64_t{logits[static_cast<size_t>(above)]} - logits[static_cast<size_t>(below)], kLogitFractionBits,
                   6);
}

Receipt Receipt::of(const nf_context& context, size_t prompt_size, const nf_sampling& sampling, const Digest& model) {
  nf_sampling without_ban = sampling;
  without_ban.ignore_eos = 0;
  Receipt receipt = of(context.sequence, prompt_size, without_ban, model);
  if (sampling.ignore_eos == 0) return receipt;
  receipt.sampling.ignore_eos = 1;
  std::vector<Token>& banned = receipt.banned.emplace();
  for (Token token = 0; static_cast<uint32_t>(token) < context.model->vocabulary(); ++token) {
    if (context.model->ends_generation(token)) banned.push_back(token);
  }
  return receipt;
}

Receipt Receipt::of(const Sequence& sequence, size_t prompt_size, const nf_sampling& sampling, const Digest& model) {
  if (sampling.ignore_eos != 0) throw Error("a receipt with ignore_eos needs the model's end tokens");
  Receipt receipt{.model = model,
                  .mode = sequence.options().mode,
                  .sampling = sampling,
                  .tokens = {sequence.tokens().begin(), sequence.tokens().end()},
                  .prompt_size = prompt_size};
  if (sampling.repeat_penalty == 0) receipt.sampling.repeat_penalty = NF_MILLION;  // as the flags spell "off"
  for (auto size = static_cast<uint32_t>(prompt_size); size <= sequence.size(); ++size) {
    receipt.digests.push_back(sequence.digest(size));
  }
  return receipt;
}

std::string Receipt::json() const {
  JsonWriter out(true);
  out.begin_object().member("receipt_format", banned ? kFormat : 1).member("arithmetic_version", arithmetic_version);
  out.member("model_sha256", to_hex(model.bytes)).member("mode", kModeNames[static_cast<size_t>(mode)]);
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
                  .sampling = read_sampling(root["sampler"]),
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

Replay replay(const Receipt& receipt, nf_context& context, const Progress& progress) {
  const nf_model& model = *context.model;
  Sequence& sequence = context.sequence;
  const size_t width = model.vocabulary();
  const size_t prompt_size = receipt.prompt_size;
  if (receipt.generated().empty()) return {{Verdict::kSkip, {"the receipt holds no generated token"}}};

  Replay result{{Verdict::kPass, {}}};
  const auto differs_at = [&](size_t position, const std::string& how) {
    if (position >= result.first_difference.value_or(SIZE_MAX)) return;
    const std::string part =
        position < prompt_size ? "in the prompt" : "ids[" + std::to_string(position - prompt_size) + "]";
    result = {{Verdict::kFail, {"position " + std::to_string(position) + " (" + part + ") differs: " + how}}, position};
  };

  Span<const Token> tokens = receipt.tokens;
  for (size_t position = 0; position < tokens.size(); ++position) {
    if (static_cast<size_t>(tokens[position]) < width) continue;
    differs_at(position, "the model has no token " + std::to_string(tokens[position]));
    tokens = tokens.first(position);
  }
  if (tokens.size() < prompt_size) return result;

  const std::vector<Token> banned = receipt.banned ? *receipt.banned : earlier_ends(model);
  if (const Token token = receipt.banned ? wrongly_banned(model, banned) : kNoToken; token != kNoToken) {
    return {{Verdict::kFail, {"the receipt bans " + name_token(model, token) + ", which is no end token"}}};
  }
  if (banned.size() > Sampler::kMaxBanned) throw Error("the model has too many end tokens to ignore");
  for_each_rows(sequence, tokens, {prompt_size, prompt_size - 1}, [&](size_t position, Span<const int32_t> rows) {
    for (size_t next = position + 1; !rows.empty() && next < tokens.size(); ++next, rows = rows.from(width)) {
      const Span<const int32_t> row = rows.first(width);
      const Token pick =
          context.sampler[0].pick(*sequence.options().kernels, row, tokens.first(next), receipt.sampling, banned);
      if (pick == tokens[next]) continue;
      differs_at(next, "the receipt has " + name_token(model, tokens[next]) + ", and the sampler picks " +
                           name_token(model, pick) + ", with a margin of " + margin_between(row, pick, tokens[next]));
    }
    if (progress) progress(sequence.size(), tokens.size());
  });

  if (!(sequence.digest(static_cast<uint32_t>(prompt_size)) == receipt.digests[0])) {
    return {{Verdict::kFail, {"the prompt or the mode is not the one that the receipt was made with"}}};
  }
  for (size_t position = prompt_size; position < tokens.size(); ++position) {
    if (sequence.digest(static_cast<uint32_t>(position + 1)) == receipt.digests[position + 1 - prompt_size]) continue;
    differs_at(position, "the token is the sampler's pick, but the digest of the arithmetic behind it is another");
    break;
  }
  return result;
}

}  // namespace nf
