// gates/accuracy/scoring.h: runs given text through a model, in memory that does not grow with the text.
#pragma once

#include <functional>

#include "host/statistic.h"
#include "runtime/sequence/sequence.h"

namespace nf {

using Progress = std::function<void(uint64_t done, uint64_t total)>;

struct Scoring {
  size_t split = SIZE_MAX;  // the tokens from this position on count as generated
  size_t first_row = 0;     // no earlier position's logits are computed
};

// Brings a context, which holds a start of the tokens, to their end. Those from `split` on count as generated. `rows`
// receives the logits of the last positions.
void advance(Sequence& context, Span<const Token> tokens, size_t split, Span<int32_t> rows);

// An id outside the vocabulary is an Error.
void check_tokens(Span<const Token> tokens, size_t vocabulary);
// Whole chunks in a text. None is an Error.
size_t count_chunks(size_t tokens, size_t chunk);
// Why a context that was asked for rows may have made no 8-bit product.
std::string why_no_products(const Sequence& context);

// Runs the tokens from an empty context, and hands over their logits in order, some whole rows at a time.
void for_each_rows(Sequence& context, Span<const Token> tokens, const Scoring& scoring,
                   const std::function<void(size_t position, Span<const int32_t> rows)>& visit);

struct PerplexityOptions {
  uint32_t chunk = 512;  // tokens
  uint32_t split = 256;  // rows from here to the last but one of each chunk are scored, and count as generated
  uint64_t max_chunks = UINT64_MAX;
  Token bos = kNoToken;  // replaces each chunk's first token
  Progress progress{};
};

struct Perplexity {
  uint64_t chunks = 0;
  uint64_t rows = 0;
  Statistic mean_nll;
  Dyadic value;
};

// By the method of llama-perplexity. Text that fills no chunk is an Error.
Perplexity measure_perplexity(Sequence& context, Span<const Token> tokens, const PerplexityOptions& options);

}  // namespace nf
