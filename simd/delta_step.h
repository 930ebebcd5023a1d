// simd/delta_step.h: one token's step of the gated delta rule, on one head's state.
#pragma once

#include "fixedpoint/ieee.h"

namespace nf {

// S = decay * S;  S += beta * key * (value - S^T key)^T;  out = S^T query
//
// S is [key dimension][value dimension] codes with one shift: code << shift is in Q48. Each step rounds each code once,
// and chooses the shift so that the largest keeps about 29 bits.
struct DeltaStep {
  static constexpr uint32_t kMaxSize = 128;  // so that a unit vector's product with a column of codes fits 62 bits
  static constexpr int kStateBits = 48;
  static constexpr int kCodeBits = 30;  // a code is within ±2^30
  static constexpr int kMaxShift = kActivationBits - kFractionBits + kStateBits - kCodeBits;
  static constexpr int kKeyBits = 28;  // of fraction, in keys and queries, whose length is at most 1
  static constexpr int kDecayBits = 30;

  uint32_t size;
  const int32_t* from;  // [size][size]
  int32_t* to;          // may be `from`
  int shift;            // of `from`
  const int64_t* key;
  const int64_t* value;  // Q24
  int64_t decay;         // from 0 to 1
  Dyadic beta;           // above 0 and at most 1, with a mantissa of 31 bits
  const int64_t* query;
  int64_t* out;  // [size]: the exact sums of the query's products with the new codes
};

}  // namespace nf
