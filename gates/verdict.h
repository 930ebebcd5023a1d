// gates/verdict.h: how a gate ends.
#pragma once

#include <string>
#include <vector>

namespace nf {

// A gate that compared nothing, or whose path under test did not run, is skipped: it never passes.
struct Verdict {
  enum Outcome { kPass, kFail, kSkip };

  Outcome outcome = kSkip;
  std::vector<std::string> reasons;  // one line each; none for a pass

  const char* name() const { return outcome == kPass ? "pass" : outcome == kFail ? "fail" : "skip"; }
};

}  // namespace nf
