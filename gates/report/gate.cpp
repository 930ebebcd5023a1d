// gates/report/gate.cpp: runs any gate, saves and prints its result, and merges its shards.
#include "gates/report/gate.h"

#include <filesystem>

#include "cli/commands.h"
#include "host/settings/configured_model.h"
#include "cli/terminal.h"
#include "gates/report/kernel_check.h"
#include "gates/report/page.h"
#include "host/os/files.h"

namespace nf::cli {
namespace {

// The one that is written last, so that it marks a finished run.
std::string main_file(const Arguments& arguments) {
  if (!arguments.has(kShard)) return "report.json";
  const Shard shard = shard_of(arguments);
  return "shard-" + std::to_string(shard.index) + "-of-" + std::to_string(shard.count) + ".json";
}

void prepare_folder(const Arguments& arguments) {
  const std::string folder = arguments.required(kOut);
  for (const std::string& name : {main_file(arguments), std::string("report.html"), std::string("timings.json")}) {
    if (std::error_code ignored; !std::filesystem::exists(out_path(arguments, name), ignored)) continue;
    throw Error(printable(out_path(arguments, name)) +
                " exists, and a report is never overwritten: choose a new --out");
  }
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  if (error) throw Error("cannot make the folder " + printable(folder) + ": " + error.message());
  const OutputFile writable(out_path(arguments, main_file(arguments)), IfExists::kFail);  // found out before the work
}

std::string verdict_line(const Verdict& verdict) {
  constexpr const char* kWords[] = {"PASS", "FAIL", "SKIP"};
  constexpr Style kStyles[] = {Style::kGreen, Style::kRed, Style::kYellow};
  std::string text = styled(kWords[verdict.outcome], kStyles[verdict.outcome]);
  for (const std::string& reason : verdict.reasons) {
    text.append(&reason == verdict.reasons.data() ? ": " : "; ").append(reason);
  }
  return text + "\n";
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

GateResult merge(const Arguments& arguments) {
  const ShardSet shards(arguments.operands());
  for (const Command& command : all_commands()) {
    if (command.name != shards.kind() || command.merge == nullptr) continue;
    if (arguments.has(kJunit) && command.name != "gate suite") throw Error("--junit is for the shards of a suite");
    return command.merge(arguments, shards.job(), shards.records());
  }
  throw Error("cannot merge shards of \"" + printable(shards.kind()) + "\"");
}

// A merge runs no kernel, and a suite fails case by case.
bool is_on_broken_kernels(const Command& command) {
  return command.name != "gate merge" && command.name != "gate suite" && check_kernels().outcome != Verdict::kPass;
}

GateResult failure_of_kernels() {
  const Verdict& verdict = check_kernels();
  JsonWriter json;
  json.begin_object().member("verdict", verdict.name()).key("reasons").array(verdict.reasons);
  json.member("arithmetic_version", kArithmeticVersion).end_object();
  return {.verdict = verdict, .json = json.text(), .page = Page("The self-test", verdict).html()};
}

}  // namespace

GateResult evaluate_gate(const Arguments& arguments) {
  shard_of(arguments);  // a bad one is refused before the work
  if (arguments.has(kOut)) prepare_folder(arguments);
  const bool broken = is_on_broken_kernels(arguments.command());
  GateResult result = broken ? failure_of_kernels() : arguments.command().gate(arguments);
  if (!arguments.has(kOut) || (broken && arguments.has(kShard))) return result;
  const auto save = [&arguments](const std::string& name, const std::string& text) {
    if (!text.empty()) write_file(out_path(arguments, name), text + "\n", IfExists::kFail);
  };
  if (!arguments.has(kShard)) {
    save("report.html", result.page);
    save("timings.json", result.timings);
  }
  save(main_file(arguments), result.json);
  return result;
}

int run_gate(const Arguments& arguments) {
  const GateResult result = evaluate_gate(arguments);
  const bool is_shard = arguments.has(kShard) && result.verdict.outcome != Verdict::kFail;
  if (arguments.has(kJson) || (is_shard && !arguments.has(kOut))) {
    print(result.json + "\n");
  } else if (is_shard) {
    print(result.summary + " is in " + printable(out_path(arguments, main_file(arguments))) + "\n");
  } else {
    print(result.table + "\n" + verdict_line(result.verdict));
  }
  if (!result.timings.empty()) arguments.has(kJson) ? note(result.timings) : note_timings(result.timings);
  if (!result.fault.empty()) throw Error(result.fault);
  return is_shard || result.verdict.outcome == Verdict::kPass ? kDone : kNotPassed;
}

Shard shard_of(const Arguments& arguments) { return Shard::parse(arguments.text(kShard).value_or("1/1")); }

GateResult finish_gate(const Arguments& arguments, const std::string& job, size_t items,
                       const std::vector<std::string>& records) {
  const Shard shard = shard_of(arguments);
  std::string json = shard_json(arguments.command().name, shard, job, items, records);
  if (arguments.has(kShard)) {
    if (json.size() >= JsonDocument::kMaxBytes) throw Error("the shard would be too large to merge: use more shards");
    return {.json = std::move(json), .summary = "shard " + shard.name()};
  }
  const JsonDocument document(std::move(json), "records");
  std::vector<Json> parsed;
  for (const Json record : document.root()["records"]) parsed.push_back(record);
  return arguments.command().merge(arguments, document.root()["job"], parsed);
}

std::string out_path(const Arguments& arguments, const std::string& name) {
  return (std::filesystem::path(arguments.required(kOut)) / name).generic_string();
}

Command gate_merge_command() {
  return {.name = "gate merge",
          .summary = "Join the shards of a gate or suite into its report",
          .usage = "SHARD... [flags]",
          .groups = {{"Report", {kOut, kJunit, kJson}}},
          .examples = {"nofloat gate merge shards --out report", "nofloat gate merge 1.json 2.json 3.json --json"},
          .run = run_gate,
          .operand = "SHARD...",
          .gate = merge};
}

}  // namespace nf::cli
