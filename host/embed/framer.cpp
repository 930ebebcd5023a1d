// host/embed/framer.cpp: adds the tokenizer's markers or a reranker's template, and keeps to the length limit.
#include "host/embed/framer.h"

#include "host/chat/markers.h"
#include "host/chat/messages.h"
#include "host/chat/template_source.h"

namespace nf {
namespace {

constexpr std::string_view kQuerySlot = "{query}";
constexpr std::string_view kDocumentSlot = "{document}";

uint32_t max_tokens_of(const nf_model& model) {
  nf_embedding_info info;
  call_api(nf_model_describe_embedding, &model, &info);
  return info.max_tokens;
}

}  // namespace

Framer::Framer(const nf_model& model, uint32_t limit)
    : model_(model), model_limit_(max_tokens_of(model)), limit_(limit != 0 ? min(limit, model_limit_) : model_limit_) {
  if (model.weights.config.is_encoder() || !model.tokenizer_status.ok()) return;
  if (const std::optional<TemplateSource> stored = stored_template(model, "rerank")) pair_template_ = stored->text;
}

FramedText Framer::text(std::string_view text, uint32_t flags) const {
  const Text texts[] = {text};
  return frame(texts, flags);
}

FramedText Framer::pair(std::string_view query, std::string_view document, uint32_t flags) const {
  if (!pair_template_.empty()) return fill_template(query, document, flags);
  const Text texts[] = {query, document};
  return frame(texts, flags);
}

FramedText Framer::ids(std::vector<Token> ids, uint32_t flags) const {
  for (const Token id : ids) {
    if (static_cast<uint32_t>(id) < model_.vocabulary()) continue;
    throw Error(std::string("the id ") + std::to_string(id) + " is outside the vocabulary of " +
                    std::to_string(model_.vocabulary()),
                Code::kBadArgument);
  }
  const bool too_long = ids.size() > limit_;
  if (too_long && (flags & NF_TRUNCATE) == 0) refuse_length("text", ids.size());
  if (too_long) ids.resize(limit_);
  return {.ids = std::move(ids), .truncated = too_long};
}

FramedText Framer::frame(Span<const Text> texts, uint32_t flags) const {
  check_api(model_.tokenizer_status);
  Framed framed;
  const auto encode = [&](Span<uint8_t> scratch, Span<Token> out, size_t& count) {
    const bool at_limit = out.size() == limit_;  // a smaller buffer is tried first
    const FrameOptions options{.truncate = at_limit && (flags & NF_TRUNCATE) != 0,
                               .parse_special = (flags & NF_SPECIAL) != 0,
                               .poll = model_.poll};
    const Status status = model_.tokenizer.frame(texts, options, scratch, out, framed);
    if (status.code == Code::kContextFull && at_limit)
      refuse_length(texts.size() == 1 ? "text" : "pair of query and document", framed.full_count);
    count = status.ok() ? framed.count : framed.full_count;
    return status;
  };
  uint64_t bytes = 0;
  for (const Text text : texts) bytes += text.size();
  std::vector<Token> ids = encode_with_retries(model_.tokenizer, bytes, limit_, encode);
  return {.ids = std::move(ids),
          .second = framed.second_start < framed.count ? framed.second_start : 0,
          .truncated = framed.count < framed.full_count};
}

// Truncation keeps what follows the last slot, since the score is read at its end.
FramedText Framer::fill_template(std::string_view query, std::string_view document, uint32_t flags) const {
  const jinja::Mark given = (flags & NF_SPECIAL) != 0 ? kFromTemplate : kFromMessage;
  jinja::String prompt;
  std::string_view rest = pair_template_;
  for (size_t at = 0; (at = min(rest.find(kQuerySlot), rest.find(kDocumentSlot))) != std::string_view::npos;) {
    const bool is_query = rest.substr(at).starts_with(kQuerySlot);
    prompt.append(jinja::decode(rest.substr(0, at))).append(jinja::decode(is_query ? query : document, given));
    rest.remove_prefix(at + (is_query ? kQuerySlot : kDocumentSlot).size());
  }
  const Markers markers(model_.tokenizer);
  const jinja::String ending = jinja::decode(rest);
  FramedText framed{markers.encode(prompt.append(ending), false, model_.poll)};
  if (framed.ids.size() <= limit_) return framed;

  const size_t kept = markers.encode(ending, true, model_.poll).size();
  if ((flags & NF_TRUNCATE) == 0 || kept >= limit_) refuse_length("pair of query and document", framed.ids.size());
  framed.ids.erase(framed.ids.begin() + static_cast<ptrdiff_t>(limit_ - kept),
                   framed.ids.end() - static_cast<ptrdiff_t>(kept));
  framed.truncated = true;
  return framed;
}

void Framer::refuse_length(const char* subject, size_t tokens) const {
  throw TooLong(std::string("the ") + subject + " has " + std::to_string(tokens) + " tokens, and " +
                (limit_ == model_limit_ ? "the model reads at most " : "the limit is set to ") +
                std::to_string(limit_));
}

}  // namespace nf
