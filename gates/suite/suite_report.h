// gates/suite/suite_report.h: what the records of a suite's cases add up to.
#pragma once

#include "gates/report/page.h"
#include "host/json/json.h"

namespace nf {

struct SuiteReport {
  struct Case {
    std::string name;
    std::string gate;
    Verdict::Outcome outcome;
    bool excused;  // it is optional, and its model is missing
    std::string detail;
  };

  // Records that saw different files under one model's name are an Error.
  explicit SuiteReport(const std::vector<Json>& records);

  std::string summary() const;
  Table table() const;
  // A case that fails the suite is a failure here, even if it was skipped.
  std::string junit(std::string_view suite) const;

  std::vector<Case> cases;
  Verdict verdict;
};

}  // namespace nf
