// gates/accuracy/distribution_job.h: what the gates that compare rows of logits do alike. Each fills in the sides, the
// windows and its part of the job. A window is one item of a sharded job.
#pragma once

#include "gates/accuracy/distribution_gate.h"
#include "gates/accuracy/distribution_report.h"
#include "gates/report/gate.h"
#include "host/settings/configured_model.h"

namespace nf {

inline constexpr Flag kChunkCount{"", "--chunks", "N", "score only the first N chunks; -1 is all (the default)"};

// The flags that DistributionJob reads.
FlagGroup distribution_limit_flags();
FlagGroup distribution_report_flags();

// The token that replaces the first of each window, if any does.
Token bos_of(const nf_model& model);
uint32_t max_chunks(const Settings& settings);
// Fewer chunks than were asked for are an Error.
std::vector<Window> read_chunks(const Settings& settings, size_t tokens, uint32_t chunk, uint32_t split);
// Writes the member `key`, with the model's name and hash.
void describe_model(const char* key, const ModelFiles& files, JsonWriter& job);

class DistributionJob {
 public:
  DistributionJob(const Gate& gate, const Settings& settings, const GateOutput& output);

  // Sized to the longest window.
  Session open(RuntimeOptions& options, const nf_model& model, Mode mode) const;
  // Adds what all candidates share to the open object of one, and closes it.
  std::string finish(JsonWriter& job) const;

  // Measures the windows that the shard owns, and hands over each one's records.
  void measure(const std::function<void(const std::vector<std::string>& records)>& take);
  // Measures, and concludes as merge_distribution would. `job` is what `finish` gave, or that of a CandidatesReport.
  GateResult run(const std::string& job);
  std::string timings() const;

  Lockstep sides;
  std::vector<Window> windows;

 private:
  std::string_view name_;
  const GateOutput& output_;
  DistributionLimits limits_;
};

// The Gate::Merge of such a job.
GateResult merge_distribution(const GateOutput& output, const Json& job, const std::vector<Json>& records);

}  // namespace nf
