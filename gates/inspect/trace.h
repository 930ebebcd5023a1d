// gates/inspect/trace.h: statistics of the values at each step of the forward pass.
#pragma once

#include "gates/accuracy/scoring.h"
#include "gates/inspect/dumps.h"
#include "gates/report/page.h"

namespace nf {

// Of one step's values, in its Q format, at one position or several.
struct StepSummary {
  static constexpr size_t kShownValues = 5;

  Site site{};
  uint32_t position = 0;  // the first
  Row first_values{};     // of that position
  uint64_t count = 0;
  int64_t minimum = INT64_MAX;
  int64_t maximum = INT64_MIN;
  Wide sum{};
  Wide squares{};

  void add(const Row& row);
  Statistic mean() const;  // it may be negative
  Statistic rms() const;
  // How many times the largest value could double and stay in range.
  int headroom() const { return site.range_bits() - bit_width(max(magnitude(minimum), magnitude(maximum))); }
};

struct TraceOptions {
  Selection selection{};
  bool each_position = false;  // instead of one summary of them all
  DumpWriter* dumps = nullptr;
  Progress progress{};
};

struct Trace {
  std::vector<StepSummary> steps;
  std::optional<Overflow> overflow;  // the steps end there

  Table table() const;
  // As an array.
  void write(JsonWriter& json) const;
};

// A chosen step that the chosen layers lack is an Error.
Trace trace(const Runner& runner, Span<const Token> tokens, const TraceOptions& options);

}  // namespace nf
