// runtime/sequence/shared_pass.cpp: packs the tokens of several contexts into passes, and hands back their results.
#include "runtime/sequence/shared_pass.h"

namespace nf {

void SharedPass::add(Sequence& context, Span<const Token> guesses, uint32_t ranks) {
  if (context.size_ == 0 || context.has_logits() || context.options_.observer.callback != nullptr) return;
  guesses = guesses.first(min<size_t>(guesses.size(), context.draft_room()));
  if (guesses.empty() && context.outputs_.hold(context.size_ - 1)) return;  // only the head is left to run
  if (!context.admit(guesses, Origin::kGenerated).ok()) return;
  context.outputs_ = {};
  context.cached_ = min(context.cached_, context.size_ - 1);
  context.share_ = {nullptr, context.size_ + static_cast<uint32_t>(guesses.size())};
  (first_ == nullptr ? first_ : last_->share_.next) = &context;
  last_ = &context;
  ranks_ = max(ranks_, ranks);
}

Status SharedPass::run() {
  while (first_ != nullptr) {
    Sequence* leader = first_;
    for (Sequence* other = first_; other != nullptr; other = other->share_.next) {
      if (other->options_.batch > leader->options_.batch) leader = other;
    }
    Sequence* const crew = take_crew(*leader);
    Status status;
    for (bool done = false; !done && status.ok();) status = run_pass(*leader, crew, done);
    if (status.code == Code::kCancelled) return status;
  }
  return {};
}

// Moves the contexts that can run in the leader's passes to a list of their own, in the same order.
Sequence* SharedPass::take_crew(const Sequence& leader) {
  const ContextOptions& own = leader.options_;
  Sequence* crew = nullptr;
  Sequence** crew_end = &crew;
  for (Sequence** link = &first_; *link != nullptr;) {
    Sequence& other = **link;
    if (other.model_ != leader.model_ || other.options_.mode != own.mode || other.options_.kernels != own.kernels ||
        other.share_.end > own.capacity) {
      link = &other.share_.next;
      continue;
    }
    *link = other.share_.next;
    *crew_end = &other;
    crew_end = &other.share_.next;
  }
  *crew_end = nullptr;
  return crew;
}

// A context is finished by the pass that holds its last token. Guesses that do not fit in that pass are dropped.
Status SharedPass::run_pass(Sequence& leader, Sequence* crew, bool& done) const {
  Forward& forward = leader.forward_;
  Precision precision{};
  done = true;
  for (Sequence* context = crew; context != nullptr; context = context->share_.next) {
    Sequence::Share& share = context->share_;
    const uint32_t begin = share.stop = context->cached_;
    if (begin >= context->size_) continue;
    if (done) forward.start(precision = context->precision_at(begin));
    done = false;
    share.stop = context->end_of_run(begin, min(share.end, begin + forward.room()), precision);
    const uint32_t outputs = share.stop - min(share.stop, context->size_ - 1);
    forward.add(
        {context->cache_, context->tokens_.slice(begin, share.stop - begin), begin, outputs, context->logits_.data()});
  }
  if (done) return {};
  const uint64_t products_before = forward.eight_bit_products();
  const uint32_t tokens = leader.options_.batch - forward.room();
  NF_TRY(forward.run());
  const uint64_t products = forward.eight_bit_products() - products_before;
  leader.shared_products_ -= products;
  bool rough = ranks_ <= Pass::kMaxTopLogits;
  NF_TRY(forward.output_logits(rough));

  uint32_t output = 0;
  for (Sequence* context = crew; context != nullptr; context = context->share_.next) {
    const uint32_t stop = context->share_.stop;
    context->shared_products_ += products * (stop - context->cached_) / tokens;
    if (stop > context->cached_ && stop >= context->size_) {
      context->keep_outputs(forward, output, context->size_ - 1, stop);
      (rough ? context->outputs_.rough : context->outputs_.exact) = UINT32_MAX;
      output += stop - (context->size_ - 1);
    }
    context->cached_ = stop;
  }
  return {};
}

}  // namespace nf
