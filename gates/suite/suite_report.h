// gates/suite/suite_report.h: what the records of a suite's cases add up to.
#pragma once

#include <map>

#include "gates/report/gate.h"

namespace nf {

struct SuiteReport {
  struct Case {
    std::string name;
    std::string gate;
    Verdict::Outcome outcome;
    bool excused;  // it is optional, and its model is missing
    std::string detail;
    std::string folder;  // of its own report, if it is a gate
    Json result;
  };

  // Records that saw different files under one model's name are an Error.
  explicit SuiteReport(const std::vector<Json>& records);

  std::string summary() const;
  Table table() const;
  // It links to each case whose report is in the folder.
  Page page(std::string_view suite, const GateOutput& output) const;
  // A case that fails the suite is a failure here, even if it was skipped.
  std::string junit(std::string_view suite) const;

  std::vector<Case> cases;
  std::map<std::string, std::string> hashes;  // by model
  Verdict verdict;
};

}  // namespace nf
