// gates/peer/top_logprobs.cpp: matches tokens by their bytes, and fills in the tail.
#include "gates/peer/top_logprobs.h"

#include <algorithm>
#include <charconv>
#include <utility>

#include "fixedpoint/elementary.h"
#include "host/json/json_writer.h"
#include "host/session.h"
#include "host/text/utf8.h"

namespace nf {
namespace {

constexpr int kLogprobBits = Distribution::kLogProbabilityBits;
constexpr int64_t kLeastLogprob =
    -(int64_t{1000} << kLogprobBits);  // servers write -9999 or -3e38 for an impossible token

int64_t logprob_of(const Json& value) {
  const Dyadic real = value.real();
  if (real.mantissa > 0 && real.integer_bits() > -8) value.fail("is above 0, so it is no log-probability");
  if (real.mantissa >= 0) return 0;
  return real.integer_bits() > 10 ? kLeastLogprob : max(real.to_fixed(kLogprobBits), kLeastLogprob);
}

// In Q61.
int64_t probability_of(int64_t logprob) {
  return exp(max(logprob, kLeastLogprob) << (kLogBits - kLogprobBits)).to_fixed(kUnitBits);
}

// Whether the bytes are whole characters. Servers lose or replace others.
bool is_whole_text(std::string_view bytes) {
  if (bytes.find("\xEF\xBF\xBD") != std::string_view::npos) return false;
  while (!bytes.empty() && valid_character_length(bytes) != 0) bytes.remove_prefix(valid_character_length(bytes));
  return bytes.empty();
}

}  // namespace

Token ListedToken::meaning(const Distribution& reference) const {
  return std::ranges::min(meanings, {}, [&](Token token) { return abs(reference.log_probability(token) - logprob); });
}

void TopRow::fill(const Distribution& reference, Span<int32_t> logits) const {
  constexpr int64_t kRounding = kUnit >> 17;  // in a sum of log-probabilities that were written as float32 or in Q20
  std::map<Token, int64_t> known;
  for (ListedToken one : listed) {
    std::erase_if(one.meanings, [&known](Token token) { return known.contains(token); });
    if (!one.meanings.empty()) known[one.meaning(reference)] = one.logprob;
  }
  int64_t peer_rest = kUnit;
  int64_t own_rest = kUnit;
  for (const auto& [token, logprob] : known) {
    peer_rest = max(peer_rest - probability_of(logprob), int64_t{0});
    own_rest -= probability_of(reference.log_probability(token));
  }
  own_rest = max(own_rest, int64_t{1});
  peer_rest = std::clamp(own_rest, peer_rest - kRounding, peer_rest + kRounding);
  const int64_t shift = (ln({peer_rest, 0}) - ln({own_rest, 0})) >> (kLogBits - kLogprobBits);

  const auto set = [logits](Token token, int64_t logprob) {
    logits[static_cast<size_t>(token)] =
        static_cast<int32_t>(round_shift(max(logprob, kLeastLogprob), kLogprobBits - kLogitFractionBits));
  };
  const auto set_unlisted = [&](Token token, int64_t most) {
    set(token, min(reference.log_probability(token) + shift, most));
  };
  for (size_t i = 0; i < logits.size(); ++i) set_unlisted(static_cast<Token>(i), ceiling);
  // The older layout has room for each text once, so a likely token may be missing from it.
  for (const ListedToken& one : listed) {
    for (const Token token : one.meanings) set_unlisted(token, 0);
  }
  for (const auto& [token, logprob] : known) set(token, logprob);
}

ReplyReader::ReplyReader(const nf_model& model) : model_(model) {
  check(model.tokenizer_status, "cannot read a server's tokens");
  for (Token token = 0; model.tokenizer.contains(token) && static_cast<size_t>(token) < model.vocabulary(); ++token)
    by_bytes_[bytes_of_token(token)].push_back(token);
}

std::string ReplyReader::bytes_of_token(Token token) const {
  return model_.tokenizer.contains(token) ? detokenize(model_, {&token, 1}, NF_SPECIAL | NF_CONTINUE) : "";
}

// A name is the token's text, or "bytes:\xe2\x80", or "token_id:7".
ReplyReader::Entry ReplyReader::entry_of(std::string_view name, const Json& logprob) {
  Entry entry{{}, {}, logprob_of(logprob)};
  if (constexpr std::string_view kId = "token_id:"; name.starts_with(kId)) {
    std::from_chars(name.data() + kId.size(), name.data() + name.size(), entry.id.emplace());
  } else if (constexpr std::string_view kBytes = "bytes:"; name.starts_with("bytes:\\x")) {
    for (name.remove_prefix(kBytes.size()); !name.empty();) {
      auto byte = static_cast<uint8_t>(name[0]);
      const bool is_escape = name.starts_with("\\x") && name.size() >= 4;
      if (is_escape) std::from_chars(name.data() + 2, name.data() + 4, byte, 16);
      entry.bytes += static_cast<char>(byte);
      name.remove_prefix(is_escape ? 4 : 1);
    }
  } else {
    entry.bytes = name;
  }
  return entry;
}

ReplyReader::Entry ReplyReader::entry_of(const Json& object) {
  Entry entry = entry_of(object["token"].string(), object["logprob"]);
  if (!entry.id && object["bytes"].found()) {
    entry.bytes.clear();
    for (const Json byte : object["bytes"]) entry.bytes += static_cast<char>(byte.count());
  }
  if (object["id"].found()) entry.id = object["id"].count();
  return entry;
}

// The tokens that it may be; none if it cannot be told. A control token often comes with no text.
std::vector<Token> ReplyReader::find(const Entry& entry, std::string& foreign) const {
  if (!entry.id) {
    if (const auto known = by_bytes_.find(entry.bytes); known != by_bytes_.end() && !entry.bytes.empty())
      return known->second;
    if (!entry.bytes.empty() && is_whole_text(entry.bytes))
      foreign = "the file has no token " + json_string(entry.bytes);
    return {};
  }
  const auto token = static_cast<Token>(min<uint32_t>(*entry.id, INT32_MAX));
  const std::string own = bytes_of_token(token);
  if (*entry.id < model_.vocabulary() && (entry.bytes.empty() || entry.bytes == own)) return {token};
  // llama-server lists a character that spans tokens as the last of them.
  if (is_whole_text(own) || !entry.bytes.ends_with(own)) {
    foreign =
        std::string("its token ").append(std::to_string(*entry.id)).append(" is ").append(json_string(entry.bytes));
    foreign.append(", and the file's is ").append(json_string(own));
  }
  return {};
}

// False if the reply cannot be followed past here.
bool ReplyReader::add(const Entry& generated, std::vector<Entry> top, PeerReply& reply) const {
  const std::vector<Token> own = find(generated, reply.foreign);
  if (own.empty()) return false;
  // The generated token is usually among the alternatives too: the one of its text with the nearest odds.
  std::ranges::stable_sort(top, {},
                           [&generated](const Entry& entry) { return abs(entry.logprob - generated.logprob); });
  TopRow row{{{own, generated.logprob}}};
  int64_t unlisted = kLeastLogprob;
  bool has_own = false;
  for (const Entry& entry : top) {
    row.ceiling = min(row.ceiling, entry.logprob);
    std::string ignored;  // a stray name among the alternatives says less than a generated one
    std::vector<Token> other = find(entry, ignored);
    if (other == own && !std::exchange(has_own, true)) continue;
    if (std::cmp_less(std::ranges::count(row.listed, other, &ListedToken::meanings), other.size())) {
      row.listed.push_back({std::move(other), entry.logprob});
    } else {
      unlisted = max(unlisted, entry.logprob);
    }
  }
  row.ceiling = max(row.ceiling, unlisted);
  reply.rows.push_back(std::move(row));
  return true;
}

PeerReply ReplyReader::read(const Json& logprobs) const {
  constexpr size_t kMaxListed = 1000;
  PeerReply reply;
  const auto add_row = [&](const Entry& generated, const Json& listed) {
    if (listed.size() == 0 || listed.size() > kMaxListed) listed.fail("should hold from 1 to 1000 log-probabilities");
    std::vector<Entry> top;
    for (const Json one : listed) top.push_back(listed.is_object() ? entry_of(one.key(), one) : entry_of(one));
    return add(generated, std::move(top), reply);
  };
  for (const Json entry : logprobs["content"]) {
    if (!add_row(entry_of(entry), entry["top_logprobs"])) break;
  }
  if (logprobs["content"].found()) return reply;

  const Json values = logprobs["token_logprobs"];
  const Json tops = logprobs["top_logprobs"];
  if (values.size() != logprobs["tokens"].size() || tops.size() != values.size())
    logprobs.fail("has lists of different lengths");
  Json::Iterator value = values.begin();
  Json::Iterator top = tops.begin();
  for (const Json name : logprobs["tokens"]) {
    if (!add_row(entry_of(name.string(), *value), *top)) break;
    ++value;
    ++top;
  }
  return reply;
}

}  // namespace nf
