// cli/gate_command.h: what the commands that run a gate share.
#pragma once

#include "cli/commands.h"
#include "gates/gates.h"

namespace nf::cli {

// Prints a result as --json and --shard ask, and returns the exit status.
int print_gate_result(const Arguments& arguments, const GateOutput& output, const GateResult& result);

// The gate's flags, with --junit, --force and --json at the end of the group that has --out.
std::vector<FlagGroup> gate_flags(const Gate& gate);

template <const Gate& (*GetGate)()>
Command gate_command(std::string_view summary, std::string_view usage, std::vector<std::string_view> examples) {
  const auto run = [](const Arguments& arguments) {
    const GateOutput output = GateOutput::read(arguments);
    return print_gate_result(arguments, output, evaluate_gate(GetGate(), arguments, output));
  };
  return {GetGate().name, summary, usage, gate_flags(GetGate()), std::move(examples), run};
}

}  // namespace nf::cli
