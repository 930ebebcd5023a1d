// gates/accuracy/candidates_report.h: several files against one reference: a report for each, and which of them ships.
#pragma once

#include <deque>

#include "gates/accuracy/distribution_report.h"

namespace nf {

class CandidatesReport {
 public:
  // The job has "candidates", each with its "file", "folder", "type", "bytes" and own "job"; and "pick", if one passing
  // file is enough. It must outlive this object.
  CandidatesReport(const Json& job, const GateOutput& output);

  // A window's record for each candidate.
  void add(const Json& records);
  // Saves each candidate's own report in its folder.
  GateResult finish();

 private:
  struct Candidate {
    Candidate(const Json& entry, const GateOutput& whole);

    std::string path;
    std::string type;
    uint64_t bytes;
    std::string folder;
    GateOutput output;
    DistributionReport report;
    Verdict verdict{};
  };

  const Candidate* pick() const;
  Verdict verdict() const;
  std::vector<const Candidate*> by_size() const;
  Table table() const;
  std::string summary() const;
  std::string json() const;
  Page page() const;

  Json job_;
  std::deque<Candidate> candidates_;
};

}  // namespace nf
