// runtime/score.cpp: deals continuations out to branches, and adds up their log-probabilities.
#include "runtime/score.h"

#include "runtime/generate/softmax.h"
#include "runtime/handles.h"

namespace nf {
namespace {

class ScoredRow {
 public:
  ScoredRow(const Kernels& kernels, Span<const int32_t> row) : softmax_(kernels, row) {
    softmax_.find_likeliest(kernels, {&likeliest_, 1});
  }

  void add_to(nf_continuation& continuation, Token token) const {
    continuation.logprob += softmax_.logprob(token);
    if (token != likeliest_.token) continuation.greedy = 0;
  }

 private:
  Softmax softmax_;
  nf_logprob likeliest_{};
};

void read_branch_row(void* user, uint32_t position, Span<const int32_t> row) {
  const Scorer::Branch& branch = *static_cast<const Scorer::Branch*>(user);
  const Sequence& sequence = *branch.sequence;
  ScoredRow(*sequence.options().kernels, row).add_to(*branch.continuation, sequence.tokens()[position + 1]);
}

Status check_scratch(const Sequence& scratch, const Sequence& prefix) {
  const ContextOptions& options = prefix.options();
  if (&scratch.model() == &prefix.model() && scratch.options().mode == options.mode &&
      scratch.options().kernels == options.kernels)
    return {};
  return {Code::kBadArgument, "the contexts must have one model, mode and kernel set"};
}

Status score_in(Span<Scorer::Branch> branches, Scorer& scorer) {
  while (!scorer.done()) {
    SharedPass pass;
    uint32_t room = UINT32_MAX;
    NF_TRY(scorer.join(branches, pass, room));
    if constexpr (kHasVectorKernels) NF_TRY(pass.run());
    NF_TRY(scorer.advance(branches));
  }
  return {};
}

Status score_contexts(Span<nf_context* const> contexts, Span<nf_continuation> continuations) {
  constexpr size_t kMaxCopies = kHasVectorKernels ? 32 : 1;  // more would fill no pass better
  if (contexts.empty()) return {Code::kBadArgument, "there is no context to hold the prefix"};
  NF_TRY(require(continuations.data() != nullptr || continuations.empty(), "continuations"));
  Sequence& prefix = contexts[0]->sequence;
  for (const nf_context* context : contexts) {
    NF_TRY(check_scratch(context->sequence, prefix));
    NF_TRY(Scorer::check(context->sequence, prefix.size(), continuations));
  }
  Scorer scorer;
  NF_TRY(scorer.start(prefix, continuations));

  Scorer::Branch all[kMaxCopies + 1];
  size_t count = 0;
  for (nf_context* scratch : contexts.from(1).first(min(contexts.size() - 1, kMaxCopies))) {
    NF_TRY(scratch->sequence.rewind(0));
    all[count++].sequence = &scratch->sequence;
  }
  all[count++].sequence = &prefix;
  const Span<Scorer::Branch> branches(all, count);
  const Status status = score_in(branches, scorer);
  for (Scorer::Branch& branch : branches) NF_TRY(scorer.release(branch));
  return status;
}

}  // namespace

Status Scorer::check(const Sequence& sequence, size_t size, Span<const nf_continuation> continuations) {
  const uint32_t vocabulary = sequence.model().config.vocabulary;
  for (size_t i = 0; i < continuations.size(); ++i) {
    const nf_continuation& continuation = continuations[i];
    if (continuation.count == 0) return {.code = Code::kBadArgument, .what = "continuation {a} is empty", .a = i};
    NF_TRY(require(continuation.tokens != nullptr, "tokens"));
    if (size > sequence.capacity() || continuation.count > sequence.capacity() - size) {
      return {.code = Code::kContextFull,
              .what = "{a} tokens do not fit in a context of {b}",
              .a = uint64_t{size} + continuation.count,
              .b = sequence.capacity()};
    }
    for (const Token token : Span(continuation.tokens, continuation.count)) {
      if (static_cast<uint32_t>(token) < vocabulary) continue;
      return {.code = Code::kBadArgument,
              .what = "continuation {a} has a token id that is not from 0 to {b}",
              .a = i,
              .b = vocabulary - 1};
    }
  }
  return {};
}

Status Scorer::start(Sequence& prefix, Span<nf_continuation> continuations) {
  *this = {};
  prefix_ = &prefix;
  size_ = prefix.size();
  waiting_ = continuations;
  Span<const int32_t> row;
  NF_TRY(prefix.logits(row));
  const ScoredRow last(*prefix.options().kernels, row);
  for (nf_continuation& continuation : continuations) {
    continuation.logprob = 0;
    continuation.greedy = 1;
    last.add_to(continuation, continuation.tokens[0]);
    if (continuation.count == 1) continue;
    ++unfinished_;
    spare_ = continuation.count <= Past::kMaxUnsettled ? &continuation : nullptr;
  }
  return done() ? Status{} : prefix.cache_prefix(size_);  // a rewind may have kept the last row, but not the memory
}

Status Scorer::join(Span<Branch> branches, SharedPass& pass, uint32_t& room) {
  NF_TRY(assign(branches));
  for (Branch& branch : branches) {
    branch.end = 0;
    if (room == 0 || branch.continuation == nullptr) continue;
    Sequence& sequence = *branch.sequence;
    const uint32_t tokens = min(room, sequence.size() - 1 - sequence.cached());  // nothing follows the last
    room -= tokens;
    branch.end = sequence.cached() + tokens;
    pass.add_prefix(sequence, branch.end, branch.reader);
  }
  return {};
}

Status Scorer::advance(Span<Branch> branches) {
  for (Branch& branch : branches) {
    if (branch.end == 0) continue;
    NF_TRY(branch.sequence->read_prefix(branch.end, branch.reader));
    if (branch.end != branch.sequence->size() - 1) continue;
    NF_TRY(release(branch));
    --unfinished_;
  }
  return {};
}

Status Scorer::release(Branch& branch) const {
  if (branch.continuation == nullptr) return {};
  branch.continuation = nullptr;
  branch.sequence->expect_rewind();
  return branch.sequence->rewind(min(size_, branch.sequence->size()));
}

Status Scorer::assign(Span<Branch> branches) {
  for (Branch& branch : branches) {
    while (!waiting_.empty() && waiting_[0].count == 1) waiting_ = waiting_.from(1);
    if (waiting_.empty() || branch.continuation != nullptr) continue;
    if (branch.sequence == prefix_ && branches.size() > 1 && &waiting_[0] != spare_) continue;
    branch.continuation = &waiting_[0];
    branch.reader = {read_branch_row, &branch, size_};
    waiting_ = waiting_.from(1);
  }
  const auto is_new = [&](const Branch& branch) {
    return branch.continuation != nullptr && branch.sequence->size() <= size_;
  };
  // A branch that has had a continuation still holds the prefix, unless it had to go back to a checkpoint.
  NF_TRY(prefix_->options().executor.for_each(static_cast<uint32_t>(branches.size()), [&](uint32_t index, uint32_t) {
    Sequence& sequence = *branches[index].sequence;
    if (is_new(branches[index]) && &sequence != prefix_ && sequence.cached() < size_)
      sequence.copy_prefix(*prefix_, size_);
  }));
  for (Branch& branch : branches) {
    if (!is_new(branch)) continue;
    branch.sequence->expect_rewind(size_);
    for (const Token token : Span(branch.continuation->tokens, branch.continuation->count))
      NF_TRY(branch.sequence->append(token, Origin::kPrompt));
  }
  return {};
}

}  // namespace nf

nf_code nf_score(nf_context* const* contexts, size_t context_count, nf_continuation* continuations, size_t count,
                 nf_error* error) {
  return nf::change({contexts, context_count}, error, [&] {
    return nf::score_contexts({contexts, context_count}, {continuations, count});
  });
}
