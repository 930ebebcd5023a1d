// runtime/score.h: the log-probabilities of many continuations of one prefix.
//
// The prefix runs once, and its last row scores every first token. A longer continuation then runs in a branch: a
// sequence with a copy of the prefix's memory. Branches share passes, and each takes one continuation after another.
// The prefix's own sequence is the last branch. It takes only the last continuation, unless there is no other branch.
#pragma once

#include "runtime/nofloat.h"
#include "runtime/sequence/shared_pass.h"

namespace nf {

// Each step is `join`, the pass, and `advance`.
class Scorer {
 public:
  // It must not move while it has a continuation.
  struct Branch {
    Sequence* sequence = nullptr;  // has room for any continuation
    nf_continuation* continuation = nullptr;
    RowReader reader{};
    uint32_t end = 0;  // of the positions in the present pass
  };

  // Whether each continuation is one that can follow `size` tokens in this sequence.
  static Status check(const Sequence& sequence, size_t size, Span<const nf_continuation> continuations);

  // For continuations that have passed the check. The prefix must not change until `done`.
  Status start(Sequence& prefix, Span<nf_continuation> continuations);
  // Gives each idle branch a continuation, and adds tokens to the pass for as long as there is room.
  Status join(Span<Branch> branches, SharedPass& pass, uint32_t& room);
  Status advance(Span<Branch> branches);
  bool done() const { return unfinished_ == 0; }
  // Before the first step: how many branches, beside the prefix's own, could all be at work at once.
  size_t copies_wanted() const { return unfinished_ - (spare_ != nullptr ? 1 : 0); }
  // Takes a branch back to the prefix, as is needed after a failure.
  Status release(Branch& branch) const;

 private:
  Status assign(Span<Branch> branches);

  Sequence* prefix_ = nullptr;
  uint32_t size_ = 0;
  Span<nf_continuation> waiting_;
  const nf_continuation* spare_ = nullptr;  // the last that needs a branch, if the prefix can take it back for free
  size_t unfinished_ = 0;
};

}  // namespace nf
