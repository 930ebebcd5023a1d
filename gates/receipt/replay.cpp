// gates/receipt/replay.cpp: compares each of a receipt's tokens and digests with what the model gives now.
#include "gates/receipt/replay.h"

#include <algorithm>

#include "gates/receipt/receipt_migration.h"
#include "host/json/json_writer.h"
#include "host/session.h"

namespace nf {
namespace {

std::vector<Token> format_1_ends(const nf_model& model) {
  return format_1_end_tokens(model.files[0], model.vocabulary());
}

// A receipt that could ban any token could be made to show any reply. Returns kNoToken if all are end tokens.
Token wrongly_banned(const nf_model& model, const std::vector<Token>& banned) {
  std::optional<std::vector<Token>> earlier;
  for (const Token token : banned) {
    if (static_cast<uint32_t>(token) < model.vocabulary() && model.ends_generation(token)) continue;
    if (!earlier) earlier = format_1_ends(model);
    if (!std::binary_search(earlier->begin(), earlier->end(), token)) return token;
  }
  return kNoToken;
}

}  // namespace

std::string name_token(const nf_model& model, Token token) {
  std::string id = "id " + std::to_string(token);
  if (!model.tokenizer_status.ok() || !model.tokenizer.contains(token)) return id;
  return id + " " + json_string(detokenize(model, {&token, 1}, NF_NO_BOS | NF_SPECIAL));
}

Numeral margin_between(Span<const int32_t> logits, Token above, Token below) {
  return to_places(int64_t{logits[static_cast<size_t>(above)]} - logits[static_cast<size_t>(below)], kLogitFractionBits,
                   6);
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

  const std::vector<Token> banned = receipt.banned ? *receipt.banned : format_1_ends(model);
  if (const Token token = receipt.banned ? wrongly_banned(model, banned) : kNoToken; token != kNoToken) {
    return {{Verdict::kFail, {"the receipt bans " + name_token(model, token) + ", which is no end token"}}};
  }
  nf_sampling sampling = receipt.sampling;
  sampling.ignore_eos = 0;  // the bans are the receipt's
  sampling.logit_bias = receipt.logit_bias.data();
  sampling.logit_bias_count = receipt.logit_bias.size();
  std::optional<OwnedConstraint> constraint;
  sampling.constraint = receipt.constraint.empty() ? nullptr : constraint.emplace(model, receipt.constraint).get();
  Picker picker;
  for (const Token stop : receipt.stop_tokens) check(check_id(model, stop, "stop"), "the receipt's constraint");
  check(picker.prepare(model, sampling, receipt.stop_tokens), "the receipt's sampler");
  check(picker.ban_instead(banned));
  for_each_rows(sequence, tokens, {prompt_size, prompt_size - 1}, [&](size_t position, Span<const int32_t> rows) {
    for (size_t next = position + 1; !rows.empty() && next < tokens.size(); ++next, rows = rows.from(width)) {
      const Span<const int32_t> row = rows.first(width);
      if (next >= result.first_difference.value_or(SIZE_MAX)) return;
      Token pick = kNoToken;
      if (const Status status = picker.pick_after(context, static_cast<uint32_t>(next), row, pick); !status.ok()) {
        char reason[sizeof nf_error::message];
        return differs_at(next, describe(status, reason).data());
      }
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
