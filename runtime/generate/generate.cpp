// runtime/generate/generate.cpp: drafts, picks, appends and streams tokens until there is a reason to stop.
#include "runtime/generate/generate.h"

#include "runtime/handles.h"

namespace nf {
namespace {

// Between them, the draft models catch up by at most one batch in a step, so a long prompt stalls nobody.
[[maybe_unused]] void run_draft_models(Span<nf_context* const> contexts) {
  uint32_t prompt_room = 2 * ModelDrafter::kShortLag;  // or with a small batch, one would never catch up
  for (const nf_context* context : contexts) prompt_room = max(prompt_room, context->sequence.options().batch);
  for (nf_context* context : contexts) {
    if (context->generator.going() && context->drafter != nullptr)
      context->generator.begin_model_draft(static_cast<uint32_t>(contexts.size()), prompt_room);
  }
  for (bool running = true; running;) {
    running = false;
    SharedPass pass;
    for (const nf_context* context : contexts) {
      if (context->model_drafter->running()) context->model_drafter->join(pass), running = true;
    }
    if (!pass.run().ok()) break;
    for (const nf_context* context : contexts) {
      if (context->model_drafter->running()) context->model_drafter->take(*context, context->generator.picker());
    }
  }
  for (const nf_context* context : contexts) context->model_drafter->end();
}

}  // namespace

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

Status Picker::guess(nf_context& context, uint32_t vocabulary, Token& token, uint32_t& confidence) const {
  Sequence& sequence = context.sequence;
  Span<const int32_t> logits;
  NF_TRY(sequence.top_logits(1, logits));  // approximate logits will do for a guess
  logits = logits.first(min<size_t>(logits.size(), vocabulary));
  size_t banned = banned_count_;
  while (banned != 0 && static_cast<size_t>(banned_[banned - 1]) >= logits.size()) --banned;
  Sampler& sampler = context.sampler[0];
  token = sampler.pick(*sequence.options().kernels, logits, sequence.tokens(), sampling_, {banned_, banned});
  confidence = sampler.confidence(token, sampling_.temperature);
  return {};
}

Status Generator::start(nf_context& context, const nf_generation& generation) {
  context_ = &context;
  tokens_left_ = generation.max_tokens != 0 ? generation.max_tokens : UINT32_MAX;
  status_ = picker_.prepare(*context.model, generation.sampling);
  if (status_.ok()) status_ = stream_.start(*context.model, context.sequence, generation);
  going_ = status_.ok();
  return status_;
}

void Generator::copy_draft(uint32_t sequences) {
  if (!continues()) return;
  const Sequence& sequence = context_->sequence;
  Draft& draft = context_->model_drafter->draft;
  draft = {};
  if (max_draft == 0 || sequence.has_logits()) return;
  draft.room = min(min(max_draft, sequence.draft_room()), tokens_left_ - 1);
  const uint32_t break_even = PassCost(sequence.model(), sequence.options(), sequences).extra_token();
  draft.size = drafter_.draft(sequence.tokens(), break_even, {draft.tokens, draft.room});
}

void Generator::begin_model_draft(uint32_t sequences, uint32_t& prompt_room) {
  context_->model_drafter->begin(*context_, drafter_, {sequences, tokens_left_, picker_.temperature(), prompt_room});
}

void Generator::join(SharedPass& pass) {
  const Draft& draft = context_->model_drafter->draft;
  drafted += draft.size;
  pass.add(context_->sequence, {draft.tokens, draft.size}, picker_.top_logits_needed());
}

// After an append, the sequence has logits only if the sampled token was the next draft.
void Generator::advance() {
  for (bool is_draft = false; continues() && (!is_draft || context_->sequence.has_logits()); is_draft = true) {
    const Status status = add_token();
    if (!status.ok()) finish(status);
    if (status.ok() && context_->sequence.has_logits()) ++accepted;
  }
  if constexpr (kHasVectorKernels) {
    drafter_.learn(context_->sequence.tokens());
    context_->model_drafter->learn(context_->sequence.tokens());
  }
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
    for (nf_context* context : contexts) context->generator.copy_draft(static_cast<uint32_t>(contexts.size()));
    run_draft_models(contexts);
    for (nf_context* context : contexts) {
      if (context->generator.going()) context->generator.join(pass);
    }
    NF_TRY(pass.run());
  }
  for (nf_context* context : contexts) {
    if (context->generator.going()) context->generator.advance();
  }
  return {};
}

}  // namespace nf
