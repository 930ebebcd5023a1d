// fixedpoint/curves.h: the functions that run once per element, as tables of cubics.
//
// `Lanes` is Scalar or an instruction set (simd/primitives.h). Only 32-bit multiplies, adds and shifts are used.
#pragma once

#include "fixedpoint/one_lane.h"
#include "fixedpoint/round.h"

namespace nf {

inline constexpr int kCurveBits = 30;

// A function on [0, count / 2^step_bits). Each cubic meets it at 0, 1/4, 3/4 and 1 of its segment.
struct Curve {
  const Cubic* segments;  // [count]
  uint32_t count;
  int step_bits;
};

// In Q30, at an x that has `fraction_bits`, lies inside the curve and has at most 30 bits within a segment. On one
// value, each step is the high word of a product; twice a partial sum fits, since no curve is steep.
NF_INLINE uint32_t evaluate_one(const Curve& curve, uint32_t x, int fraction_bits) {
  const int bits = fraction_bits - curve.step_bits;
  const auto t = static_cast<int32_t>(x << (32 - bits) >> 1);
  const int32_t* c = curve.segments[x >> bits].c;
  const auto plus = [t](int32_t sum, int32_t coefficient)
                        NF_INLINE_LAMBDA { return multiply_high(2 * sum, t) + coefficient; };
  return as<uint32_t>(plus(plus(plus(c[3], c[2]), c[1]), c[0]));
}

// The same in each lane of a vector.
template <class Lanes, class I64 = typename Lanes::I64>
NF_INLINE I64 evaluate(const Curve& curve, I64 x, int fraction_bits) {
  // Only the low half of a lane is read until the end, so these shifts need no sign.
  const int bits = fraction_bits - curve.step_bits;
  const auto down = [bits](I64 v) { return as<I64>(as<typename Lanes::U64>(v) >> bits); };
  const I64 t = x & ((int64_t{1} << bits) - 1);
  const CubicLanes<I64> cubic = Lanes::cubics(curve.segments, down(x));
  const auto plus = [&](I64 sum, I64 c) { return down(Lanes::multiply32(sum, t)) + (c & 0xFFFFFFFF); };
  return plus(plus(plus(cubic.c3, cubic.c2), cubic.c1), cubic.c0) & 0xFFFFFFFF;
}

// SiLU and GELU are each ReLU(x) less a "tail": a function of |x| that dies away, and so fits a short table.
enum class Activation : uint8_t { kSilu, kGeluTanh, kGeluErf };
Curve silu_tail_curve();
Curve gelu_tanh_tail_curve();
Curve gelu_erf_tail_curve();
// Given a constant, it links only that table.
[[gnu::always_inline]] inline Curve tail_of(Activation activation) {
  if (activation == Activation::kSilu) return silu_tail_curve();
  return activation == Activation::kGeluTanh ? gelu_tanh_tail_curve() : gelu_erf_tail_curve();
}

// A tail in Q24, at any x >= 0. The activations are within 0.9 of a unit.
template <class Lanes, class I64 = typename Lanes::I64>
NF_INLINE I64 evaluate_tail(const Curve& tail, I64 x) {
  constexpr int kDropped = kCurveBits - kFractionBits;
  const uint32_t last = (tail.count << (kFractionBits - tail.step_bits)) - 1;
  // Where the tail has all but vanished the cubic may dip just below 0. A sum in 32 bits wraps that back.
  if constexpr (__is_same(I64, int64_t)) {
    const uint32_t inside = x >> 32 != 0 ? last : min(static_cast<uint32_t>(x), last);
    return (evaluate_one(tail, inside, kFractionBits) + (1 << (kDropped - 1))) >> kDropped;
  } else {
    const I64 inside = min(x, I64{} + int64_t{last});
    const I64 raised = (evaluate<Lanes>(tail, inside, kFractionBits) + (1 << (kDropped - 1))) & 0xFFFFFFFF;
    return as<I64>(as<typename Lanes::U64>(raised) >> kDropped);
  }
}

template <class Lanes, class I64 = typename Lanes::I64>
NF_INLINE I64 activate(const Curve& tail, I64 x) {
  return max(x, I64{}) - evaluate_tail<Lanes>(tail, abs(x));
}

// The exact GELU's tail in 32-bit lanes, with no table: x times the square of a quartic that meets 0 near 3.8. It is
// Q24 to Q24 for x from 0 to below 4, and within 5e-4.
template <class I32>
NF_INLINE I32 coarse_gelu_tail(I32 x) {
  const I32 t = x >> 11;
  const auto plus = [t](I32 sum, int32_t coefficient) NF_INLINE_LAMBDA { return (sum >> 15) * t + coefficient; };
  const I32 quartic =
      plus(plus(plus(plus(I32{} - 824056000, 1658634000), -620746000), -598840000), 379649000);  // in Q29
  const I32 root = max(quartic, I32{}) >> 14;
  return (x >> 6) * (root * root >> 15) >> 9;
}

// Q24 to Q24, within 1.3 units.
int64_t tanh(int64_t x);

// 2^-x on [0, 1): in 32 segments, and as one cubic.
inline constexpr int kExp2StepBits = 5;
extern const Cubic* const kExp2Segments;
NF_INLINE Curve exp2_curve() { return {kExp2Segments, 1 << kExp2StepBits, kExp2StepBits}; }
extern const Cubic kCoarseExp2;

inline constexpr int kDistanceBits = 26;

// 2^-x for x from 0 to 2^31 - 1 in Q26. The result is in Q30, within 3.5 units, and exactly 2^30 at 0.
template <class Lanes, class I64 = typename Lanes::I64>
NF_INLINE I64 exp2_negative(I64 x) {
  constexpr int32_t kFraction = (1 << kDistanceBits) - 1;
  if constexpr (__is_same(I64, int64_t)) {
    const auto low = static_cast<uint32_t>(x);
    const uint32_t mantissa = evaluate_one(exp2_curve(), low & kFraction, kDistanceBits);
    return ((mantissa * 2 >> (low >> kDistanceBits)) + 1) >> 1;
  } else {
    using U64 = typename Lanes::U64;
    const U64 mantissa = as<U64>(evaluate<Lanes>(exp2_curve(), x & kFraction, kDistanceBits));
    return as<I64>(((mantissa * 2 >> (as<U64>(x) >> kDistanceBits)) + 1) >> 1);
  }
}

// The same in 32-bit lanes from a copy of kCoarseExp2, within 2^-12 of the result plus one unit.
template <class I32>
NF_INLINE I32 coarse_exp2_negative(const Cubic& coarse, I32 x) {
  const I32 t = x >> (kDistanceBits - 15) & 0x7FFF;
  const int32_t* c = coarse.c;
  const auto plus = [t](I32 sum, int32_t coefficient) NF_INLINE_LAMBDA { return (sum >> 15) * t + coefficient; };
  return plus(plus(plus(I32{} + c[3], c[2]), c[1]), c[0]) >> (x >> kDistanceBits);
}

}  // namespace nf
