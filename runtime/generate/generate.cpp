// runtime/generate/generate.cpp: drafts, picks, appends and streams tokens until there is a reason to stop.
#include "runtime/generate/generate.h"

#include "runtime/handles.h"

namespace nf {
namespace {

// Between them, the draft models catch up by at most one batch in a step, so a long prompt stalls nobody.
[[maybe_unused]] void run_draft_models(Span<nf_context* const> contexts, uint32_t max_prompt) {
  uint32_t prompt_room = 2 * ModelDrafter::kShortLag;  // or with a small batch, one would never catch up
  for (const nf_context* context : contexts)
    prompt_room = max(prompt_room, min(context->sequence.options().batch, max_prompt));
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
    for (nf_context* context : contexts) {
      if (context->model_drafter->running()) context->model_drafter->take(*context, context->generator.picker());
    }
  }
  for (const nf_context* context : contexts) context->model_drafter->end();
}

// Rewrites a copied draft for a constraint: forced text wherever there is some, and between such runs the copied
// tokens, for as long as the draft agrees with them and they are allowed.
void constrain_draft(Constraint& constraint, bool takes_forced, Draft& draft) {
  static_assert(Sequence::kMaxDraft <= Constraint::kHistory);
  const Draft copied = draft;
  const uint32_t start = constraint.size();
  bool agrees = true;
  size_t forced_end = 0;
  for (draft.size = 0; draft.size < draft.room; ++draft.size) {
    const uint32_t at = draft.size;
    if (takes_forced && at >= forced_end)
      forced_end = at + constraint.forced_tokens({draft.tokens + at, draft.room - at});
    agrees = agrees && at < copied.size && (at >= forced_end || draft.tokens[at] == copied.tokens[at]);
    if (at < forced_end) {
      draft.forced |= 1U << at;
    } else if (agrees) {
      draft.tokens[at] = copied.tokens[at];
    } else {
      break;
    }
    // The reply's last token is never run.
    if (!constraint.advance(draft.tokens[at]).ok() || constraint.must_end()) break;
  }
  constraint.rewind(start);
}

}  // namespace

Status Generator::start(nf_context& context, const nf_generation& generation) {
  context_ = &context;
  tokens_left_ = generation.max_tokens != 0 ? generation.max_tokens : UINT32_MAX;
  status_ = picker_.prepare(*context.model, generation.sampling, {generation.stop_tokens, generation.stop_token_count});
  if (generation.on_logits != nullptr) picker_.need_whole_rows();
  if (status_.ok()) status_ = stream_.start(*context.model, context.sequence, generation);
  bool only_empty = false;
  if (status_.ok() && picker_.constraint() != nullptr) status_ = picker_.follow(context, true, only_empty);
  if (only_empty) stream_.stop(NF_STOP_EOS);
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
  // A draft would delay a reply's first token, and a new turn's markers match an earlier turn whatever follows them.
  if (!sequence.origins().empty() && sequence.origins().back() == Origin::kGenerated)
    draft.size = drafter_.draft(sequence.tokens(), break_even, {draft.tokens, draft.room});
  // The model may split forced text otherwise than the tokenizer does.
  constexpr uint32_t kForcedAcceptance = Drafter::kCertain / 10 * 9;
  if (picker_.constraint() != nullptr && picker_.follow(*context_).ok())
    constrain_draft(*picker_.constraint(), break_even < kForcedAcceptance, draft);
}

void Generator::begin_model_draft(uint32_t sequences, uint32_t& prompt_room) {
  context_->model_drafter->begin(*context_, drafter_, {sequences, tokens_left_, picker_.temperature(), prompt_room});
}

void Generator::join(SharedPass& pass) {
  const Draft& draft = context_->model_drafter->draft;
  drafted += draft.size;
  pass.add(context_->sequence, {draft.tokens, draft.size}, picker_.top_logits_needed(*context_));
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
  Span<const int32_t> row;
  NF_TRY(picker_.pick(*context_, row, token));
  NF_TRY(context_->sequence.append(token, Origin::kGenerated));
  --tokens_left_;
  // After an end token the constraint would begin its next reply.
  const bool follows = picker_.constraint() != nullptr && !stream_.is_end(token);
  bool is_last = false;
  const Status status = follows ? picker_.follow(*context_, false, is_last) : Status{};
  stream_.push(row.data(), is_last);
  return status;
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

Status step(Span<nf_context* const> contexts, SharedPass pass, [[maybe_unused]] uint32_t max_draft_prompt) {
  if constexpr (kHasVectorKernels) {  // without them a batch is no faster, so `advance` runs each token
    for (nf_context* context : contexts) context->generator.copy_draft(static_cast<uint32_t>(contexts.size()));
    run_draft_models(contexts, max_draft_prompt);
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
