// runtime/graph/router.cpp: gating, groups and the choice of the best.
#include "runtime/graph/router.h"

#include "fixedpoint/elementary.h"

namespace nf {
namespace {

constexpr int kGateBits = 48;   // a gate is from 0 to 1, and even a small one keeps the 30 bits of its exponential
constexpr int kScoreBits = 32;  // a gate plus a preference; two of them add up within 62 bits
constexpr int64_t kOpenGate = int64_t{1} << kGateBits;
constexpr int64_t kRuledOut = INT64_MIN;

// e^-x as a gate, for x >= 0 in Q24.
int64_t decay(int64_t x) {
  const int64_t distance = times_unit(min(x, 40 * kOne) << (kDistanceBits - kFractionBits), kLog2E);
  const int64_t mantissa = exp2_negative<Scalar>(distance & ((1 << kDistanceBits) - 1));
  return round_shift(mantissa << (kGateBits - kCurveBits), static_cast<int>(distance >> kDistanceBits));
}

// part / whole as a gate.
int64_t share(int64_t part, Dyadic inverse_of_whole) {
  return multiply_saturating(part, inverse_of_whole.mantissa, -inverse_of_whole.exponent - kGateBits);
}

void sigmoid(Span<const int64_t> x, int64_t* gates) {
  for (size_t i = 0; i < x.size(); ++i) {
    const int64_t lesser = decay(abs(x[i]));
    gates[i] = share(x[i] >= 0 ? kOpenGate : lesser, reciprocal(kOpenGate + lesser));
  }
}

void softmax(Span<const int64_t> x, int64_t* gates) {
  int64_t top = x[0];
  for (const int64_t value : x) top = max(top, value);
  int64_t sum = 0;
  for (size_t i = 0; i < x.size(); ++i) sum += gates[i] = decay(top - x[i]);
  const Dyadic inverse = reciprocal(sum);
  for (int64_t& gate : Span(gates, x.size())) gate = share(gate, inverse);
}

// Returns the index of the first of the largest, and rules it out.
uint32_t take_best(Span<int64_t> scores) {
  uint32_t best = 0;
  for (uint32_t i = 1; i < scores.size(); ++i) best = scores[i] > scores[best] ? i : best;
  scores[best] = kRuledOut;
  return best;
}

// A group is rated by the sum of its two best scores.
void keep_best_groups(const ExpertConfig& experts, int64_t* scores, Span<int64_t> ratings) {
  const size_t size = experts.count / experts.groups;
  for (size_t group = 0; group < ratings.size(); ++group) {
    int64_t first = kRuledOut;
    int64_t second = kRuledOut;
    for (const int64_t score : Span(scores + group * size, size)) {
      second = max(second, min(first, score));
      first = max(first, score);
    }
    ratings[group] = first + second;
  }
  for (uint32_t kept = 0; kept < experts.used_groups; ++kept) take_best(ratings);
  for (size_t group = 0; group < ratings.size(); ++group) {
    if (ratings[group] != kRuledOut) fill(scores + group * size, size, kRuledOut);
  }
}

}  // namespace

void route(const ExpertConfig& experts, const int64_t* outputs, const int64_t* preferences, int64_t* scratch,
           uint32_t* chosen, Dyadic* weights) {
  int64_t* const gates = scratch;
  const Span<int64_t> scores{gates + experts.count, experts.count};
  (experts.sigmoid ? sigmoid : softmax)({outputs, experts.count}, gates);
  for (size_t i = 0; i < scores.size(); ++i) {
    scores[i] = round_shift(gates[i], kGateBits - kScoreBits);
    if (preferences != nullptr) scores[i] += preferences[i] << (kScoreBits - kFractionBits);
  }
  if (experts.groups > 1) keep_best_groups(experts, scores.data(), {scores.end(), experts.groups});

  int64_t sum = 0;
  for (uint32_t& expert : Span(chosen, experts.used)) sum += gates[expert = take_best(scores)];
  const Dyadic scale =
      experts.scale * (experts.normalised ? reciprocal(max(sum, kOpenGate >> 14)) : Dyadic{1, -kGateBits});
  for (uint32_t rank = 0; rank < experts.used; ++rank) {
    const int64_t gate = gates[chosen[rank]];
    weights[rank] = gate != 0 ? to_factor(scale * Dyadic{gate, 0}) : Dyadic{};
  }
}

}  // namespace nf
