// gates/accuracy/token_gate.h: does a fast mode choose the tokens that the lossless path chooses?
#pragma once

#include <optional>
#include <vector>

#include "gates/accuracy/scoring.h"
#include "gates/report/verdict.h"
#include "host/session.h"
#include "host/timing.h"

namespace nf {

// Of different kinds, so that they reach confident and open-ended positions alike.
inline constexpr const char* kGatePrompts[] = {
    "The capital of France is",
    "Once upon a time, a lighthouse keeper found",
    "def merge_sorted(left, right):\n",
    "Question: A train travels 120 km in 1.5 hours. What is its speed?\nAnswer:",
};

// docs/gates.md has the measurements behind the defaults.
struct TokenLimits {
  Statistic min_agreement = Statistic::ratio(9, 10);
  Statistic max_kl = Statistic::ratio(3, 1000);
  Statistic max_margin = Statistic::ratio(1, 2);
  uint32_t min_positions = 32;  // of those that the mode under test computed
};

struct TokenGateOptions {
  uint32_t tokens = 64;  // for each prompt
  bool ignore_eos = false;
  TokenLimits limits{};
  Progress progress{};
};

// The candidate, fed the reference's tokens, would have picked another.
struct Flip {
  size_t index;  // among the generated tokens
  Token reference;
  Token candidate;
  Statistic margin;  // by which the reference preferred its own
};

struct PromptReport {
  std::vector<Token> prompt;
  std::vector<Token> reference;
  std::vector<Token> candidate;  // generated without teacher forcing
  std::vector<Flip> flips;
  std::optional<size_t> first_divergence;
  Statistic kl_sum;
  uint64_t eight_bit_products = 0;  // in its own rows that were compared
};

struct TokenReport {
  std::vector<PromptReport> prompts;
  uint64_t positions = 0;
  uint64_t lossless_positions = 0;  // among them: in hybrid, each prompt's first
  uint64_t flips = 0;
  uint64_t eight_bit_products = 0;  // in the rows that were compared
  Statistic mean_kl;
  Statistic widest_margin;
  Timing reference_decode;
  Timing candidate_decode;
  Verdict verdict;

  Statistic agreement() const { return Statistic::ratio(static_cast<int64_t>(positions - flips), positions); }
};

// From the report's totals.
Verdict judge(const TokenReport& report, const TokenLimits& limits, const std::string& idle_reason);

// A lossless context, and one of the same model in the mode under test. Each has room for any of the prompts and more.
struct SessionPair {
  Session reference;
  Session candidate;
};

// Each of the pairs, of which there is at least one, takes a prompt at a time. They all step together, and their number
// changes only the timings.
TokenReport gate_tokens(Span<const SessionPair> pairs, const std::vector<std::vector<Token>>& prompts,
                        const TokenGateOptions& options);

}  // namespace nf
