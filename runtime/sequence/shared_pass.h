// runtime/sequence/shared_pass.h: runs the waiting tokens of many sequences together, with drafts of those to follow.
//
// It is only a shortcut. Each sequence is left with logits that it would have computed for itself, and if a pass meets
// a range error it is dropped: a sequence whose own token was to blame meets the error again, alone.
#pragma once

#include "runtime/sequence/sequence.h"

namespace nf {

// A sequence may be added once.
class SharedPass {
 public:
  // For the logits after its last token. Each token of the draft saves a pass if it is then appended as a generated
  // one. `top_count` is as in Sequence::top_logits.
  void add(Sequence& sequence, Span<const Token> draft, uint32_t top_count);
  // As Sequence::cache_prefix, for fewer tokens than the sequence has.
  void add_prefix(Sequence& sequence, uint32_t size);
  // As Sequence::read_prefix, which must follow the run: it does whatever a dropped pass left undone.
  void add_prefix(Sequence& sequence, uint32_t size, RowReader& reader);
  // Sequences that have the same model, mode and kernels share passes, in whichever of their Forwards has the largest
  // batch. Those with readers have passes of their own. The only error is a cancellation.
  Status run();

 private:
  Sequence* take_group(const Forward& forward, bool with_readers);
  static Status read_outputs(Forward& forward, Sequence* group, uint32_t outputs);
  Status run_pass(Forward& forward, Sequence* group, bool& done) const;

  Sequence* first_ = nullptr;  // a list through each one's `share_`
  Sequence* last_ = nullptr;
  uint32_t top_count_ = 0;
};

}  // namespace nf
