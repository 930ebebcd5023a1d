// gates/invariance/invariance.h: checks that every way of running the same tokens gives the same bits.
#pragma once

#include <optional>
#include <vector>

#include "gates/accuracy/scoring.h"
#include "gates/report/verdict.h"

namespace nf {

struct InvarianceOptions {
  Mode mode = Mode::kLossless;
  // The baseline runs kernels[0], with the threads, batch and capacity below.
  std::vector<const Kernels*> kernels{};
  uint32_t threads = 1;
  uint32_t batch = ContextOptions::kDefaultBatch;
  uint32_t capacity = 0;  // by default, just enough
  // The portable kernels are slow, so their trial runs only this many tokens, unless they are the baseline's.
  uint32_t portable_tokens = 4;
  Progress progress{};
};

// One way of running the tokens, against the baseline.
struct TrialReport {
  std::string axis;
  std::string name;
  uint64_t rows = 0;  // of logits, each compared whole
  Verdict verdict{};
  std::optional<size_t> first_difference{};  // a position
  bool excused = false;                      // skipped because this model and these kernels lack the path under test
};

struct InvarianceReport {
  Digest logits{};  // a hash of the baseline's row hashes and final digest
  std::vector<TrialReport> trials;
  Verdict verdict;
};

// The tokens count as two turns, each a prompt and a reply. The first four tokens are the whole first turn.
InvarianceReport gate_invariance(const Model& model, Span<const Token> tokens, const InvarianceOptions& options);

}  // namespace nf
