// gates/inspect/diff.h: finds the first step at which a run diverges from its reference.
//
// The model runs twice: freely, and with each step fed the reference's inputs. The second gives each step's own error.
// The verdict rests on that, since in a free run every step inherits the errors before it.
#pragma once

#include "gates/accuracy/scoring.h"
#include "gates/inspect/dumps.h"
#include "gates/report/verdict.h"

namespace nf {

// A step's error at its worst position.
struct StepError {
  Statistic relative;
  uint32_t position = 0;
  size_t index = 0;  // of the value that differs most there; the next two are in the step's Q format
  int64_t value = 0;
  int64_t reference = 0;
};

// The relative L2 error, |row - reference| / |reference|. The divisor is at least the step's median norm, since a row
// near zero, such as an attention sink's values, would make any rounding look large.
class ErrorTally {
 public:
  void add(uint32_t position, Span<const int64_t> row, Span<const int64_t> reference);
  StepError worst() const;

 private:
  struct Sample {
    Wide gap;  // this and `reference` are squared L2 norms
    Wide reference;
    StepError where;
  };
  std::vector<Sample> samples_;
};

struct Diff {
  struct Errors {
    StepError total;
    StepError own;
  };

  std::map<Site, Errors> steps;
  std::vector<std::string> unmatched;  // steps or files that only one side has
  Statistic tolerance;
  std::optional<Site> first_wrong;
  Verdict verdict;
};

struct DiffOptions {
  std::optional<Statistic> tolerance{};  // by default, what rounding can explain
  Statistic weight_rounding{};           // the part of that which is due to tensor types
  Progress progress{};
};

// The error that can come of storing the same weights in the types of these two models.
Statistic weight_rounding(Span<const gguf::File> model, Span<const gguf::File> other);
// The same against weights of unknown type.
Statistic weight_rounding(Span<const gguf::File> model);

// In each of these, a step with another width than the reference's is an Error.
Diff diff_runs(const Runner& tested, const Runner& reference, Span<const Token> tokens, const DiffOptions& options);
Diff diff_dumps(const Runner& tested, DumpReader& dumps, Span<const Token> tokens, const DiffOptions& options);
// Against the portable kernels, one token at a time. It also compares the logits of a run with no observer, which fuses
// steps, uses threads and skips work.
Diff diff_plain(const Runner& tested, Span<const Token> tokens, const DiffOptions& options);

}  // namespace nf
