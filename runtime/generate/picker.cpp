// runtime/generate/picker.cpp: gathers a pick's terms, and asks the head for no more exact logits than it needs.
#include "runtime/generate/picker.h"

#include "runtime/handles.h"

namespace nf {

Status Picker::prepare(const nf_model& model, const nf_sampling& sampling, Span<const Token> stops) {
  sampling_ = sampling;
  stops_ = sampling.constraint != nullptr ? stops : Span<const Token>{};
  banned_count_ = 0;
  whole_rows_ = false;
  NF_TRY(check_sampling(sampling));
  NF_TRY(require(sampling.logit_bias != nullptr || sampling.logit_bias_count == 0, "logit_bias"));
  for (const nf_logit_bias& entry : Span(sampling.logit_bias, sampling.logit_bias_count))
    NF_TRY(check_id(model, entry.token, "biased"));
  if (constraint() != nullptr &&
      (constraint()->tag != Constraint::kOpen || &constraint()->tokenizer() != &model.tokenizer))
    return {Code::kBadArgument, "the constraint is not open, or is another model's"};
  const uint32_t searched = sampling.ignore_eos != 0 ? model.vocabulary() : 0;
  for (Token token = 0; static_cast<uint32_t>(token) < searched; ++token) {
    if (model.ends_generation(token)) NF_TRY(ban(token));
  }
  return {};
}

Status Picker::ban_instead(Span<const Token> ends) {
  banned_count_ = 0;
  for (const Token token : ends) NF_TRY(ban(token));
  return {};
}

Status Picker::ban(Token token) {
  if (banned_count_ == Sampler::kMaxBanned)
    return {.code = Code::kUnsupported, .what = "cannot ignore more than {a} end tokens", .a = banned_count_};
  banned_[banned_count_++] = token;
  return {};
}

PickTerms Picker::terms_after(const nf_context& context, uint32_t size) const {
  const Span<const Origin> origins = context.sequence.origins();
  uint32_t begin = size;
  while (counts_reply() && begin != 0 && origins[begin - 1] == Origin::kGenerated) --begin;
  return {.suppressed = context.model->suppressed,
          .stops = stops_,
          .reply_size = size - begin,
          .poll = context.sequence.options().executor.poll};
}

uint32_t Picker::top_logits_needed(const PickTerms& terms) const {
  if (!kHasVectorKernels || whole_rows_) return UINT32_MAX;
  return Sampler::top_logits_needed(sampling_, banned_count_, terms);
}

uint32_t Picker::top_logits_needed(const nf_context& context) const {
  return top_logits_needed(terms_after(context, context.sequence.size()));
}

Status Picker::follow(nf_context& context) const {
  return context.follower.follow(*constraint(), context.sequence, context.sequence.size(), stops_);
}

Status Picker::add_mask(PickTerms& terms) const {
  Span<const uint32_t> words;
  NF_TRY(constraint()->mask(words));
  terms.allowed = {words.data()};
  terms.may_stop = constraint()->may_end();
  return {};
}

// The mask after a draft. The constraint is left where it was.
Status Picker::mask_ahead(nf_context& target, Span<const Token> draft, PickTerms& terms) const {
  NF_TRY(follow(target));
  const uint32_t size = constraint()->size();
  Status status;
  for (const Token token : draft) status = status.ok() ? constraint()->advance(token) : status;
  if (status.ok()) status = add_mask(terms);
  constraint()->rewind(size);
  return status;
}

Status Picker::pick(nf_context& context, Span<const int32_t>& row, Token& token) const {
  return pick(context, context.sequence.size(), false, row, token);
}

Status Picker::pick_after(nf_context& context, uint32_t size, Span<const int32_t> row, Token& token) const {
  return pick(context, size, true, row, token);
}

Status Picker::pick(nf_context& context, uint32_t size, bool has_row, Span<const int32_t>& row, Token& token) const {
  if (constraint() != nullptr) return constraint()->steering->pick(*this, context, size, has_row, row, token);
  return sample(context, size, terms_after(context, size), has_row, row, token);
}

Status Picker::sample(nf_context& context, uint32_t size, const PickTerms& terms, bool has_row,
                      Span<const int32_t>& row, Token& token) const {
  Sequence& sequence = context.sequence;
  Sampler& sampler = context.sampler[0];
  if (!has_row) NF_TRY(sequence.top_logits(top_logits_needed(terms), row, terms.allowed));
  token = sampler.pick(*sequence.options().kernels, row, sequence.tokens().first(size), sampling_, banned(), terms);
  if (token != kNoToken) return {};
  if (sampler.cancelled()) return {Code::kCancelled, "cancelled"};
  return {.code = Code::kBadArgument, .what = "the bans leave no token to pick at position {a}", .a = size};
}

Status Picker::guess(nf_context& target, nf_context& drafter, Token& token, uint32_t& confidence) const {
  Sequence& sequence = drafter.sequence;
  PickTerms terms = terms_after(target, target.sequence.size());
  terms.poll = {};
  if (counts_reply()) terms.reply_size += sequence.size() - target.sequence.size();
  if (constraint() != nullptr) NF_TRY(mask_ahead(target, sequence.tokens().from(target.sequence.size()), terms));
  Span<const int32_t> row;
  NF_TRY(sequence.top_logits(1, row));  // approximate logits will do for a guess
  row = row.first(min<size_t>(row.size(), target.model->vocabulary()));
  token = drafter.sampler[0].guess(*sequence.options().kernels, row, sequence.tokens(), sampling_, banned(), terms,
                                   confidence);
  return token != kNoToken ? Status{} : Status{Code::kBadArgument, "the draft model has no token to offer"};
}

Status Steering::follow_reply(const Picker& picker, nf_context& context, bool begins, bool& must_end) {
  Constraint& constraint = *picker.constraint();
  NF_TRY(picker.follow(context));
  if (begins && constraint.must_end()) context.follower.restart(constraint, context.sequence, context.sequence.size());
  must_end = constraint.must_end();
  return {};
}

Status Steering::pick_allowed(const Picker& picker, nf_context& context, uint32_t size, bool has_row,
                              Span<const int32_t>& row, Token& token) {
  Constraint& constraint = *picker.constraint();
  PickTerms terms = picker.terms_after(context, size);
  NF_TRY(context.follower.follow(constraint, context.sequence, size, picker.stops_));
  NF_TRY(picker.add_mask(terms));
  const Span<const Token> reply = context.sequence.tokens().first(size).from(size - constraint.size());
  // A struck token leaves the mask. Where the reply may stop, the mask has no say over a stop token.
  do {
    NF_TRY(picker.sample(context, size, terms, has_row, row, token));
  } while (terms.allowed.has(static_cast<size_t>(token)) && constraint.strike(reply, token));
  return {};
}

constinit const Steering kSteering{Steering::follow_reply, Steering::pick_allowed};

}  // namespace nf
