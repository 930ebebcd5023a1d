// gates/inspect/diff_report.h: a diff as text, JSON and a page.
#pragma once

#include "gates/inspect/diff.h"
#include "gates/report/page.h"

namespace nf {

// The lists of steps hold those that `shown` has. The verdict and the summary are always of them all.
struct DiffReport {
  const Diff& diff;
  std::string sides;  // what was compared with what
  Span<const Token> tokens;
  Selection shown{};

  std::string summary() const;
  std::string text() const;
  std::string json() const;
  Page page() const;
};

}  // namespace nf
