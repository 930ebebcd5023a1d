// gates/inspect/lengths.h: L2 norms of activations, from exact sums of squares.
#pragma once

#include "fixedpoint/elementary.h"
#include "host/statistic.h"

namespace nf {

inline Wide sum_of_squares(Span<const int64_t> values) {
  Wide sum;
  for (const int64_t value : values) sum += multiply(value, value);
  return sum;
}

// The square root of part / whole, for a part that is not negative and a whole that is positive.
inline Dyadic root_of_ratio(Wide part, Wide whole) {
  if (part == Wide{}) return {};
  return exp2((log2(Statistic{part}.dyadic()) - log2(Statistic{whole}.dyadic())) / 2);
}

// Of `count` values with that many fraction bits.
inline Statistic root_mean_square(Wide squares, uint64_t count, int fraction_bits) {
  return Statistic::of(root_of_ratio(squares, Wide{count, 0} << 2 * fraction_bits));
}

}  // namespace nf
