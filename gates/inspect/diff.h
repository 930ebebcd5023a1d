// gates/inspect/diff.h: finds the first step at which a run leaves its reference.
//
// The run is made twice: freely, and with each step started from the reference's inputs. The second gives a step's own
// error, which the verdict rests on, since every step after a wrong one inherits its error.
#pragma once

#include "gates/accuracy/scoring.h"
#include "gates/inspect/dumps.h"
#include "gates/report/verdict.h"

namespace nf {

// A step's error at its worst position.
struct StepError {
  Statistic relative;
  uint32_t position = 0;
  size_t index = 0;  // of the value that differs most there; these two are raw
  int64_t value = 0;
  int64_t reference = 0;
};

// An error is the length of the difference over that of the reference. A row that nearly cancels, as a sink's values
// do, would make any rounding look large, so it counts as being of the step's median length.
class ErrorTally {
 public:
  void add(uint32_t position, Span<const int64_t> row, Span<const int64_t> reference);
  StepError worst() const;

 private:
  struct Sample {
    Wide gap;  // these two are squared lengths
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
// Against the portable kernels, one token at a time. The logits of a run that nothing observes, which fuses steps,
// uses threads and skips work, must be the same too.
Diff diff_plain(const Runner& tested, Span<const Token> tokens, const DiffOptions& options);

}  // namespace nf
