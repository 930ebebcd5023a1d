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

// Q20 logits as real numbers.
std::vector<double> real_logits(const std::vector<int32_t>& logits);

struct Distance {
  double mean_kl = 0;  // in nats, over the rows
  double worst_logit = 0;
};

// How far Q20 logits are from the exact ones.
Distance distance(Span<const double> exact, Span<const int32_t> logits, size_t vocabulary);

}  // namespace nf
