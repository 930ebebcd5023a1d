// runtime/graph/feed_forward.h: down(activation(gate x) * up x), which the dense branch and each expert compute.
#pragma once

#include "runtime/graph/pass.h"

namespace nf {

// Without a gate it is down(activation(up x)).
struct FfnTensors {
  Weights gate, up, down;
};

// Where the results go, in Q24, and the steps that they count as.
struct FfnResults {
  Vectors gate, up;  // [token][expert's rank][hidden]
  Vectors down;      // [token][expert's rank][width]
  Step gate_step, up_step, activation_step, down_step;

  // For the branch that serves every token.
  static FfnResults dense(const LayerSpec& spec, Buffers& buffers, Vectors down);
};

// Of the pass's `normed` vectors. With `choices`, the tensors are stacks, and result i is that of expert choices[i].
void feed_forward(Pass& pass, const LayerSpec& spec, const FfnTensors& tensors, const FfnResults& results,
                  const uint32_t* choices = nullptr);

}  // namespace nf
