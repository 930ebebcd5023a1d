// gates/suite/suite.h: runs a file of gates and golden runs. docs/suites.md describes the file.
#pragma once

#include "gates/report/gate.h"

namespace nf {

inline constexpr std::string_view kSuiteKind = "gate suite";  // in its shards

struct SuiteOptions {
  std::string path;
  std::vector<std::string> only{};  // names of cases, or NAME* for those that start so; empty for all
  bool record = false;              // write what golden runs give into the file, and pin their models
  uint32_t threads = 0;             // for every case; 0 leaves each its own
};

// A fault in the file is an Error. A case with bad input fails alone, and sets the result's `fault`.
GateResult run_suite(const SuiteOptions& options, const GateOutput& output = {});
// The names of the cases that would run.
std::vector<std::string> list_cases(const SuiteOptions& options, Shard shard = {});
// The suite's Gate::Merge.
GateResult merge_suite(const GateOutput& output, const Json& job, const std::vector<Json>& records);
// Copies into the report's folder those of its cases that lie beside the shards.
void gather_case_reports(const ShardSet& shards, const GateOutput& output);

}  // namespace nf
