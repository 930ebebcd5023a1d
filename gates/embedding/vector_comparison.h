// gates/embedding/vector_comparison.h: how far two sets of vectors are apart, by cosine and by nearest neighbours.
#pragma once

#include <vector>

#include "gates/report/verdict.h"

namespace nf {

// One for each text, as unit_vector gives it: in Q30, or empty if it has no direction.
using UnitVectors = std::vector<std::vector<int32_t>>;

struct VectorLimits {
  Statistic max_error = Statistic::ratio(1, 1000);
  Statistic max_worst_error = Statistic::ratio(1, 100);
  Statistic min_recall = Statistic::ratio(9, 10);
  uint32_t neighbours = 10;
  uint32_t min_texts = 16;
};

// The sets have equal counts and dimensions.
struct VectorComparison {
  VectorComparison(const UnitVectors& reference, const UnitVectors& candidate, const VectorLimits& limits);

  // 1 - cosine for each text, within 1e-15 + 1e-7 * its root. It is 1 if just one of the two has no direction.
  std::vector<Statistic> errors;
  Statistic mean_error;
  size_t worst = 0;  // the text with the largest

  // Up to 1000 evenly spaced texts each search the others, in each set. `recall` is the share of the candidate's
  // nearest that are among the reference's, or tie with one that is.
  size_t neighbours = 0;  // the limits' number, but at most a quarter of the texts
  size_t queries = 0;
  Statistic recall;
  Statistic nearest_recall;  // the same for one neighbour

  // The mean error when each text is given the next one's vector. Limits that pass that mix-up prove nothing.
  Statistic control_error;

  Verdict verdict;
};

}  // namespace nf
