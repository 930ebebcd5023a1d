// runtime/generate/drafter.h: prompt-lookup speculative decoding, which needs no draft model.
//
// It finds the latest earlier occurrence of the sequence's last tokens, and drafts what followed it. It tracks the
// acceptance rate by match length, even for drafts that were not run, and offers only those likely to pay off.
#pragma once

#include "fixedpoint/span.h"
#include "tokenizer/token.h"

namespace nf {

class Drafter {
 public:
  static constexpr uint32_t kCertain = 1 << 15;  // probabilities are Q15

  // Writes draft tokens to `out` and returns their count. It stops where the probability that all are accepted falls
  // below `min_probability`.
  uint32_t draft(Span<const Token> sequence, uint32_t min_probability, Span<Token> out);
  // The probability that the last draft's token at `index` is accepted, if those before it are.
  uint32_t acceptance(uint32_t index) const { return probability(match_ + index); }
  // Updates the acceptance rates from the tokens that `sequence` has gained since the last draft.
  void learn(Span<const Token> sequence);

 private:
  static constexpr uint32_t kMaxMatch = 16;
  static constexpr uint32_t kBuckets = 6;

  static uint32_t bucket_of(uint32_t match);
  uint32_t probability(uint32_t match) const;
  void find_match(Span<const Token> sequence);

  uint32_t size_ = 0;               // of the sequence at the last draft
  uint32_t source_ = 0;             // where the draft is copied from: the position after the earlier occurrence
  uint32_t match_ = 0;              // the length of the match, or 0
  int32_t correction_[kBuckets]{};  // Q15, added to each bucket's prior
};

}  // namespace nf
