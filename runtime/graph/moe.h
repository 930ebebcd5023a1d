// runtime/graph/moe.h: a mixture of experts, in parts that a branch which extends it can use.
#pragma once

#include "runtime/graph/feed_forward.h"

namespace nf {

struct ExpertTensors {
  Weights router;
  Weights selection;  // only a bias, which sways the choice of experts and not their weights
  FfnTensors stacks;
};

// One layer's routed experts in one pass.
class RoutedExperts {
 public:
  static void list_tensors(const Config& config, ExpertTensors& tensors, SlotVisitor visit);

  RoutedExperts(const Config& config, Buffers& buffers);
  void declare_needs(const Config& config, PassNeeds& needs) const;

  // The steps, in order. The first two read the pass's `normed` vectors. The router's scores take `scale`, if any.
  void choose(Pass& pass, const ExpertTensors& tensors, Dyadic scale = {}) const;
  void run(Pass& pass, const LayerSpec& spec, const ExpertTensors& tensors) const;
  // Calls visit(expert, result) for each of a token's experts, with [width] values that have taken its weight.
  void for_weighted_results(const Pass& pass, uint32_t token, FunctionRef<uint32_t, int64_t*> visit) const;

 private:
  uint32_t used_;
  Vectors scores_;           // [token][expert], in Q24
  int64_t* selection_bias_;  // [expert], in Q24
  uint32_t* chosen_;         // [token][rank]
  Dyadic* weights_;          // [token][rank]
  FfnResults results_;
};

}  // namespace nf
