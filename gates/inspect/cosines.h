// gates/inspect/cosines.h: cosine similarities and L2 norms of a set of vectors.
#pragma once

#include <vector>

#include "host/statistic.h"

namespace nf {

using VectorList = std::vector<std::vector<int64_t>>;  // at least two, of one size, in Q24 and below 2^48

// In Q30, or empty for a zero vector.
std::vector<int32_t> unit_vector(const std::vector<int64_t>& vector);

struct MeanAndRange {
  Statistic mean;  // cosines may be negative
  Statistic minimum;
  Statistic maximum;
};

// Over every pair, each within 1e-6. Two zero vectors are alike, and have a cosine of 0 with any other.
struct Cosines : MeanAndRange {
  explicit Cosines(const VectorList& vectors);

  Statistic mean_magnitude;  // the mean of |cosine|: 1 if all are collinear
};

MeanAndRange lengths_of(const VectorList& vectors);
// Subtracts the mean vector, rounded, from each.
VectorList centred(VectorList vectors);

}  // namespace nf
