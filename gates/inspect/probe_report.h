// gates/inspect/probe_report.h: a probe as text, JSON and a page.
#pragma once

#include "gates/inspect/probe.h"

namespace nf {

struct ProbeReport {
  const Probe& probe;
  Span<const Token> tokens;
  Statistic max_cosine;

  std::string summary() const;
  std::string text() const;
  std::string json() const;
  std::string page() const;
};

}  // namespace nf
