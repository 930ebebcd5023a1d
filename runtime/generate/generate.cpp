// runtime/generate/generate.cpp: drafts, picks, appends and streams tokens until there is a reason to stop.
#include "runtime/generate/generate.h"

#include "runtime/handles.h"

namespace nf {

Status Picker::prepare(const nf_model& model, const nf_sampling& sampling) {
  sampling_ = sampling;
  banned_count_ = 0;
  const uint32_t searched = sampling_.ignore_eos != 0 ? model.vocabulary() : 0;
  for (Token token = 0; static_cast<uint32_t>(token) < searched; ++token) {
    if (!model.ends_generation(token)) continue;
    if (banned_count_ == Sampler::kMaxBanned) {
      return {.code = Code::kUnsupported, .what = "cannot ignore more than {a} end tokens", .a = banned_count_};
    }
    banned_[banned_count_++] = token;
  }
  return check_sampling(sampling_);
}

Status Picker::pick(nf_context& context, Token& token) const {
  Sequence& sequence = context.sequence;
  Span<const int32_t> logits;
  NF_TRY(sequence.top_logits(top_logits_needed(), logits));
  token = context.sampler[0].pick(*sequence.options().kernels, logits, sequence.tokens(), sampling_,
                                  {banned_, banned_count_}, sequence.options().executor.poll);
  return token != kNoToken ? Status{} : Status{Code::kCancelled, "cancelled"};
}

Status Generator::start(nf_context& context, const nf_generation& generation) {
  context_ = &context;
  tokens_left_ = generation.max_tokens != 0 ? generation.max_tokens : UINT32_MAX;
  status_ = picker_.prepare(*context.model, generation.sampling);
  if (status_.ok()) status_ = stream_.start(*context.model, context.sequence, generation);
  going_ = status_.ok();
  return status_;
}

void Generator::join(SharedPass& pass, uint32_t sequences) {
  if (!continues()) return;
  Sequence& sequence = context_->sequence;
  Token drafts[Sequence::kMaxDraft];
  uint32_t count = 0;
  if (max_draft != 0 && !sequence.has_logits()) {
    const uint32_t room = min(min(max_draft, sequence.draft_room()), tokens_left_ - 1);
    count = drafter_.draft(sequence.tokens(), min_probability(sequences), {drafts, room});
    drafted += count;
  }
  pass.add(sequence, {drafts, count}, picker_.top_logits_needed());
}

// The break-even acceptance probability, in Q15. An accepted draft saves the average cost of a token in this batch, and
// every draft costs one extra token in the pass.
uint32_t Generator::min_probability(uint32_t sequences) const {
  const Sequence& sequence = context_->sequence;
  const Model& model = sequence.model();
  const bool eight_bit = sequence.options().mode != Mode::kLossless && model.quantised_matrices != 0;
  // In an MoE, tokens share few weights, so an extra one costs as much as in lossless mode.
  const auto& percent = sequence.options().kernels->extra_token_percent;
  const uint64_t extra = eight_bit && model.config.experts.count == 0 ? percent.eight_bit : percent.lossless;
  return static_cast<uint32_t>(Drafter::kCertain * extra * sequences / (100 + extra * (sequences - 1)) + 1);
}

// After an append, the sequence has logits only if the sampled token was the next draft.
void Generator::advance() {
  for (bool is_draft = false; continues() && (!is_draft || context_->sequence.has_logits()); is_draft = true) {
    const Status status = add_token();
    if (!status.ok()) finish(status);
    if (status.ok() && context_->sequence.has_logits()) ++accepted;
  }
  if (kHasVectorKernels) drafter_.learn(context_->sequence.tokens());
}

Status Generator::add_token() {
  Token token = kNoToken;
  NF_TRY(picker_.pick(*context_, token));
  NF_TRY(context_->sequence.append(token, Origin::kGenerated));
  --tokens_left_;
  stream_.push();
  return {};
}

// Finishes if a stop condition holds. Returns whether generation continues.
bool Generator::continues() {
  if (!going_) return false;
  if (tokens_left_ == 0) stream_.stop(NF_STOP_LENGTH);
  if (context_->sequence.size() == context_->sequence.capacity()) stream_.stop(NF_STOP_CONTEXT_FULL);
  if (stream_.reason() != NF_GOING) finish({});
  return going_;
}

void Generator::finish(const Status& status) {
  going_ = false;
  status_ = status;
  if (status.code != Code::kCancelled) stream_.flush();  // a cancelled call is likely to be made again
}

Status step(Span<nf_context* const> contexts, SharedPass pass) {
  if constexpr (kHasVectorKernels) {  // without them a batch is no faster, so `advance` runs each token
    for (nf_context* context : contexts) {
      if (context->generator.going()) context->generator.join(pass, static_cast<uint32_t>(contexts.size()));
    }
    NF_TRY(pass.run());
  }
  for (nf_context* context : contexts) {
    if (context->generator.going()) context->generator.advance();
  }
  return {};
}

}  // namespace nf
