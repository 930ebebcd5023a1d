// host/settings/logit_bias.cpp: parses and writes a token's id with its bias.
#include "host/settings/logit_bias.h"

#include <charconv>

#include "host/settings/millionths.h"

namespace nf {
namespace {

constexpr uint32_t kMaxBias = 1000;
constexpr const char* kBiasForm = "a token id and a bias from -1000 to 1000, as in 13+1.5, 13-2 or 13-inf";

std::optional<Token> parse_token(std::string_view digits) {
  Token token = 0;
  const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), token);
  return error == std::errc{} && end == digits.data() + digits.size() && token >= 0 ? std::optional(token)
                                                                                    : std::nullopt;
}

std::optional<nf_logit_bias> parse_bias(std::string_view text) {
  const size_t sign = text.find_first_of("+-");
  const std::optional<Token> token = parse_token(text.substr(0, sign));
  if (!token || sign == std::string_view::npos) return {};
  const std::string amount = lower_case(text.substr(sign));
  const std::optional<int32_t> bias =
      amount == "-inf" || amount == "-infinity" ? NF_BAN : parse_millionths(amount, kMaxBias);
  return bias ? std::optional(nf_logit_bias{*token, *bias}) : std::nullopt;
}

}  // namespace

std::vector<nf_logit_bias> read_logit_bias(const Settings& settings) {
  std::vector<nf_logit_bias> biases;
  for (const std::string& text : settings.all(kLogitBias)) {
    if (const std::optional<nf_logit_bias> bias = parse_bias(text)) {
      biases.push_back(*bias);
      continue;
    }
    if (!text.starts_with('{'))
      settings.refuse(kLogitBias, std::string("--logit-bias takes ") + kBiasForm + ", not \"" + printable(text) + "\"");
    try {
      const std::vector<nf_logit_bias> more = read_logit_bias(JsonDocument(text, kLogitBias.long_name).root());
      biases.insert(biases.end(), more.begin(), more.end());
    } catch (const Error& error) {
      settings.refuse(kLogitBias, error.what());
    }
  }
  return biases;
}

std::vector<nf_logit_bias> read_logit_bias(const Json& object) {
  if (object.found() && !object.is_object()) object.fail("should be an object whose keys are token ids");
  std::vector<nf_logit_bias> biases;
  for (const Json member : object) {
    const std::optional<Token> token = parse_token(member.key());
    if (!token) member.fail("is not a token id");
    const bool bans = member.kind() == Json::Kind::kBool && !member.boolean();
    const std::optional<int32_t> bias = bans ? NF_BAN : to_millionths(member.real(), kMaxBias);
    if (!bias) member.fail("should be from -1000 to 1000, or false");
    biases.push_back({*token, *bias});
  }
  return biases;
}

std::vector<std::string> format_logit_bias(Span<const nf_logit_bias> biases) {
  std::vector<std::string> texts;
  for (const auto& [token, bias] : biases) {
    texts.push_back(std::to_string(token).append(bias < 0 ? "" : "+"));
    texts.back().append(bias == NF_BAN ? "-inf" : format_millionths(bias));
  }
  return texts;
}

std::vector<nf_logit_bias> read_logit_bias_list(const Json& list) {
  if (list.found() && !list.is_array()) list.fail("should be a list");
  std::vector<nf_logit_bias> biases;
  for (const Json entry : list) {
    const std::optional<nf_logit_bias> bias = parse_bias(entry.string());
    if (!bias) entry.fail(std::string("should be ") + kBiasForm);
    biases.push_back(*bias);
  }
  return biases;
}

}  // namespace nf
