// runtime/model/rope.h: the angles of rotary position embedding (RoPE).
#pragma once

#include "fixedpoint/arena.h"
#include "runtime/model/config.h"
#include "simd/product/matrix.h"

namespace nf {

class Rope {
 public:
  void plan(const RopeConfig& config, Arena& arena) { speeds_ = arena.take<uint64_t>(config.size / 2); }
  // `divisors` may be absent.
  Status load(const RopeConfig& config, const Matrix& divisors, Poll poll);

  // Writes [cosines, then sines][size] in Q30: for each value, the factors of itself and of the other of its pair.
  void angles(uint32_t position, Positions pairing, int64_t* out) const;

 private:
  Span<uint64_t> speeds_;  // for each pair, in 2^-64 of a turn per position, so that late positions lose nothing
  Dyadic amplitude_;
};

}  // namespace nf
