// runtime/generate/draft_policy.h: whether a draft model's next pass, and the token that it gave, are worth their cost.
//
// The model's confidence in a token falls in a bucket, and each bucket's acceptance rate is learned from the outcomes
// so far. Old outcomes fade at every step, so a model that has stopped paying is tried again now and then.
#pragma once

#include "runtime/generate/draft_costs.h"
#include "runtime/generate/drafter.h"

namespace nf {

// Probabilities are Q15. `reach` is the probability that all the draft so far is accepted.
class DraftPolicy {
 public:
  void set_terms(DraftCosts costs, uint32_t temperature) { costs_ = costs, temperature_ = temperature; }

  static uint8_t bucket_of(uint32_t confidence);
  uint32_t acceptance(uint8_t bucket) const;
  uint32_t mean_acceptance() const;

  // Whether the token that one more pass would give is expected to repay that pass and its own check.
  bool pass_pays(uint32_t reach) const;
  // Whether a token that is already known repays its check. Here `reach` includes it.
  bool token_pays(uint32_t reach) const { return gain(reach) != 0; }

  void learn_token(uint8_t bucket, bool accepted);
  // A step that ran `passes` of the draft model, checked `drafted` tokens, and added `gained` to the sequence.
  void learn_step(uint32_t passes, uint32_t drafted, uint32_t gained);

 private:
  static constexpr uint8_t kBuckets = 8;

  uint32_t weight(uint8_t bucket) const;
  uint64_t first_guess(uint8_t bucket) const;
  uint32_t gain(uint32_t reach) const;

  DraftCosts costs_;
  uint32_t temperature_ = 0;  // in millionths
  // Fading sums, in Q15.
  uint32_t tried_[kBuckets]{};
  uint32_t accepted_[kBuckets]{};
  uint64_t spent_ = 0;
  uint64_t gained_ = 0;
};

}  // namespace nf
