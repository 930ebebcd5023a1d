// cli/commands/gate_merge.cpp: nofloat gate merge.
#include "cli/gate_command.h"

namespace nf::cli {
namespace {

int run_gate_merge(const Arguments& arguments) {
  const GateOutput output = GateOutput::read(arguments);
  return print_gate_result(arguments, output, merge_shards(arguments.operands(), output));
}

}  // namespace

Command gate_merge_command() {
  return {.name = "gate merge",
          .summary = "Join the shards of a gate or suite into its report",
          .usage = "SHARD... [flags]",
          .groups = {{"Report", {kOut, kJunit, kForce, kJson}}},
          .examples = {"nofloat gate merge shards --out report", "nofloat gate merge 1.json 2.json 3.json --json"},
          .run = run_gate_merge,
          .operand = "SHARD..."};
}

}  // namespace nf::cli
