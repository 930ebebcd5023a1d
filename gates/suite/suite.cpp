// gates/suite/suite.cpp: runs each case, and joins their records. Each case is one item of a sharded job.
#include "gates/suite/suite.h"

#include <algorithm>
#include <filesystem>
#include <set>

#include "gates/report/kernel_check.h"
#include "gates/report/report_folder.h"
#include "gates/suite/golden_runs.h"
#include "gates/suite/suite_report.h"
#include "host/os/console.h"
#include "host/os/file_lock.h"
#include "host/os/files.h"
#include "host/os/progress.h"
#include "host/settings/configured_model.h"
#include "host/text/suggestion.h"
#include "host/timing.h"

namespace nf {
namespace {

namespace fs = std::filesystem;

using Cases = std::vector<const SuiteCase*>;

Cases chosen_cases(const SuiteFile& suite, const std::vector<std::string>& only) {
  const auto matches = [](std::string_view name, std::string_view wanted) {
    return name == wanted || (wanted.ends_with('*') && name.starts_with(wanted.substr(0, wanted.size() - 1)));
  };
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

struct WrongModel : Error {
  using Error::Error;
};

// A changed model and an overflow are what a case is there to find. Any other Error is the user's input.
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

class CaseRunner {
 public:
  CaseRunner(SuiteFile& suite, const SuiteOptions& options, const GateOutput& output)
      : suite_(suite), options_(options), output_(output), threads_(std::to_string(options.threads), "threads") {}

  // For every case that will run, before any does, so that golden runs can share a batch.
  void prepare(const SuiteCase& entry) {
    if (entry.gate == nullptr && !entry.task) golden_runs_.add(entry, settings_of(entry));
    if (output_.has_folder()) refuse_to_overwrite(folder_of(entry));
  }

  // Runs the case, and returns its record as JSON.
  std::string record_of(const SuiteCase& entry) {
    JsonWriter json;
    json.begin_object().member("name", entry.name).member("gate", entry.kind);
    if (entry.gate != nullptr) json.member("folder", folder_name(entry));
    json.key("sha256").begin_object();
    std::set<std::string> listed;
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
        if (listed.insert(model.name).second) json.member(model.name, hash);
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
    std::string path = model.path;
    try {
      if (path.empty()) {
        ThreadPool pool(options_.threads != 0 ? options_.threads : default_thread_count());
        path = fetch_model(model.repository, model.repository_file, pool);
      }
    } catch (const Error& unfetched) {
      note(unfetched.what());
      return hashes_[model.name];
    }
    std::error_code ignored;
    const std::string hash =
        fs::status(path, ignored).type() == fs::file_type::not_found ? "" : to_hex(model_hash(ModelFiles(path)).bytes);
    return hashes_[model.name] = hash;
  }

  std::string folder_name(const SuiteCase& entry) const {
    return inner_folder(static_cast<size_t>(&entry - suite_.cases().data()) + 1, entry.name);
  }
  // Where a gate leaves its own report.
  std::string folder_of(const SuiteCase& entry) const {
    return output_.has_folder() ? output_.path(folder_name(entry)) : "";
  }

  JsonSettings settings_of(const SuiteCase& entry) const {
    JsonSettings settings = entry.settings;
    if (options_.threads != 0) settings.set(kThreads, threads_.root());
    return settings;
  }

  GateResult run(const SuiteCase& entry) {
    if (entry.gate != nullptr) return evaluate_gate(*entry.gate, settings_of(entry), {folder_of(entry)});
    if (const Verdict kernels = check_kernels(entry.settings); kernels.outcome != Verdict::kPass) return {kernels};
    GateResult result =
        entry.task ? entry.expected_vectors.judge(settings_of(entry), *entry.task) : golden_runs_.result_of(entry);
    const JsonDocument gave(result.json, entry.name);
    if (!options_.record || gave.root()[entry.task ? "digests" : "ids"].size() == 0) return result;
    suite_.record(entry, gave, hashes_[entry.models[0].name]);
    if (result.verdict.outcome != Verdict::kPass) result.summary += ", recorded";
    if (result.verdict.outcome == Verdict::kFail) result.summary += " anew; before, " + result.verdict.reasons[0];
    result.verdict = {Verdict::kPass, {}};
    return result;
  }

  SuiteFile& suite_;
  const SuiteOptions& options_;
  const GateOutput& output_;
  JsonDocument threads_;  // the value that replaces each case's "threads"
  std::map<std::string, std::string> hashes_;
  GoldenRuns golden_runs_;
};

GateResult run_cases(const SuiteOptions& options, const GateOutput& output) {
  SuiteFile suite(options.path);
  const Cases cases = chosen_cases(suite, options.only);
  const Shard shard = output.part();
  CaseRunner runner(suite, options, output);
  if (output.has_folder() && !output.shard) refuse_to_overwrite(output.path("junit.xml"));
  if (options.record) {  // found out before the work
    const UpdateLock lockable(options.path);
    check_writable(options.path, IfExists::kReplace);
  }

  JsonWriter job;
  job.begin_object().member("suite", fs::path(options.path).stem().string()).member("suite_sha256", suite.hash());
  job.key("cases").begin_array();
  for (size_t i = 0; i < cases.size(); ++i) {
    job.value(cases[i]->name);
    if (shard.owns(i)) runner.prepare(*cases[i]);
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
  GateResult result =
      finish_gate(kSuiteKind, merge_suite, output, job.end_array().end_object().text(), cases.size(), records);
  result.timings = JsonWriter().begin_object().member("seconds", timing.seconds().places(3)).end_object().text();
  return result;
}

}  // namespace

GateResult merge_suite(const GateOutput& output, const Json& job, const std::vector<Json>& records) {
  const SuiteReport report(records);
  const std::string_view name = job["suite"].string();
  JsonWriter json;
  json.begin_object().member("verdict", report.verdict.name()).key("reasons").array(report.verdict.reasons);
  json.member("suite", name).member("arithmetic_version", kArithmeticVersion).key("cases").begin_array();
  for (const Json& record : records) json.raw(to_text(record));
  return {.verdict = report.verdict,
          .json = json.end_array().end_object().text(),
          .summary = report.summary(),
          .table = plain_text(report.table()) + "\n" + report.summary() + "\n",
          .page = report.page(name, output),
          .fault = first_bad_input(records),
          .junit = report.junit(name)};
}

void gather_case_reports(const ShardSet& shards, const GateOutput& output) {
  std::set<fs::path> folders;
  for (const std::string& file : shards.files()) folders.insert(fs::path(file).parent_path());
  for (const Json& record : shards.records()) {
    const std::string name(record["folder"].string(""));
    for (const fs::path& folder : folders) {
      if (is_inner_folder(name) && fs::exists(folder / name / "report.json") && !fs::exists(output.path(name)))
        fs::copy(folder / name, output.path(name), fs::copy_options::recursive | fs::copy_options::skip_symlinks);
    }
  }
}

std::vector<std::string> list_cases(const SuiteOptions& options, Shard shard) {
  const SuiteFile suite(options.path);
  const Cases cases = chosen_cases(suite, options.only);
  std::vector<std::string> names;
  for (size_t i = 0; i < cases.size(); ++i) {
    if (shard.owns(i)) names.push_back(cases[i]->name);
  }
  return names;
}

GateResult run_suite(const SuiteOptions& options, const GateOutput& output) {
  if (output.shard && options.record) throw Error("--record needs the whole suite, so it cannot go with --shard");
  return run_and_report(kSuiteKind, output, [&](const GateOutput& place) { return run_cases(options, place); });
}

}  // namespace nf
