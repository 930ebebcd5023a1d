// gates/inspect/cosines.h: how alike some vectors are, in direction and in length.
#pragma once

#include <vector>

#include "host/statistic.h"

namespace nf {

using VectorList = std::vector<std::vector<int64_t>>;  // at least two, of one size, in Q24 and below 2^48

struct MeanAndRange {
  Statistic mean;  // cosines may be negative
  Statistic least;
  Statistic most;
};

// Over every pair, each within 1e-6. Two zero vectors are alike, and have a cosine of 0 with any other.
struct Cosines : MeanAndRange {
  explicit Cosines(const VectorList& vectors);

  Statistic mean_magnitude;  // 1 if all lie on one line
};

MeanAndRange lengths_of(const VectorList& vectors);
// Less their mean, which is rounded.
VectorList centred(VectorList vectors);

}  // namespace nf
