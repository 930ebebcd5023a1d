// testing/distance.h: how far fixed-point results are from real ones.
#pragma once

#include <vector>

#include "fixedpoint/span.h"

namespace nf {

// Q20 logits as real numbers.
std::vector<double> real_logits(const std::vector<int32_t>& logits);

struct Distance {
  double mean_kl = 0;  // in nats, over the rows
  double worst_logit = 0;
};

// How far Q20 logits are from the exact ones.
Distance distance(Span<const double> exact, Span<const int32_t> logits, size_t vocabulary);

// 1 - cosine, which stays accurate when it is tiny.
double cosine_distance(Span<const double> exact, Span<const int32_t> values);

}  // namespace nf
