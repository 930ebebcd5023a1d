// fixedpoint/round.h: the number formats, and the one rounding rule that every kernel shares.
#pragma once

#include "fixedpoint/basics.h"

namespace nf {

// Activations and weights are int64_t in Q24: the value is raw / 2^24. Logits are int32_t in Q20.
inline constexpr int kFractionBits = 24;
inline constexpr int kLogitFractionBits = 20;
inline constexpr int64_t kOne = int64_t{1} << kFractionBits;
inline constexpr int kActivationBits = 46;  // |activation| < 2^22, so |raw| < 2^46
inline constexpr int kWeightBits = 52;      // |weight| < 2^28

// x / 2^shift to nearest, ties toward +infinity, for an integer or a vector of them. The shift is from 0 to the width
// less 2, and x plus half of 2^shift must not overflow.
template <class T>
NF_INLINE constexpr T round_shift(T x, int shift) {
  return (x + ((T{} + 1) << shift >> 1)) >> shift;
}

// x >> shift for a shift from 1 to 31, which a 32-bit CPU does in half the time of any shift.
[[gnu::always_inline]] constexpr int64_t short_shift(int64_t x, int shift) {
  if constexpr (sizeof(void*) == 8) return x >> shift;
  const auto high = static_cast<int32_t>(x >> 32);
  const uint32_t low = static_cast<uint32_t>(x) >> shift | static_cast<uint32_t>(high) << (32 - shift);
  return int64_t{high >> shift} << 32 | low;
}

// x * 2^exponent by the same rule, for any exponent. Needs |x| < 2^61, and a result that fits.
NF_INLINE constexpr int64_t round_scale(int64_t x, int exponent) {
  return exponent >= 0 ? x << min(exponent, 63) : round_shift(x, min(-exponent, 62));
}

static_assert(round_shift(3, 1) == 2 && round_shift(-3, 1) == -1 && round_shift(-3, 0) == -3);

}  // namespace nf
