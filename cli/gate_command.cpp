// cli/gate_command.cpp: prints a gate's result.
#include "cli/gate_command.h"

#include <algorithm>

#include "cli/terminal.h"

namespace nf::cli {
namespace {

std::string verdict_line(const Verdict& verdict) {
  constexpr const char* kWords[] = {"PASS", "FAIL", "SKIP"};
  constexpr Style kStyles[] = {Style::kGreen, Style::kRed, Style::kYellow};
  return styled(kWords[verdict.outcome], kStyles[verdict.outcome]) + (verdict.reasons.empty() ? "" : ": ") +
         verdict.joined_reasons() + "\n";
}

void note_timings(const std::string& timings) {
  const JsonDocument document(timings, "timings");
  std::string line;
  for (const Json member : document.root()) {
    line.append(line.empty() ? "" : ", ").append(member.key()).append(" ");
    line += member.is_string() ? printable(member.string()) : to_text(member);
  }
  note(line);
}

}  // namespace

int print_gate_result(const Arguments& arguments, const GateOutput& output, const GateResult& result) {
  const bool is_shard = output.shard && result.verdict.outcome != Verdict::kFail;
  if (arguments.has(kJson) || (is_shard && !output.has_folder())) {
    print(result.json + "\n");
  } else if (is_shard) {
    print(result.summary + " is in " + printable(output.main_path()) + "\n");
  } else {
    print(result.table + "\n" + verdict_line(result.verdict));
  }
  if (!result.timings.empty()) arguments.has(kJson) ? note(result.timings) : note_timings(result.timings);
  if (!result.fault.empty()) throw Error(result.fault);
  return is_shard || result.verdict.outcome == Verdict::kPass ? kDone : kNotPassed;
}

std::vector<FlagGroup> gate_flags(const Gate& gate) {
  const auto is_out = [](const Flag& flag) { return flag.long_name == kOut.long_name; };
  std::vector<FlagGroup> groups = gate.groups;
  for (FlagGroup& group : groups) {
    if (std::any_of(group.flags.begin(), group.flags.end(), is_out))
      group.flags.insert(group.flags.end(), {kJunit, kForce, kJson});
  }
  return groups;
}

}  // namespace nf::cli
