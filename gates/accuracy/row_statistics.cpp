// gates/accuracy/row_statistics.cpp: a form of KL that loses nothing to cancellation.
#include "gates/accuracy/row_statistics.h"

#include <algorithm>

#include "fixedpoint/elementary.h"
#include "host/os/error.h"
#include "runtime/generate/softmax.h"

namespace nf {
namespace {

constexpr int kNatBits = Distribution::kLogProbabilityBits;
static_assert(kNatBits == Softmax::kPreciseBits);
constexpr int kExtraBits = kNatBits - kLogitFractionBits;

constexpr uint64_t high_product(uint64_t a, uint64_t b) { return multiply_unsigned(a, b).high; }

// Of two probabilities whose logarithms differ by u, as fractions of the larger:
constexpr int kTermBits = 61;
struct Terms {
  Wide kl;              // the token's share of KL, in Q(kTermBits + 11)
  uint64_t difference;  // 1 - e^-u, in Q(kTermBits)
};
constexpr int kKlTermBits = kTermBits + 11;

// With d = ln q - ln p, KL is the sum of p (e^d - 1 - d). No term is negative, and an error in the rows' normalisers
// enters only squared. Over the larger of p and q, a term is u - 1 + e^-u if that is p, and else 1 - (1 + u) e^-u.
Terms terms_of(uint64_t u, bool candidate_larger) {
  constexpr uint64_t kUnity = uint64_t{1} << kTermBits;
  if (u >> (kNatBits - 7) == 0) {  // below 1/128, where the closed forms would cancel: series to u^5
    const uint64_t x = u << (64 - kNatBits);
    const auto nest = [x](uint64_t coefficient, uint64_t inner) { return coefficient - high_product(x, inner); };
    const uint64_t of_reference = nest(kUnity / 2, nest(kUnity / 6, nest(kUnity / 24, kUnity / 120)));
    const uint64_t difference = high_product(x, nest(kUnity, of_reference));
    // The two forms add up to u (1 - e^-u).
    const uint64_t factor = candidate_larger ? nest(kUnity, of_reference) - of_reference : of_reference;
    return {Wide{high_product(high_product(x << 7, x << 7), factor), 0} >> (14 + kTermBits - kKlTermBits), difference};
  }
  uint64_t power = Decay::of(static_cast<int64_t>(u >> kExtraBits)).fixed();
  power -= high_product(power, u << (64 - kExtraBits) >> kLogitFractionBits);  // the rest of u is below 2^-20
  const uint64_t difference = kUnity - power;
  const Wide lost = Wide{difference, 0} << (kKlTermBits - kTermBits);
  const Wide scaled = multiply_unsigned(u, candidate_larger ? power : kUnity) >> (kNatBits + kTermBits - kKlTermBits);
  return {candidate_larger ? lost - scaled : scaled - lost, difference};
}

// A sum that is not negative, times a positive factor, as a statistic.
Statistic scaled(Wide sum, int fraction_bits, Dyadic factor) {
  const int excess = max(bit_width(sum) - 61, 0);
  const int64_t product = times_unit(static_cast<int64_t>((sum >> excess).low), factor.mantissa / 2);
  return Statistic::of({product, excess - fraction_bits + factor.exponent + kUnitBits + 1});
}

// Two rows of one length. A token's gap is how far its logit lies below the top of its row.
struct Pair {
  Pair(const Distribution& reference, const Distribution& candidate)
      : p(reference.logits()),
        q(candidate.logits()),
        p_weights(reference.weights()),
        q_weights(candidate.weights()),
        p_top(p[static_cast<size_t>(reference.top())]),
        q_top(q[static_cast<size_t>(candidate.top())]),
        p_log_top(reference.log_probability(reference.top())),
        q_log_top(candidate.log_probability(candidate.top())) {}

  Divergence by_definition() const;
  Divergence without_cancellation(Statistic largest_difference) const;  // five times slower

  Span<const int32_t> p, q;
  Span<const uint64_t> p_weights, q_weights;
  int64_t p_top, q_top;
  int64_t p_log_top, q_log_top;
  Dyadic p_scale = exp(p_log_top << (kLogBits - kNatBits));
  Dyadic q_scale = exp(q_log_top << (kLogBits - kNatBits));
};

// ln p - ln q is the candidate's gap less the reference's, plus `offset`.
Divergence Pair::by_definition() const {
  const int64_t offset = p_log_top - q_log_top;
  const int64_t even = -offset >> kExtraBits;  // past this, the reference gives a token the higher probability
  Wide sum;
  Wide p_part;
  Wide q_part;
  int64_t min_change = INT64_MAX;
  int64_t max_change = INT64_MIN;
  for (size_t i = 0; i < p.size(); ++i) {
    const int64_t change = q_top - p_top + p[i] - q[i];
    const auto mask = static_cast<uint64_t>((even - change) >> 63);
    sum += multiply(static_cast<int64_t>(p_weights[i]), change);
    p_part += Wide{p_weights[i] & mask, 0};
    q_part += Wide{q_weights[i] & mask, 0};
    min_change = min(min_change, change);
    max_change = max(max_change, change);
  }
  const Wide mean = scaled(sum.negative() ? -sum : sum, Decay::kBits + kLogitFractionBits, p_scale).raw;
  const Wide kl = (sum.negative() ? -mean : mean) + (Wide::of(offset) << (Statistic::kBits - kNatBits));
  const Wide variation = scaled(p_part, Decay::kBits, p_scale).raw - scaled(q_part, Decay::kBits, q_scale).raw;
  const int64_t largest = max((max_change << kExtraBits) + offset, -(min_change << kExtraBits) - offset);
  return {{max(kl, Wide{})}, {max(variation, Wide{})}, Statistic::of({largest, -kNatBits})};
}

Divergence Pair::without_cancellation(Statistic largest_difference) const {
  // Each token is weighed in the row where it is likelier, relative to that row's top. A weight keeps 32 bits, so that
  // the sums, of terms up to 2^13 over 2^24 tokens, fit.
  constexpr int kWeightBits = 32;
  constexpr int kSumBits = 88;
  Wide kl[2];
  Wide variation;
  for (size_t i = 0; i < p.size(); ++i) {
    const int64_t p_gap = p_top - p[i];
    const int64_t q_gap = q_top - q[i];
    const int64_t d = ((p_gap - q_gap) << kExtraBits) + q_log_top - p_log_top;
    const bool candidate_larger = d > 0;
    const Terms terms = terms_of(magnitude(d), candidate_larger);
    const Decay weight = Decay::of(candidate_larger ? q_gap : p_gap);
    const uint64_t mantissa = weight.mantissa >> (Decay::kBits - kWeightBits);
    const Wide term = multiply_unsigned(terms.kl.low, mantissa) + Wide{0, terms.kl.high * mantissa};
    kl[candidate_larger ? 1 : 0] += term >> (weight.shift + kKlTermBits + kWeightBits - kSumBits);
    variation += multiply_unsigned(candidate_larger ? 0 : terms.difference, mantissa) >> weight.shift;
  }

  Divergence result{scaled(kl[0], kSumBits, p_scale), scaled(variation, kTermBits + kWeightBits, p_scale),
                    largest_difference};
  result.kl += scaled(kl[1], kSumBits, q_scale);
  return result;
}

}  // namespace

Distribution::Distribution(Span<const int32_t> logits) : logits_(logits), weights_(logits.size()) {
  if (logits.empty()) throw Error("a row of logits is empty");
  int32_t top = INT32_MIN;
  int32_t second = logits.size() == 1 ? logits[0] : INT32_MIN;
  for (size_t i = 0; i < logits.size(); ++i) {
    if (logits[i] < second) continue;  // nearly always
    second = max(second, min(top, logits[i]));
    if (logits[i] > top) top_ = static_cast<Token>(i);
    top = max(top, logits[i]);
  }
  margin_ = int64_t{top} - second;
  log_top_ = Softmax(logits, top, weights_).precise_logprob(top_);
}

int64_t Distribution::log_probability(Token token) const {
  if (static_cast<size_t>(token) >= logits_.size()) {
    throw Error("the token id " + std::to_string(token) + " is outside the vocabulary of " +
                std::to_string(logits_.size()));
  }
  return log_top_ + ((int64_t{logits_[static_cast<size_t>(token)]} - logits_[static_cast<size_t>(top_)]) << kExtraBits);
}

Statistic Distribution::probability(Token token) const {
  constexpr int64_t kLeast = -(int64_t{64} << kNatBits);  // of which a statistic holds nothing
  return Statistic::of(exp(max(log_probability(token), kLeast) << (kLogBits - kNatBits)));
}

Divergence compare(const Distribution& reference, const Distribution& candidate) {
  if (reference.logits().size() != candidate.logits().size()) {
    throw Error("cannot compare rows of " + std::to_string(reference.logits().size()) + " and " +
                std::to_string(candidate.logits().size()) + " logits");
  }
  const Pair pair(reference, candidate);
  const Divergence result = pair.by_definition();
  // Below this, the error of the normalisers would reach the seventh digit.
  const Statistic threshold = Statistic::of({1, max(bit_width(uint64_t{pair.p.size()}), 18) - 36});
  return result.kl < threshold ? pair.without_cancellation(result.largest_difference) : result;
}

}  // namespace nf
