// gates/suite/suite.cpp: nofloat gate suite. Each case is one item of a sharded job.
#include <algorithm>
#include <filesystem>

#include "cli/commands.h"
#include "host/settings/configured_model.h"
#include "gates/suite/golden_runs.h"
#include "cli/terminal.h"
#include "gates/report/kernel_check.h"
#include "gates/suite/suite_report.h"
#include "host/os/file_lock.h"
#include "host/os/files.h"
#include "host/os/progress.h"
#include "host/timing.h"

namespace nf::cli {
namespace {

namespace fs = std::filesystem;

constexpr Flag kList{"", "--list", "", "print the cases' names, and run nothing"};
constexpr Flag kOnly{"", "--only", "NAME", "just this case, or with NAME* those that start so; may be repeated",
                     Flag::kRepeats};
constexpr Flag kRecord{"", "--record", "", "write what golden runs give into the file, and pin their models"};

using Cases = std::vector<const SuiteCase*>;

Cases chosen_cases(const SuiteFile& suite, const Arguments& arguments) {
  const auto matches = [](std::string_view name, std::string_view wanted) {
    return name == wanted || (wanted.ends_with('*') && name.starts_with(wanted.substr(0, wanted.size() - 1)));
  };
  const std::vector<std::string> only = arguments.all(kOnly);
  Cases chosen;
  std::vector<std::string_view> names;
  for (const SuiteCase& entry : suite.cases()) {
    names.push_back(entry.name);
    const auto wants = [&](const std::string& wanted) { return matches(entry.name, wanted); };
    if (only.empty() || std::any_of(only.begin(), only.end(), wants)) chosen.push_back(&entry);
  }
  for (const std::string& wanted : only) {
    if (std::any_of(names.begin(), names.end(), [&](std::string_view name) { return matches(name, wanted); })) continue;
    throw Error("the suite has no case \"" + printable(wanted) + "\"" + suggestion(wanted, names));
  }
  return chosen;
}

std::vector<std::string> junit_paths(const Arguments& arguments) {
  std::vector<std::string> paths;
  if (arguments.has(kOut)) paths.push_back(out_path(arguments, "junit.xml"));
  if (arguments.has(kJunit) && (paths.empty() || fs::weakly_canonical(fs::absolute(paths[0])) !=
                                                     fs::weakly_canonical(fs::absolute(arguments.required(kJunit))))) {
    paths.push_back(arguments.required(kJunit));
  }
  for (const std::string& path : paths) const OutputFile writable(path, IfExists::kFail);  // found out before the work
  return paths;
}

struct WrongModel : Error {
  using Error::Error;
};

// As against what a case finds out: that its model has changed, or that the arithmetic leaves its range.
bool is_bad_input(const Error& error) {
  return dynamic_cast<const WrongModel*>(&error) == nullptr && error.code() != Code::kOutOfRange;
}

std::string first_bad_input(const std::vector<Json>& records) {
  for (const Json& record : records) {
    if (!record["bad_input"].boolean()) continue;
    return "the case " + to_text(record["name"]) + " could not run: " + printable(record["reasons"].at(0).string());
  }
  return {};
}

class Runner {
 public:
  Runner(SuiteFile& suite, const Arguments& arguments) : suite_(suite), arguments_(arguments) {}

  // Where a gate leaves its own report. The number keeps apart names that would be spelled alike.
  std::string folder_of(const SuiteCase& entry) const {
    std::string name = entry.name.substr(0, 60);
    for (char& c : name) c = (c >= '0' && c <= '9') || ((c | 32) >= 'a' && (c | 32) <= 'z') ? c : '-';
    return out_path(arguments_, std::to_string(&entry - suite_.cases().data() + 1) + "-" + name);
  }

  // Golden runs that are announced may run together.
  void announce(const SuiteCase& entry) {
    if (entry.command->gate == nullptr) golden_runs_.add(entry, flags_of(entry));
  }

  std::string record_of(const SuiteCase& entry) {
    JsonWriter json;
    json.begin_object().member("name", entry.name).member("gate", entry.gate).key("sha256").begin_object();
    GateResult result;
    bool missing = false;
    bool bad_input = false;
    try {
      for (const SuiteCase::Model& model : entry.models) {
        const std::string& hash = hash_of(model);
        if (hash.empty()) {
          missing = true;
          result.verdict.reasons.push_back("the model " + model.name + " is missing" +
                                           (entry.optional ? "" : ", and the case is not optional"));
          continue;
        }
        if (&model == entry.models.data() || model.name != entry.models[0].name) json.member(model.name, hash);
        if (const std::string pin = suite_.pin(model.name); !pin.empty() && pin != hash) {
          throw WrongModel(
              ("wrong model: " + model.name).append(" has the SHA-256 " + hash).append(", and the suite pins " + pin));
        }
      }
      if (!missing) result = run(entry);
    } catch (const Error& error) {
      missing = false;
      bad_input = is_bad_input(error);
      result.verdict = {Verdict::kFail, {error.what()}};
    }
    json.end_object().member("verdict", result.verdict.name()).member("excused", missing && entry.optional);
    json.member("bad_input", bad_input);
    json.key("reasons").array(result.verdict.reasons).member("summary", result.summary).key("result").begin_object();
    const JsonDocument document(result.json.empty() ? "{}" : result.json, entry.name);
    for (const Json member : document.root()) {
      if (member.key() != "timings" && member.key() != "kernel") json.key(member.key()).raw(to_text(member));
    }
    return json.end_object().end_object().text();
  }

 private:
  // Empty if there is no such file.
  const std::string& hash_of(const SuiteCase::Model& model) {
    if (hashes_.contains(model.name)) return hashes_[model.name];
    ThreadPool pool(thread_count(arguments_));
    std::string path;
    try {
      path = model_path(Arguments(run_command(), model.flags), pool);
    } catch (const Error& unfetched) {
      note(unfetched.what());
      return hashes_[model.name];
    }
    std::error_code ignored;
    const std::string hash =
        fs::status(path, ignored).type() == fs::file_type::not_found ? "" : to_hex(model_hash(ModelFiles(path)).bytes);
    return hashes_[model.name] = hash;
  }

  std::vector<std::string> flags_of(const SuiteCase& entry) const {
    std::vector<std::string> flags = entry.flags;
    if (arguments_.has(kThreads)) {
      std::erase_if(flags, [](const std::string& flag) { return flag.starts_with("--threads="); });
      flags.push_back("--threads=" + std::to_string(thread_count(arguments_)));
    }
    if (entry.command->gate != nullptr && arguments_.has(kOut)) flags.push_back("--out=" + folder_of(entry));
    return flags;
  }

  GateResult run(const SuiteCase& entry) {
    if (entry.command->gate != nullptr)
      return evaluate_gate(Arguments(*entry.command, flags_of(entry), Arguments::From::kJson));
    if (check_kernels().outcome != Verdict::kPass) return {check_kernels()};
    GateResult result = golden_runs_.result_of(entry);
    const JsonDocument gave(result.json, entry.name);
    if (!arguments_.has(kRecord) || gave.root()["ids"].size() == 0) return result;
    suite_.record(entry, gave, hashes_[entry.models[0].name]);
    if (result.verdict.outcome != Verdict::kPass) result.summary += ", recorded";
    if (result.verdict.outcome == Verdict::kFail) result.summary += " anew; before, " + result.verdict.reasons[0];
    result.verdict = {Verdict::kPass, {}};
    return result;
  }

  SuiteFile& suite_;
  const Arguments& arguments_;
  std::map<std::string, std::string> hashes_;
  GoldenRuns golden_runs_;
};

GateResult merge(const Arguments& arguments, const Json& job, const std::vector<Json>& records) {
  const SuiteReport report(records);
  const std::string_view name = job["suite"].string();
  for (const std::string& path : junit_paths(arguments)) write_file(path, report.junit(name), IfExists::kFail);
  JsonWriter json;
  json.begin_object().member("verdict", report.verdict.name()).key("reasons").array(report.verdict.reasons);
  json.member("suite", name).member("arithmetic_version", kArithmeticVersion).key("cases").begin_array();
  for (const Json& record : records) json.raw(to_text(record));
  return {.verdict = report.verdict,
          .json = json.end_array().end_object().text(),
          .summary = report.summary(),
          .table = plain_text(report.table()) + "\n" + report.summary() + "\n",
          .page = Page(name, report.verdict).paragraph(report.summary()).table(report.table()).html(),
          .fault = first_bad_input(records)};
}

GateResult gate(const Arguments& arguments) {
  for (const Flag& flag : {kRecord, kJunit}) {
    if (arguments.has(kShard) && arguments.has(flag))
      throw Error(flag.name() + " needs the whole suite, so it cannot go with --shard");
  }
  thread_count(arguments);  // a bad one is bad usage, not the failure of each case
  SuiteFile suite(arguments.operand());
  const Cases cases = chosen_cases(suite, arguments);
  const Shard shard = shard_of(arguments);
  Runner runner(suite, arguments);
  junit_paths(arguments);
  if (arguments.has(kRecord)) {  // found out before the work
    const UpdateLock lockable(arguments.operand());
    const OutputFile writable(arguments.operand());
  }

  JsonWriter job;
  job.begin_object()
      .member("suite", fs::path(arguments.operand()).stem().string())
      .member("suite_sha256", suite.hash());
  job.key("cases").begin_array();
  for (size_t i = 0; i < cases.size(); ++i) {
    job.value(cases[i]->name);
    if (shard.owns(i)) runner.announce(*cases[i]);
    if (!shard.owns(i) || !arguments.has(kOut) || !fs::exists(runner.folder_of(*cases[i]))) continue;
    throw Error(printable(runner.folder_of(*cases[i])) +
                " exists, and a report is never overwritten: choose a new --out");
  }

  std::vector<std::string> records;
  Timing timing;
  for (size_t i = 0; i < cases.size(); ++i) {
    if (!shard.owns(i)) continue;
    if (standard_error_is_terminal())
      note("case " + std::to_string(i + 1) + " of " + std::to_string(cases.size()) + ": " + cases[i]->name);
    timing.add(0, [&] { records.push_back(runner.record_of(*cases[i])); });
  }
  suite.save();
  GateResult result = finish_gate(arguments, job.end_array().end_object().text(), cases.size(), records);
  result.timings = JsonWriter().begin_object().member("seconds", timing.seconds().places(3)).end_object().text();
  return result;
}

int run(const Arguments& arguments) {
  if (!arguments.has(kList)) return run_gate(arguments);
  for (const Flag& flag : {kRecord, kOut, kJunit}) {
    if (arguments.has(flag)) throw Error("--list runs nothing, so it cannot go with " + flag.name());
  }
  const SuiteFile suite(arguments.operand());
  const Cases cases = chosen_cases(suite, arguments);
  std::vector<std::string> names;
  std::string lines;
  for (size_t i = 0; i < cases.size(); ++i) {
    if (shard_of(arguments).owns(i)) lines += names.emplace_back(cases[i]->name) + "\n";
  }
  arguments.has(kJson) ? print(JsonWriter().begin_object().key("cases").array(names).end_object()) : print(lines);
  return kDone;
}

}  // namespace

Command gate_suite_command() {
  return {.name = "gate suite",
          .summary = "Run a file of gates and golden runs",
          .usage = "FILE [flags]",
          .groups = {{"Cases", {kList, kOnly, kRecord, kShard, kThreads}}, {"Report", {kOut, kJunit, kJson}}},
          .examples = {"nofloat gate suite suite.json --record",
                       "nofloat gate suite suite.json --only 'fast*' --junit results.xml"},
          .run = run,
          .operand = "FILE",
          .gate = gate,
          .merge = merge};
}

}  // namespace nf::cli
