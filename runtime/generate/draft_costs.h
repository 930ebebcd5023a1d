// runtime/generate/draft_costs.h: what drafting costs. The core has no clock, so these are estimates, the same each
// run.
#pragma once

#include "runtime/graph/options.h"
#include "runtime/model/model.h"

namespace nf {

// The ratio of the bytes that a token's pass reads in each, in Q15, and at most 1.
uint32_t relative_size(const Model& drafter, const Model& target);

// In Q15, as shares of what a token costs with no drafts.
struct DraftCosts {
  uint32_t extra_token = 0;  // one more token in the target's pass, and so the acceptance rate at which it breaks even
  uint32_t model_pass = 0;   // one pass of the draft model
};

// The cost of a pass is shared by the `sequences` in it, so the more there are, the likelier a draft must be.
class PassCost {
 public:
  PassCost(const Model& model, const ContextOptions& options, uint32_t sequences);

  uint32_t extra_token() const;
  // With a draft model whose relative_size is `size`.
  DraftCosts with_drafter(const PassCost& drafter, uint32_t size) const;

 private:
  uint64_t percent() const { return 100 + extra_ * (sequences_ - 1); }

  uint64_t extra_;  // the percentage that each token after the first adds
  uint64_t sequences_;
};

}  // namespace nf
