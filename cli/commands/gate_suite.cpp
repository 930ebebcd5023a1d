// cli/commands/gate_suite.cpp: nofloat gate suite.
#include "cli/gate_command.h"
#include "cli/terminal.h"
#include "gates/suite/suite.h"
#include "host/settings/configured_model.h"

namespace nf::cli {
namespace {

constexpr Flag kList{"", "--list", "", "print the cases' names, and run nothing"};
constexpr Flag kOnly{"", "--only", "NAME", "just this case, or with NAME* those that start so; may be repeated",
                     Flag::kRepeats};
constexpr Flag kRecord{"", "--record", "", "write what golden runs give into the file, and pin their models"};

int run_gate_suite(const Arguments& arguments) {
  const GateOutput output = GateOutput::read(arguments);
  const SuiteOptions options{.path = arguments.operand(),
                             .only = arguments.all(kOnly),
                             .record = arguments.has(kRecord),
                             .threads = arguments.has(kThreads) ? thread_count(arguments) : 0};
  if (!arguments.has(kList)) return print_gate_result(arguments, output, run_suite(options, output));

  for (const Flag& flag : {kRecord, kOut, kJunit}) {
    if (arguments.has(flag)) throw Error("--list runs nothing, so it cannot go with " + flag.name());
  }
  const std::vector<std::string> names = list_cases(options, output.part());
  std::string lines;
  for (const std::string& name : names) lines += name + "\n";
  arguments.has(kJson) ? print(JsonWriter().begin_object().key("cases").array(names).end_object()) : print(lines);
  return kDone;
}

}  // namespace

Command gate_suite_command() {
  return {.name = "gate suite",
          .summary = "Run a file of gates and golden runs",
          .usage = "FILE [flags]",
          .groups = {{"Cases", {kList, kOnly, kRecord, kShard, kThreads}}, {"Report", {kOut, kJunit, kForce, kJson}}},
          .examples = {"nofloat gate suite suite.json --record",
                       "nofloat gate suite suite.json --only 'fast*' --junit results.xml"},
          .run = run_gate_suite,
          .operand = "FILE"};
}

}  // namespace nf::cli
