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

// The layer's SiLU or GELU, for Kernels::activate.
Curve curve_of(const LayerSpec& spec);

// gate *= up, for a branch that ends in a norm. Such a branch can be as faint as 1e-4, and the norm would magnify its
// rounding. So a lossless pass keeps more bits of fraction, as many as the fast kernels take in an input.
void multiply_with_extra_bits(Pass& pass, Vectors gate, Vectors up, Step step);

}  // namespace nf
