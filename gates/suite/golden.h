// gates/suite/golden.h: a run of a suite, against what it gave before.
#pragma once

#include "gates/report/gate.h"
#include "host/serve/request.h"

namespace nf {

// Any of the three may be left out.
struct Golden {
  std::optional<std::vector<int32_t>> ids{};
  std::optional<std::string> text{};
  std::optional<std::string> digest{};
  uint32_t arithmetic_version = kArithmeticVersion;  // that they were recorded with

  // From the members of a case's "expect".
  static Golden read(const Json& ids, const Json& text, const Json& digest, const Json& arithmetic_version);
};

// The result's JSON has the run's own "ids", "text" and "digest". It is skipped if nothing is expected, or
// only what another arithmetic version gave.
GateResult judge_golden(const Completion& run, const Golden& expected);

}  // namespace nf
