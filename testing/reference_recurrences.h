// testing/reference_recurrences.h: the convolution and the gated delta rule in double precision.
#pragma once

#include "testing/reference_algebra.h"

namespace nf::reference {

// Causal, and channel by channel. A row of `taps` has one channel's, the oldest first.
Activations convolve(const gguf::Tensor& taps, const Activations& x);

// One head's S^T q at each position. Queries and keys have their final lengths.
Activations delta_rule(const Activations& q, const Activations& k, const Activations& v, const Vector& decays,
                       const Vector& betas);

}  // namespace nf::reference
