// gates/inspect/probe_report.h: a probe as text, JSON and a page.
#pragma once

#include "gates/inspect/probe.h"
#include "gates/report/page.h"

namespace nf {

struct ProbeReport {
  const Probe& probe;
  Span<const Token> tokens;
  Statistic max_cosine;

  std::string summary() const;
  std::string text() const;
  std::string json() const;
  Page page() const;
};

}  // namespace nf
