// runtime/model/rope.cpp: each pair's speed, with linear or YaRN scaling, and its angle at a position.
#include "runtime/model/rope.h"

#include "fixedpoint/elementary.h"

namespace nf {
namespace {

constexpr int64_t kLog2Turn = log2({kHalfPi, 2 - kUnitBits});
constexpr int kPairBits = 16;
constexpr bool kUntruncatedBuilt = (kBuiltFeatures & kUntruncatedYarn) != 0;
constexpr bool kFrozenPairsBuilt = (kBuiltFeatures & kWindowHeads) != 0;

// The log2 of how many times slower this pair is than the first.
int64_t log_slowness(const RopeConfig& config, int64_t pair, int64_t pairs) {
  return times_unit(log2(config.base), kUnit / pairs * pair);
}

// The same, of a pair that makes this many turns in the original context.
int64_t log_slowness(const RopeConfig& config, Dyadic turns) {
  return log2({config.original_context, 0}) - kLog2Turn - log2(turns);
}

// That pair's index, with a fraction in Q16.
int64_t pair_with_turns(const RopeConfig& config, Dyadic turns, int64_t pairs) {
  return (log_slowness(config, turns) >> kPairBits) * pairs / (log2(config.base) >> (2 * kPairBits));
}

// What scaling multiplies a pair's speed by. YaRN leaves fast pairs alone, slows slow ones fully, and blends between.
Dyadic slowing(const RopeConfig& config, int64_t pair, int64_t pairs) {
  const Dyadic full = exp2(-log2(config.factor));
  if (!config.yarn) return full;
  int64_t at = pair;
  int64_t first = pair_with_turns(config, config.fast_turns, pairs) >> kPairBits;
  int64_t last = min(-(-pair_with_turns(config, config.slow_turns, pairs) >> kPairBits), 2 * pairs - 1);
  if (kUntruncatedBuilt && !config.truncate) {  // the same ramp over the log of the slowness, which needs no division
    constexpr int kShift = kLogBits - 24;
    at = log_slowness(config, pair, pairs) >> kShift;
    first = log_slowness(config, config.fast_turns) >> kShift;
    last =
        min(log_slowness(config, config.slow_turns), 2 * log2(config.base) - log_slowness(config, 1, pairs)) >> kShift;
  }
  first = max<int64_t>(first, 0);
  if (at <= first) return {1, 0};
  if (at >= last) return full;
  return (Dyadic{last - at, 0} + Dyadic{at - first, 0} * full) / static_cast<uint32_t>(last - first);
}

// A divisor too large to be a weight, such as 1e30, marks a pair that does not turn.
bool is_frozen(uint32_t bits) {
  return bits >= kFloat32.encode({1, kWeightBits - kFractionBits}) && bits < kFloat32.infinity();
}

}  // namespace

Status Rope::load(const RopeConfig& config, const Matrix& divisors, Poll poll) {
  const auto pairs = static_cast<uint32_t>(speeds_.size());
  for (uint32_t pair = 0; pair < pairs; ++pair) {
    NF_TRY(poll.check());
    int64_t divisor = kOne;
    if (kFrozenPairsBuilt && divisors && bit_width(divisors.bound) > kWeightBits) {  // only F32 gets this far
      const auto bits = load_le<uint32_t>(divisors.row(pair));
      speeds_[pair] = 0;
      if (is_frozen(bits)) continue;
      if (bits >= kFloat32.infinity()) divisor = 0;
    }
    if (divisors && divisor != 0) decode_weights(divisors.type, divisors.row(pair), {&divisor, 1});
    if (divisor <= 0)
      return {Code::kMalformed, "tensor rope_freqs.weight or rope_factors holds a divisor that is not positive"};
    const int64_t log_speed = -log_slowness(config, pair, pairs) - log2({divisor, -kFractionBits}) - kLog2Turn;
    speeds_[pair] = static_cast<uint64_t>((exp2(log_speed) * slowing(config, pair, pairs)).to_fixed(64));
  }
  amplitude_ = config.amplitude;
  return {};
}

void Rope::angles(uint32_t position, Positions pairing, int64_t* out) const {
  const size_t pairs = speeds_.size();
  int64_t* const cosine = out;
  int64_t* const sine = out + 2 * pairs;
  const int shift = kUnitBits - kCurveBits - amplitude_.exponent;
  for (size_t pair = 0; pair < pairs; ++pair) {
    const SineCosine angle = sine_cosine(speeds_[pair] * position);
    const size_t first = pairing == Positions::kAdjacentPairs ? 2 * pair : pair;
    const size_t second = first + (pairing == Positions::kAdjacentPairs ? 1 : pairs);
    cosine[first] = cosine[second] = multiply_saturating(angle.cosine, amplitude_.mantissa, shift);
    sine[second] = multiply_saturating(angle.sine, amplitude_.mantissa, shift);
    sine[first] = -sine[second];
  }
}

}  // namespace nf
