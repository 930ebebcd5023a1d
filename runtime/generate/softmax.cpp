// runtime/generate/softmax.cpp: exponentials as products of table entries, summed exactly.
#include "runtime/generate/softmax.h"

#include "fixedpoint/elementary.h"
#include "simd/largest.h"

namespace nf {
namespace {

constexpr size_t kDecaySteps = size_t{1} << (kLogitFractionBits / 2);
constexpr size_t kDecayReach = 64;  // nats

constexpr uint64_t high_product(uint64_t a, uint64_t b) { return multiply_unsigned(a, b).high; }

// entry(i) for each i below N, made at compile time.
template <class T, size_t N>
struct Tabulated {
  template <class Entry>
  constexpr explicit Tabulated(Entry entry) {
    for (size_t i = 0; i < N; ++i) entries[i] = entry(i);
  }
  T entries[N]{};
};

// With a mantissa from 2^63 to 2^64.
constexpr Decay exact_decay(size_t gap) {
  const Dyadic power = exp(-(static_cast<int64_t>(gap) << (kLogBits - kLogitFractionBits)));
  return {static_cast<uint64_t>(power.mantissa) << 2, -power.exponent - kUnitBits};
}
constexpr uint64_t decay_in_q63(size_t gap) {
  const Decay decay = exact_decay(gap);
  return decay.mantissa >> decay.shift;
}

constexpr Tabulated<uint64_t, kDecaySteps> kFineDecays(decay_in_q63);
constexpr Tabulated<uint64_t, kDecaySteps> kCoarseDecays([](size_t i) { return decay_in_q63(i * kDecaySteps); });
constexpr Tabulated<Decay, kDecayReach + 1> kWholeDecays([](size_t i) {
  return i < kDecayReach ? exact_decay(i << kLogitFractionBits) : Decay{};
});

constexpr Decay decay_of(uint64_t gap) {
  const Decay& whole = kWholeDecays.entries[min<uint64_t>(gap >> kLogitFractionBits, kDecayReach)];
  const uint64_t fraction =
      high_product(kCoarseDecays.entries[gap / kDecaySteps % kDecaySteps], kFineDecays.entries[gap % kDecaySteps]);
  return {high_product(whole.mantissa, fraction), whole.shift};
}

// A token's weight is the product of two factors, for its gap's upper bits and its lower 12.
constexpr size_t kLowerSteps = size_t{1} << 12;
constexpr size_t kUpperSteps = (size_t{44} << kLogitFractionBits) / kLowerSteps;  // e^-44 is 0 in Q61
constexpr uint64_t upper_factor(size_t step) { return decay_of(step * kLowerSteps).fixed() << 1; }
constexpr uint64_t lower_factor(size_t step) { return decay_of(step).fixed() << 2; }

// e^-gap in Q61, within 2^-49 of itself plus 2^-60. Tables of the factors take 120 KB and save four multiplies in five.
NF_INLINE uint64_t weight_at_gap(uint32_t gap) {
  const size_t upper = min<size_t>(gap / kLowerSteps, kUpperSteps - 1);
#if __SIZEOF_POINTER__ == 8
  static constexpr Tabulated<uint64_t, kUpperSteps> kUpper(upper_factor);
  static constexpr Tabulated<uint64_t, kLowerSteps> kLower(lower_factor);
  return high_product(kUpper.entries[upper], kLower.entries[gap % kLowerSteps]);
#else
  return high_product(upper_factor(upper), lower_factor(gap % kLowerSteps));
#endif
}

}  // namespace

Decay Decay::of(int64_t gap) { return decay_of(static_cast<uint64_t>(gap)); }

Softmax::Softmax(Span<const int32_t> logits, int32_t top, Span<uint64_t> weights, Poll poll)
    : logits_(logits), top_(top) {
  constexpr size_t kBetweenPolls = 256;
  Wide total;
  for (size_t begin = 0; begin < logits.size() && !cancelled_; begin += kBetweenPolls) {
    for (size_t i = begin; i < min(begin + kBetweenPolls, logits.size()); ++i) {
      const uint64_t weight = weight_at_gap(static_cast<uint32_t>(top) - static_cast<uint32_t>(logits[i]));
      total += Wide{weight, 0};
      if (!weights.empty()) weights[i] = weight;
    }
    cancelled_ = poll.cancelled();
  }
  total = max(total, Wide{uint64_t{1} << Decay::kBits, 0});  // the top token's weight is rounded down
  const int excess = bit_width(total) - 62;
  const Dyadic sum{static_cast<int64_t>((total >> excess).low), excess - Decay::kBits};
  log_top_ = -round_shift(ln(sum), kLogBits - kPreciseBits);
}

void Softmax::find_likeliest(const Kernels& kernels, Span<nf_logprob> likeliest) const {
  find_largest(kernels, logits_, {}, likeliest.size(), [&](size_t i) -> Token& { return likeliest[i].token; });
  for (nf_logprob& entry : likeliest) entry.logprob = logprob(entry.token);
}

uint32_t millionths_of(int64_t logprob) {
  constexpr int64_t kLowest = -(int64_t{20} << NF_LOGPROB_FRACTION_BITS);
  const Dyadic probability = exp(min<int64_t>(max(logprob, kLowest), 0) << (kLogBits - NF_LOGPROB_FRACTION_BITS));
  return static_cast<uint32_t>(multiply_saturating(probability.mantissa, NF_MILLION, -probability.exponent));
}

}  // namespace nf
