// gates/report/gate.h: what every gate shares: its settings, its result, its report folder and its shards.
//
// To be sharded, a gate turns each item that its shard owns into a JSON record, and has a `merge` that concludes from
// the job and all the records. An unsharded run concludes from such records too, so that the two cannot differ.
#pragma once

#include <functional>

#include "gates/report/shard.h"
#include "host/settings/settings.h"

namespace nf {

inline constexpr Flag kOut{"", "--out", "DIR", "also write the report there"};
inline constexpr Flag kShard{"", "--shard", "I/N", "do part I of N for gate merge, into --out or standard output"};
inline constexpr Flag kJunit{"", "--junit", "FILE", "write the verdict and its figures as JUnit XML"};
inline constexpr Flag kForce{"", "--force", "", "replace an earlier report, shard or JUnit file"};

// All but the timings are the same bytes on every machine.
struct GateResult {
  Verdict verdict{};
  std::string json{};          // one object: --json and report.json
  std::string summary{};       // the main figures, in one line with no line break
  std::string table{};         // whole lines for the terminal; the verdict is not among them
  std::optional<Page> page{};  // report.html
  std::string timings{};       // one flat object, if any: timings.json, and a line on standard error
  std::string fault{};         // the message of bad input that spoiled only a part of the result
  std::string junit{};         // junit.xml, if there are several cases
};

// Where a run's report goes, and which part of the job it does.
struct GateOutput {
  std::string folder{};          // empty for no files
  std::optional<Shard> shard{};  // with one, the result is a shard, which has no verdict
  std::string junit{};           // a file, besides any in the folder
  bool force = false;
  Table about{};  // for the page: what describe_settings gives

  // From --out, --shard, --junit and --force.
  static GateOutput read(const Settings& settings);
  bool has_folder() const { return !folder.empty(); }
  Shard part() const { return shard.value_or(Shard{}); }
  std::string path(const std::string& name) const;  // of a file in the folder
  // report.json, or the shard's file. It is written last, so it marks a finished run.
  std::string main_path() const;
};

struct Gate {
  using Merge = GateResult (*)(const GateOutput& output, const Json& job, const std::vector<Json>& records);

  std::string_view name;          // as commands and shards spell it: "gate tokens", "diff"
  std::vector<FlagGroup> groups;  // the flags that it reads, and those of GateOutput that it supports
  GateResult (*run)(const Settings& settings, const GateOutput& output);
  Merge merge = nullptr;  // null if it cannot be sharded
};

// Runs a gate, and writes its report. It prints nothing but progress and notes. Bad input is an Error.
// If the kernels fail the self-test, so does the gate, which then does not run and makes no shard.
GateResult evaluate_gate(const Gate& gate, const Settings& settings, GateOutput output = {});

// Checks that the output can be written, calls `run` with the place for any files of its own, and saves its result.
GateResult run_and_report(std::string_view name, const GateOutput& output,
                          const std::function<GateResult(const GateOutput&)>& run);

void refuse_to_overwrite(const std::string& path);
// Makes the folder, and refuses one that holds a report. Call it before the work, and save_report after.
void prepare_report(const GateOutput& output);
void save_report(const GateOutput& output, const GateResult& result);

// What a gate returns once it has the records that its shard owns: a shard, or else what `merge` concludes.
GateResult finish_gate(std::string_view kind, Gate::Merge merge, const GateOutput& output, const std::string& job,
                       size_t items, const std::vector<std::string>& records);

}  // namespace nf
