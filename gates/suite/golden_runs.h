// gates/suite/golden_runs.h: runs a suite's golden cases, in one batch where they share a model and its options.
#pragma once

#include <variant>

#include "gates/suite/suite_file.h"

namespace nf {

// The flags that a golden case may give: those of `run` for one prompt, less the ones about output.
std::vector<Flag> golden_flags();

class GoldenRuns {
 public:
  // The case must outlive this.
  void add(const SuiteCase& entry, JsonSettings settings);
  // Runs the case with the rest of its batch, unless that has been done. It throws what the case alone would throw.
  GateResult result_of(const SuiteCase& entry);

 private:
  struct Case {
    const SuiteCase& entry;
    JsonSettings settings;
    std::vector<std::optional<std::string>> batch_key{};  // equal for cases that may share a batch
    std::variant<std::monostate, GateResult, Error> outcome{};

    bool waiting() const { return std::holds_alternative<std::monostate>(outcome); }
  };

  void run_batch(const Case& first);

  std::map<const SuiteCase*, Case> cases_;
};

}  // namespace nf
