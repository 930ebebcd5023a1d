// runtime/graph/router.cpp: softmax or sigmoid gating, group-limited routing, and top-k.
#include "runtime/graph/router.h"

#include "fixedpoint/elementary.h"

namespace nf {
namespace {

constexpr int kGateBits = 48;   // gates are Q48 in [0, 1], so even a small one keeps its exponential's 30 bits
constexpr int kScoreBits = 32;  // a score is a gate plus its bias; the sum of two fits 62 bits
constexpr int64_t kGateOne = int64_t{1} << kGateBits;
constexpr int64_t kMasked = INT64_MIN;

// part / whole in Q48.
int64_t divide(int64_t part, Dyadic inverse_of_whole) {
  return multiply_saturating(part, inverse_of_whole.mantissa, -inverse_of_whole.exponent - kGateBits);
}

void sigmoid(Span<const int64_t> x, int64_t* gates) {
  for (size_t i = 0; i < x.size(); ++i) {
    const int64_t lesser = exp_negative(abs(x[i]));
    gates[i] = divide(x[i] >= 0 ? kGateOne : lesser, reciprocal(kGateOne + lesser));
  }
}

void softmax(Span<const int64_t> x, int64_t* gates) {
  int64_t top = x[0];
  for (const int64_t value : x) top = max(top, value);
  int64_t sum = 0;
  for (size_t i = 0; i < x.size(); ++i) sum += gates[i] = exp_negative(top - x[i]);
  const Dyadic inverse = reciprocal(sum);
  for (int64_t& gate : Span(gates, x.size())) gate = divide(gate, inverse);
}

// Argmax, with ties to the lowest index. Masks the winner.
uint32_t take_best(Span<int64_t> scores) {
  uint32_t best = 0;
  for (uint32_t i = 1; i < scores.size(); ++i) best = scores[i] > scores[best] ? i : best;
  scores[best] = kMasked;
  return best;
}

// Masks the experts outside the best groups. A group's rating is the sum of its two best scores, as in DeepSeek V3.
void keep_best_groups(const ExpertConfig& experts, int64_t* scores, Span<int64_t> ratings) {
  const size_t size = experts.count / experts.groups;
  for (size_t group = 0; group < ratings.size(); ++group) {
    int64_t first = kMasked;
    int64_t second = kMasked;
    for (const int64_t score : Span(scores + group * size, size)) {
      second = max(second, min(first, score));
      first = max(first, score);
    }
    ratings[group] = first + second;
  }
  for (uint32_t kept = 0; kept < experts.used_groups; ++kept) take_best(ratings);
  for (size_t group = 0; group < ratings.size(); ++group) {
    if (ratings[group] != kMasked) fill(scores + group * size, size, kMasked);
  }
}

}  // namespace

int64_t exp_negative(int64_t x) {
  const int64_t distance = times_unit(min(x, 40 * kOne) << (kDistanceBits - kFractionBits), kLog2E);
  const int64_t mantissa = exp2_negative<Scalar>(distance & ((1 << kDistanceBits) - 1));
  return round_shift(mantissa << (kGateBits - kCurveBits), static_cast<int>(distance >> kDistanceBits));
}

Dyadic sigmoid_factor(int64_t x) {
  int64_t gate = 0;
  sigmoid({&x, 1}, &gate);
  return to_factor({max<int64_t>(gate, 1), -kGateBits});
}

void route(const ExpertConfig& experts, const int64_t* router_logits, const int64_t* selection_bias, int64_t* scratch,
           uint32_t* chosen, Dyadic* weights) {
  int64_t* const gates = scratch;
  const Span<int64_t> scores{gates + experts.count, experts.count};
  (experts.sigmoid ? sigmoid : softmax)({router_logits, experts.count}, gates);
  for (size_t i = 0; i < scores.size(); ++i) {
    scores[i] = round_shift(gates[i], kGateBits - kScoreBits);
    if (selection_bias != nullptr) scores[i] += selection_bias[i] << (kScoreBits - kFractionBits);
  }
  if (experts.groups > 1) keep_best_groups(experts, scores.data(), {scores.end(), experts.groups});

  int64_t sum = 0;
  for (uint32_t& expert : Span(chosen, experts.used)) sum += gates[expert = take_best(scores)];
  const Dyadic scale =
      experts.scale * (experts.normalised ? reciprocal(max(sum, kGateOne >> 14)) : Dyadic{1, -kGateBits});
  for (uint32_t rank = 0; rank < experts.used; ++rank) {
    const int64_t gate = gates[chosen[rank]];
    weights[rank] = gate != 0 ? to_factor(scale * Dyadic{gate, 0}) : Dyadic{};
  }
}

}  // namespace nf
