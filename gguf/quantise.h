// gguf/quantise.h: turns weights into the blocks of a tensor type, by way of F32 bit patterns.
#pragma once

#include "gguf/tensor_type.h"

namespace nf {

// Whole blocks of any type that runs, to F32 patterns. Floats are exact, and other weights are rounded to 24 bits. The
// blocks must have passed weight_bound.
void widen_weights(TensorType type, const uint8_t* blocks, Span<uint32_t> floats);

// F32 patterns to whole blocks of F32, F16, BF16, Q8_0 or Q4_0. A float is the nearest one, with ties to even. A
// block's scale is the F16 nearest to its largest weight over 127 (Q8_0) or -8 (Q4_0), and each code is the nearest one
// for that scale, with ties away from zero. False for another type, and for a value that is not finite or is too large
// for it.
[[nodiscard]] bool quantise(TensorType type, Span<const uint32_t> floats, uint8_t* blocks);

}  // namespace nf
