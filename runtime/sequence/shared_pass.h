// runtime/sequence/shared_pass.h: runs the waiting tokens of many contexts together, with guesses at those that will follow.
//
// It is only a shortcut. Each context is left with logits that it would have computed for itself, and if a pass meets a
// range error it is dropped: a context whose own token was to blame meets the error again, alone.
#pragma once

#include "runtime/sequence/sequence.h"

namespace nf {

class SharedPass {
 public:
  // A context may be added once. `guesses` would be generated tokens, and each saves a pass if it is then appended.
  // `ranks` is as in Sequence::top_logits.
  void add(Sequence& context, Span<const Token> guesses, uint32_t ranks);
  // Contexts that have the same model, mode and kernels share passes, in the memory and on the threads of the one with
  // the largest batch. The only error is a cancellation.
  Status run();

 private:
  Sequence* take_crew(const Sequence& leader);
  Status run_pass(Sequence& leader, Sequence* crew, bool& done) const;

  Sequence* first_ = nullptr;
  Sequence* last_ = nullptr;
  uint32_t ranks_ = 0;
};

}  // namespace nf
