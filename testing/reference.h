// testing/reference.h: the models' graphs in plain double precision, as the measure of accuracy.
//
// It reads the file's keys and tensors itself, and shares only the container reader and the unpacking of blocks with
// the product.
#pragma once

#include <vector>

#include "gguf/reader.h"
#include "tokenizer/token.h"

namespace nf {

// A row of logits for each token, from an empty cache. `long_rope` is as in Model::plan.
std::vector<double> reference_logits(const gguf::File& file, const std::vector<Token>& tokens, bool long_rope = false);

// The vector that enters the head, at each position.
std::vector<std::vector<double>> reference_head_inputs(const gguf::File& file, const std::vector<Token>& tokens);

}  // namespace nf
