// simd/delta_step.h: one pass over a head's state in the gated delta rule.
#pragma once

#include "fixedpoint/round.h"

namespace nf {

// codes = (decay * codes + key * change^T) / 2^dropped, rounded once; and then sums[n] = codes^T probes[n], exactly.
//
// The codes are [key dimension][value dimension]. A word holds two rows of one column, the even one in its low half, so
// that lanes run along columns and need no shuffle. Words lie in panels of 8 columns: see `word_of`.
struct DeltaStep {
  static constexpr uint32_t kPanel = 8;      // the size is a multiple of it
  static constexpr uint32_t kMaxSize = 128;  // so that a unit vector's product with a column of codes fits 62 bits

  NF_INLINE static constexpr size_t word_of(size_t size, size_t row, size_t column) {
    return (column / kPanel * (size / 2) + row / 2) * kPanel + column % kPanel;
  }

  uint32_t size;
  const int64_t* from;  // [size * size / 2]
  int64_t* to;          // may be `from`
  int32_t decay;
  int dropped;  // at most 32
  // Each is [size], of values that fit 32 bits.
  const int64_t* key;
  const int64_t* change;
  const int64_t* probes[2];
  int64_t* sums[2];  // either may be `change`
};

}  // namespace nf
