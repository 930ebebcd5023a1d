// runtime/grammar/choices.h: a list of choices with no automaton, for firmware.
#pragma once

#include "runtime/grammar/constraint.h"

namespace nf::grammar {

using ChoiceList = Span<const char* const>;  // of terminated texts

Status check_choices(ChoiceList choices);

// A place's `state` is one more than the index of a choice that starts with the reply, and `within` is the reply's
// size. Each token is compared with each choice, so it suits short lists and small vocabularies.
class Choices : public Constraint {
 public:
  // `vocabulary` is the length of a row of logits.
  void plan(const Tokenizer& tokenizer, uint32_t vocabulary, Arena& arena);
  // After a plan that fitted. The list and its texts must outlive this.
  Status open(ChoiceList choices);

 private:
  static Status follow(Constraint& constraint, Token token, Place& next);
  static Status find_mask(Constraint& constraint, Span<const uint32_t>& bits);
  Place after(Place from, Token token) const;

  ChoiceList choices_;
  Span<uint32_t> mask_;
};

}  // namespace nf::grammar
