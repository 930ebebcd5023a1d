// testing/statistic.h: a statistic as a double, for comparison.
#pragma once

#include <cmath>

#include "host/statistic.h"

namespace nf {

inline double to_double(Statistic value) {
  return std::ldexp(std::ldexp(static_cast<double>(value.raw.high), 64) + static_cast<double>(value.raw.low),
                    -Statistic::kBits);
}

}  // namespace nf
