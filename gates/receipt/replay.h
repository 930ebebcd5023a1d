// gates/receipt/replay.h: checks a receipt by running its tokens again.
#pragma once

#include "gates/accuracy/scoring.h"
#include "gates/report/verdict.h"
#include "host/serve/receipt.h"

namespace nf {

struct Replay {
  Verdict verdict{};
  std::optional<size_t> first_difference{};  // a position in the whole sequence
};

// Runs all the tokens in whole batches, and checks each digest and each of the sampler's picks. The context has the
// receipt's mode, and room for its tokens.
Replay replay(const Receipt& receipt, nf_context& context, const Progress& progress = {});

// `id 13 "."`, safe for a terminal.
std::string name_token(const nf_model& model, Token token);
// How far the logit of one token is above another's.
Numeral margin_between(Span<const int32_t> logits, Token above, Token below);

}  // namespace nf
