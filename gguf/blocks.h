// gguf/blocks.h: the descriptors of all tensor types. Code that needs only sizes and names has gguf/tensor_type.h.
//
// The types come in four kinds, with a header and a list for each. Those of one kind share their vector kernels' inner
// loops, and are compiled together. A new type goes in its kind's list, and at the end of this one.
#pragma once

#include "gguf/blocks/affine.h"
#include "gguf/blocks/floats.h"
#include "gguf/blocks/group16.h"
#include "gguf/blocks/scaled.h"

namespace nf::blocks {

// In the order of the self-test's cases.
using Types = TypeList<F32, F16, BF16, Q8_0, Q4_0, Q4_1, Q5_0, Q5_1, Q2_K, Q3_K, Q4_K, Q5_K, Q6_K, IQ4_NL, IQ4_XS,
                       MXFP4, TQ1_0, TQ2_0, IQ1_S, IQ1_M, IQ2_XXS, IQ2_XS, IQ2_S, IQ3_XXS, IQ3_S, Q1_0, Q2_0>;
static_assert(Types::kIdBits ==
                  (FloatTypes::kIdBits ^ ScaledTypes::kIdBits ^ AffineTypes::kIdBits ^ Group16Types::kIdBits),
              "each type must be in the list of one kind");

}  // namespace nf::blocks
