// gates/accuracy/row_statistics.h: what a row of logits says, and how two rows differ, in integers. Logarithms are
// natural.
#pragma once

#include <vector>

#include "host/statistic.h"
#include "tokenizer/token.h"

namespace nf {

// The softmax of a row of Q20 logits, which must outlive it. An empty row is an Error.
class Distribution {
 public:
  static constexpr int kLogProbabilityBits = 48;

  explicit Distribution(Span<const int32_t> logits);

  Span<const int32_t> logits() const { return logits_; }
  // Each token's probability over the top one's, in Q61.
  Span<const uint64_t> weights() const { return weights_; }
  // The most likely token, the lowest of any that tie, and how far its logit is above the next.
  Token top() const { return top_; }
  Statistic margin() const { return Statistic::of_logits(margin_); }
  // In Q48, within 1e-14. A token outside the row is an Error.
  int64_t log_probability(Token token) const;
  Statistic probability(Token token) const;
  Statistic negative_log_likelihood(Token token) const {
    return Statistic::of({-log_probability(token), -kLogProbabilityBits});
  }

 private:
  Span<const int32_t> logits_;
  std::vector<uint64_t> weights_;
  Token top_ = 0;
  int64_t margin_ = 0;
  int64_t log_top_ = 0;  // the top token's log-probability
};

// All three are exactly 0 for rows that are equal or differ by a constant.
struct Divergence {
  Statistic kl;                  // of the reference from the candidate: within 1e-7 of itself, plus 1e-20
  Statistic total_variation;     // within 1e-7 of itself, plus 1e-14
  Statistic largest_difference;  // of a logit, once each row is shifted to be log-probabilities
};

// Rows of different lengths are an Error.
Divergence compare(const Distribution& reference, const Distribution& candidate);

}  // namespace nf
