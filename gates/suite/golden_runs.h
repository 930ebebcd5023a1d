// gates/suite/golden_runs.h: runs a suite's golden cases, together where their model and engine flags are the same.
#pragma once

#include <variant>

#include "gates/suite/suite_file.h"

namespace nf::cli {

class GoldenRuns {
 public:
  // Gives the case, which must outlive this, its flags.
  void add(const SuiteCase& entry, const std::vector<std::string>& flags);
  // Runs the case with all its company, unless that has been done. It throws what the case alone would throw.
  GateResult result_of(const SuiteCase& entry);

 private:
  struct Case {
    const SuiteCase& entry;
    std::optional<Arguments> arguments{};
    std::vector<std::string> company{};  // equal for those that may run together
    std::variant<std::monostate, GateResult, Error> outcome{};

    bool waiting() const { return std::holds_alternative<std::monostate>(outcome); }
  };

  void run_company(const Case& first);

  std::map<const SuiteCase*, Case> cases_;
};

}  // namespace nf::cli
