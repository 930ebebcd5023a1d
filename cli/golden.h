// cli/golden.h: a run of a suite, against what it gave before.
#pragma once

#include "cli/gate.h"

namespace nf::cli {

// Any of the three may be left out.
struct Golden {
  std::optional<std::vector<int32_t>> ids{};
  std::optional<std::string> text{};
  std::optional<std::string> digest{};

  // From the members of a case's "expect".
  static Golden read(const Json& ids, const Json& text, const Json& digest);
};

// The result's JSON has the run's own "ids", "text" and "digest". With nothing expected, it is skipped.
GateResult run_golden(const Arguments& arguments, const Golden& expected);

}  // namespace nf::cli
