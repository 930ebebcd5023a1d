// runtime/model/rope.h: the angles of rotary position embedding.
#pragma once

#include "fixedpoint/arena.h"
#include "runtime/model/config.h"
#include "simd/product/matrix.h"

namespace nf {

class Rope {
 public:
  void plan(uint32_t rotated_size, Arena& arena) { speeds_ = arena.take<uint64_t>(rotated_size / 2); }
  // `divisors` may be absent.
  Status load(const RopeConfig& config, const Matrix& divisors, Poll poll);

  // For each rotated dimension, in Q30, the factors of its own value and of its partner's.
  void factors(uint32_t position, Positions pairing, int64_t* cosine, int64_t* sine) const;

 private:
  Span<uint64_t> speeds_;  // for each pair, in 2^-64 of a turn per position, so that late positions lose nothing
  Dyadic amplitude_;
};

}  // namespace nf
