// runtime/generate/follower.h: keeps a constraint in step with a sequence.
//
// It records only where the reply began. From there the constraint's state is a function of the sequence, so it
// survives a cut, a rewind, a failed call, or another context's use of the same constraint.
#pragma once

#include "runtime/grammar/constraint.h"
#include "runtime/sequence/sequence.h"

namespace nf {

class Follower {
 public:
  // Brings the constraint to the first `size` tokens. A new reply begins there if one since the last reply's start is
  // a prompt token, an end token, one of `stops` or not allowed. A constraint that nothing has followed since its reset
  // is taken as it stands: what the caller advanced it by are the sequence's last tokens.
  Status follow(Constraint& constraint, const Sequence& sequence, uint32_t size, Span<const Token> stops);
  void restart(Constraint& constraint, const Sequence& sequence, uint32_t size);

 private:
  void begin(Constraint& constraint, const Sequence& sequence, uint32_t size);

  const Constraint* constraint_ = nullptr;
  uint32_t start_ = 0;  // the position of the constraint's first token
  uint32_t given_ = 0;  // where it was first followed: the tokens before may be of any origin
  uint32_t size_ = 0;
  // Parts of the sequence's digests at `given_` and `size_`, which show whether those tokens are still there.
  uint64_t given_mark_ = 0;
  uint64_t mark_ = 0;
};

}  // namespace nf
