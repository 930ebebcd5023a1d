// runtime/generate/model_drafter.cpp: keeps a draft model in step with its target, and takes tokens from it.
#include "runtime/generate/model_drafter.h"

#include "runtime/handles.h"

namespace nf {
namespace {

// Token 0 stands in for an id that the model has no row for.
Token known_to(const Sequence& own, Token token) {
  return static_cast<uint32_t>(token) < own.model().config.vocabulary ? token : 0;
}

}  // namespace

uint32_t ModelDrafter::shared_prefix(const Sequence& own, Span<const Token> tokens) {
  const size_t limit = min<size_t>(own.size(), tokens.size());
  uint32_t size = 0;
  while (size < limit && own.tokens()[size] == known_to(own, tokens[size])) ++size;
  return size;
}

Sequence& ModelDrafter::sequence() const { return context_->sequence; }

void ModelDrafter::begin(nf_context& target, const Drafter& copier, const Step& step) {
  const Sequence& leader = target.sequence;
  nf_context* const context = target.drafter;
  start_ = 0;
  // The model does not start beside the target's prompt, so the first token comes as soon as it would without it.
  if (draft.room == 0 || leader.cached() + 1 != leader.size()) return;
  if (!check_handle(context).ok() || context->busy || context->generator.going()) return;
  const Sequence& own = context->sequence;
  const PassCost target_pass(leader.model(), leader.options(), step.sequences);
  policy_.set_terms(target_pass.with_drafter({own.model(), own.options(), step.sequences}, size_), step.temperature);

  start_ = leader.size();
  proposed_ = 0;
  copied_ = keep_copied(copier);
  const bool wanted = forced != 0 || policy_.pass_pays(reach_);
  if (wanted && copied_ < draft.room && start_ + copied_ <= own.capacity()) {
    context_ = context;
    context_->busy = true;
    running_ = catch_up(leader, step) && append({draft.tokens, copied_});
  }
  if (running_) {
    draft.size = copied_;
  } else {
    copied_ = draft.size;
  }
}

// Returns how many of the copied tokens to keep, and sets the reach after them.
uint32_t ModelDrafter::keep_copied(const Drafter& copier) {
  const uint32_t rival = policy_.mean_acceptance();
  uint32_t kept = 0;
  reach_ = Drafter::kCertain;
  for (; forced == 0 && kept < draft.size; ++kept) {
    if ((draft.forced >> kept & 1) != 0) continue;
    if (copier.acceptance(kept) < rival) break;
    reach_ = reach_ * copier.acceptance(kept) / Drafter::kCertain;
  }
  return kept;
}

// Gives the model the target's tokens. False if it has not run enough of them to draft in this step.
bool ModelDrafter::catch_up(const Sequence& target, const Step& step) {
  // In a long batch a token costs about a fifth of a pass, and drafts may save two fifths of each token that is left.
  constexpr uint64_t kLagPerTokenLeft = 2;  // for a model of the target's size
  Sequence& own = sequence();
  const uint32_t shared = shared_prefix(own, target.tokens());
  if (failed_size_ != 0 && shared >= failed_size_) return false;
  failed_size_ = 0;
  if (!succeeded(own.rewind(shared)) || !append(target.tokens().from(shared))) return false;

  own.expect_rewind(own.size());
  const uint32_t lag = own.size() - own.cached();
  if (lag <= kShortLag) return true;
  const uint64_t left = min(step.tokens_left, min(target.capacity(), own.capacity()) - own.size());
  if (forced == 0 && uint64_t{lag} * size_ > kLagPerTokenLeft * left * Drafter::kCertain) return false;
  const uint32_t part = min(lag - 1, step.prompt_room);
  step.prompt_room -= part;
  return succeeded(own.cache_prefix(own.cached() + part)) && lag - part <= kShortLag;
}

// As prompt tokens, whose digests need no logit.
bool ModelDrafter::append(Span<const Token> tokens) {
  for (const Token token : tokens) {
    if (!succeeded(sequence().append(known_to(sequence(), token), Origin::kPrompt))) return false;
  }
  return true;
}

bool ModelDrafter::succeeded(const Status& status) {
  if (status.code == Code::kOutOfRange) failed_size_ = static_cast<uint32_t>(status.a) + 1;
  return status.ok();
}

void ModelDrafter::take(nf_context& target, const Picker& picker) {
  running_ = false;
  ++counts.passes;
  Token token = kNoToken;
  uint32_t confidence = 0;
  if (!succeeded(picker.guess(target, *context_, token, confidence))) return;
  const uint8_t bucket = buckets_[proposed_++] = DraftPolicy::bucket_of(confidence);
  draft.tokens[draft.size] = token;
  reach_ = reach_ * policy_.acceptance(bucket) / Drafter::kCertain;
  // Nothing follows an end token, so checking one would save no pass.
  if (target.model->ends_generation(token) || (forced == 0 && !policy_.token_pays(reach_))) return;
  ++draft.size;
  ++counts.drafted;
  const bool wanted = forced != 0 ? draft.size < forced : policy_.pass_pays(reach_);
  running_ = wanted && draft.size < draft.room && append({&token, 1});
}

void ModelDrafter::end() {
  if (context_ != nullptr) context_->busy = false, sequence().expect_rewind();
  context_ = nullptr;
  running_ = false;
}

void ModelDrafter::learn(Span<const Token> sequence) {
  if (start_ == 0 || sequence.size() <= start_) return;
  const Span<const Token> gained = sequence.from(start_);
  start_ = 0;
  for (uint32_t i = 0; i < min<size_t>(copied_ + proposed_, gained.size()); ++i) {
    const bool accepted = gained[i] == draft.tokens[i];
    if (i >= copied_) policy_.learn_token(buckets_[i - copied_], accepted);
    if (!accepted) break;
    if (i >= copied_ && i < draft.size) ++counts.accepted;
  }
  // Copied text is cheap in a way that says nothing of the text that the model has to draft.
  if (copied_ == 0) policy_.learn_step(proposed_, draft.size, static_cast<uint32_t>(gained.size()));
}

}  // namespace nf
