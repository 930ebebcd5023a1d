// testing/reference_encoder.h: the encoders' graphs and the pooling of any model, in plain double precision.
#pragma once

#include <vector>

#include "runtime/embed/embedder.h"

namespace nf {

// A text's vector before any scaling, or for Pooling::kRank its one score.
std::vector<double> reference_embedding(const gguf::File& file, const TokenText& text, Pooling pooling);

}  // namespace nf
