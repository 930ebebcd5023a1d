// gates/report/gate.h: what the gate commands share: a result that is not yet printed, --out and --shard.
//
// A gate is a Command whose `run` is run_gate and whose `gate` does the work. To be sharded, it turns each item that
// its shard owns into a JSON record, and has a `merge` that concludes from the job and all the records. An unsharded
// run should conclude from such records too, so that the two cannot differ.
#pragma once

#include "cli/arguments.h"
#include "gates/report/shard.h"
#include "gates/report/verdict.h"

namespace nf::cli {

inline constexpr Flag kOut{"", "--out", "DIR", "also write the report there; nothing is ever overwritten"};
inline constexpr Flag kShard{"", "--shard", "I/N", "do part I of N for gate merge, into --out or standard output"};
inline constexpr Flag kJunit{"", "--junit", "FILE", "write a suite's results as JUnit XML; never overwrites"};

// All but the timings are the same bytes on every machine.
struct GateResult {
  Verdict verdict{};
  std::string json{};     // one object: --json and report.json
  std::string summary{};  // the main figures, in one line with no line break
  std::string table{};    // whole lines for the terminal; run_gate adds the verdict
  std::string page{};     // report.html, if the gate has one
  std::string timings{};  // one flat object, if any: timings.json, and a line on standard error
  std::string fault{};    // bad input that spoiled only a part: run_gate prints the rest, and then throws this
};

// Runs a gate, and fills the folder that --out names. It prints nothing but progress. Bad input is an Error.
// If the kernels fail the self-test, so does the gate, which then does not run and makes no shard.
GateResult evaluate_gate(const Arguments& arguments);
// Evaluates, prints, and returns the exit status.
int run_gate(const Arguments& arguments);

// 1/1 without --shard.
Shard shard_of(const Arguments& arguments);
// What a gate returns once it has the records that its shard owns: with --shard, a shard, which has no verdict;
// without, what the command's `merge` concludes.
GateResult finish_gate(const Arguments& arguments, const std::string& job, size_t items,
                       const std::vector<std::string>& records);

// The path of a file in the folder that --out names.
std::string out_path(const Arguments& arguments, const std::string& name);

}  // namespace nf::cli
