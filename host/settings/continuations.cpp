// host/settings/continuations.cpp: tokenizes across the seam between a prefix and a continuation.
#include "host/settings/continuations.h"

#include <algorithm>

namespace nf {
namespace {

// Removes and returns what Python's str.rstrip would remove.
std::string cut_trailing_space(std::string& text) {
  size_t end = text.size();
  while (end != 0) {
    size_t begin = end - 1;
    while (begin != 0 && end - begin < 4 && (text[begin] & 0xC0) == 0x80) --begin;
    const std::string_view last = std::string_view(text).substr(begin, end - begin);
    if (valid_character_length(last) != last.size() || !jinja::is_space(code_point(last))) break;
    end = begin;
  }
  std::string space = text.substr(end);
  text.resize(end);
  return space;
}

// For a text with no prefix, on a model that adds no BOS.
Token start_token(const nf_model& model) {
  const Tokenizer& tokenizer = model.tokenizer;
  const Token token = tokenizer.bos() != kNoToken ? tokenizer.bos() : tokenizer.eos();
  if (token == kNoToken) throw Error("the input is empty, and the model has no BOS or EOS token to start from");
  return token;
}

}  // namespace

Continuations Continuations::read(const Settings& settings) {
  Continuations given{settings.all(kContinuation), settings.id_lists(kContinuationIds)};
  if (given.texts.empty() == given.ids.empty())
    settings.refuse(kContinuationIds, "give either --continuation TEXT or --continuation-ids 1,2,3, once for each");
  const auto is_empty = [](const auto& one) { return one.empty(); };
  if (std::ranges::any_of(given.texts, is_empty) || std::ranges::any_of(given.ids, is_empty))
    settings.refuse(given.ids.empty() ? kContinuation : kContinuationIds,
                    "a continuation is empty, so it has no score");
  return given;
}

ScoredTokens Continuations::after(Input prefix, const nf_model& model) const {
  const bool is_text = !prefix.ids && !prefix.messages;
  const std::string space = is_text && !texts.empty() ? cut_trailing_space(prefix.text) : "";
  ScoredTokens scored{is_text ? prefix.tokens(model) : prefix.prompt(model), ids};
  for (const std::string& text : texts) {
    if (is_text) {
      const std::vector<Token> whole =
          tokenize(model, std::string(prefix.text).append(space).append(text), prefix.flags);
      const auto [in_prefix, in_whole] = std::ranges::mismatch(scored.prefix, whole);
      if (in_prefix == scored.prefix.end() && in_whole != whole.end()) {
        scored.continuations.emplace_back(in_whole, whole.end());
        continue;
      }
    }
    check_api(model.tokenizer_status);
    const bool starts_text = scored.prefix.empty() || model.tokenizer.adds_space_after(scored.prefix.back());
    scored.continuations.push_back(
        tokenize(model, space + text, prefix.flags | (starts_text ? NF_NO_BOS : NF_CONTINUE)));
  }
  if (scored.prefix.empty()) scored.prefix = {start_token(model)};
  return scored;
}

}  // namespace nf
