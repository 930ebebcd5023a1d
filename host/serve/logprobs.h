// host/serve/logprobs.h: what the model thought of a token, and of the likeliest in its place.
#pragma once

#include <vector>

#include "fixedpoint/decimal.h"
#include "runtime/generate/softmax.h"

namespace nf {

// Log-probabilities are in nats, in Q32, before any sampler step or constraint.
struct TokenLogprobs {
  Token token;
  int64_t logprob;
  std::vector<nf_logprob> top;  // the likeliest first

  // `top_count` is at most the length of the row.
  static TokenLogprobs of(const Kernels& kernels, Span<const int32_t> row, Token token, uint32_t top_count) {
    const Softmax softmax(kernels, row);
    TokenLogprobs result{token, softmax.logprob(token), std::vector<nf_logprob>(top_count)};
    if (top_count != 0) softmax.find_likeliest(kernels, result.top);
    return result;
  }
};

// With nine places, which is about what Q32 holds.
inline Numeral format_logprob(int64_t logprob) { return to_places(logprob, NF_LOGPROB_FRACTION_BITS, 9); }

}  // namespace nf
