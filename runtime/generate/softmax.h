// runtime/generate/softmax.h: log-probabilities, in nats, from a row of Q20 logits.
#pragma once

#include "fixedpoint/executor.h"
#include "fixedpoint/round.h"
#include "fixedpoint/wide.h"
#include "runtime/nofloat.h"
#include "simd/kernels.h"
#include "tokenizer/token.h"

namespace nf {

// e^-gap for a gap between Q20 logits: mantissa / 2^(61 + shift), within 2^-50 of itself. Past a gap of 64, where even
// 2^24 tokens together weigh under 1e-20, it is 0.
struct Decay {
  static constexpr int kBits = 61;

  static Decay of(int64_t gap);
  constexpr uint64_t fixed() const { return shift < 63 ? round_shift(mantissa, shift) : 0; }  // Q61

  uint64_t mantissa = 0;
  int shift = 0;
};

// The softmax of a row, which is not empty and must outlive it.
class Softmax {
 public:
  static constexpr int kPreciseBits = 48;

  // `top` is the largest logit. `weights` is empty, or [vocabulary] to receive each token's probability over the top
  // one's, in Q61.
  Softmax(Span<const int32_t> logits, int32_t top, Span<uint64_t> weights = {}, Poll poll = {});
  Softmax(const Kernels& kernels, Span<const int32_t> logits, Poll poll = {})
      : Softmax(logits, kernels.largest(logits.data(), logits.size()), {}, poll) {}
  // If so, the results mean nothing.
  bool cancelled() const { return cancelled_; }

  // In Q48, within 1e-14. The token is in the row.
  int64_t precise_logprob(Token token) const {
    return log_top_ + ((int64_t{logits_[static_cast<size_t>(token)]} - top_) << (kPreciseBits - kLogitFractionBits));
  }
  // In Q32, which is what programs are given, so that they can add many up.
  int64_t logprob(Token token) const {
    return round_shift(precise_logprob(token), kPreciseBits - NF_LOGPROB_FRACTION_BITS);
  }
  // Fills `likeliest`, which is no longer than the row, from the top down. Ties go to the lower id.
  void find_likeliest(const Kernels& kernels, Span<nf_logprob> likeliest) const;

 private:
  Span<const int32_t> logits_;
  int32_t top_;
  bool cancelled_ = false;
  int64_t log_top_ = 0;  // the top token's log-probability, in Q48
};

// e^logprob in millionths, for one in Q32. Any above 0 counts as 0.
uint32_t millionths_of(int64_t logprob);

}  // namespace nf
