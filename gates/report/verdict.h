// gates/report/verdict.h: how a gate ends.
#pragma once

#include <string>
#include <vector>

#include "host/statistic.h"
#include "runtime/handles.h"

namespace nf {

// A gate that compared nothing, or whose path under test did not run, is skipped: it never passes.
struct Verdict {
  enum Outcome { kPass, kFail, kSkip };

  // A figure that was held to a limit.
  struct Check {
    std::string figure;
    Statistic value;
    std::string limit;  // "at most 0.01"
    bool held;
  };

  Outcome outcome = kSkip;
  std::vector<std::string> reasons;  // one line each; none for a pass
  std::vector<Check> checks{};

  const char* name() const { return outcome == kPass ? "pass" : outcome == kFail ? "fail" : "skip"; }

  std::string joined_reasons() const {
    std::string text;
    for (const std::string& reason : reasons) text.append(text.empty() ? "" : "; ").append(reason);
    return text;
  }

  // Each fails the gate, with a reason that starts "<figure> is", unless the value keeps to its limit.
  void at_most(const std::string& figure, Statistic value, Statistic limit) {
    checks.push_back({figure, value, std::string("at most ") + limit.digits(4), !(limit < value)});
    if (!checks.back().held) fail(figure + " is " + value.digits(4) + ", above " + limit.digits(4));
  }
  void at_least(const std::string& figure, Statistic value, Statistic limit) {
    // So that 9 of 10 meets a limit of 0.9, whichever way that was rounded to binary.
    const Wide slack = Wide::of(1) << (Statistic::kBits - 50);
    checks.push_back({figure, value, std::string("at least ") + limit.digits(4), !(value.raw + slack < limit.raw)});
    if (!checks.back().held) fail(figure + " is " + value.digits(4) + ", below " + limit.digits(4));
  }
  void fail(std::string reason) {
    outcome = kFail;
    reasons.push_back(std::move(reason));
  }
};

// "<subject> is of arithmetic version <found>, and this build has version ...".
inline std::string other_arithmetic(std::string_view subject, uint32_t found) {
  return std::string(subject) + " is of arithmetic version " + std::to_string(found) + ", and this build has version " +
         std::to_string(kArithmeticVersion);
}

}  // namespace nf
