// gates/report/gate.cpp: runs any gate, and saves its report or its shard.
#include "gates/report/gate.h"

#include <filesystem>

#include "gates/report/about.h"
#include "gates/report/junit.h"
#include "gates/report/kernel_check.h"
#include "gates/report/report_folder.h"
#include "host/json/json_writer.h"
#include "host/os/files.h"

namespace nf {
namespace {

namespace fs = std::filesystem;

GateResult failure_of_kernels(const Verdict& verdict) {
  JsonWriter json;
  json.begin_object().member("verdict", verdict.name()).key("reasons").array(verdict.reasons);
  json.member("arithmetic_version", kArithmeticVersion).end_object();
  return {.verdict = verdict, .json = json.text(), .page = Page("The self-test", verdict)};
}

// JUnit has one case for a gate. A skipped gate does not pass, so it is a failure there.
std::string junit_of(std::string_view name, const GateResult& result) {
  if (!result.junit.empty()) return result.junit;
  const JsonDocument document(result.json, name);
  const auto outcome = result.verdict.outcome == Verdict::kPass ? Verdict::kPass : Verdict::kFail;
  return junit_xml("nofloat",
                   {{"nofloat", std::string(name), outcome, result.verdict.joined_reasons(), document.root()}});
}

}  // namespace

GateOutput GateOutput::read(const Settings& settings) {
  GateOutput output{.force = settings.has(kForce)};
  if (const auto shard = settings.text(kShard)) output.shard = Shard::parse(*shard);
  if (settings.has(kOut)) output.folder = settings.required(kOut);
  if (settings.has(kJunit)) output.junit = settings.required(kJunit);
  if (output.shard && !output.junit.empty()) throw Error("a shard has no verdict: give --junit to gate merge");
  return output;
}

std::string GateOutput::path(const std::string& name) const { return (fs::path(folder) / name).generic_string(); }

std::string GateOutput::main_path() const {
  if (!shard) return path("report.json");
  return path("shard-" + std::to_string(shard->index) + "-of-" + std::to_string(shard->count) + ".json");
}

void refuse_to_overwrite(const std::string& path) {
  if (std::error_code ignored; !fs::exists(path, ignored)) return;
  throw Error(printable(path) + " exists, and is never overwritten without --force");
}

void prepare_report(const GateOutput& output) {
  if (!output.has_folder()) return;
  for (const std::string& path : {output.main_path(), output.path("report.html"), output.path("timings.json")})
    refuse_to_overwrite(path);
  std::error_code error;
  fs::create_directories(output.folder, error);
  if (error) throw Error("cannot make the folder " + printable(output.folder) + ": " + error.message());
  check_writable(output.main_path(), IfExists::kFail);
}

void save_report(const GateOutput& output, const GateResult& result) {
  if (!output.has_folder()) return;
  const auto save = [](const std::string& path, const std::string& text) {
    if (!text.empty()) write_file(path, text.ends_with('\n') ? text : text + "\n", IfExists::kFail);
  };
  if (!output.shard) {
    if (result.page) save(output.path("report.html"), result.page->html(output.about));
    save(output.path("junit.xml"), result.junit);
    save(output.path("timings.json"), result.timings);
  }
  save(output.main_path(), result.json);
}

GateResult run_and_report(std::string_view name, const GateOutput& output,
                          const std::function<GateResult(const GateOutput&)>& run) {
  GateOutput place = output;
  std::optional<NextReport> next;
  if (output.force && output.has_folder()) place.folder = next.emplace(output.folder).path();
  prepare_report(place);
  if (!output.junit.empty()) {
    if (!output.force) refuse_to_overwrite(output.junit);
    check_writable(output.junit, IfExists::kReplace);
  }
  GateResult result = run(place);
  if (output.shard && result.verdict.outcome == Verdict::kFail) return result;  // a broken build makes no shard
  save_report(place, result);
  if (next) next->replace(!output.shard);
  if (!output.junit.empty()) write_file(output.junit, junit_of(name, result));
  return result;
}

GateResult evaluate_gate(const Gate& gate, const Settings& settings, GateOutput output) {
  if (output.has_folder() || output.shard) output.about = describe_settings(flags_of(gate.groups), settings);
  return run_and_report(gate.name, output, [&](const GateOutput& place) {
    const Verdict kernels = check_kernels(settings);
    return kernels.outcome != Verdict::kPass ? failure_of_kernels(kernels) : gate.run(settings, place);
  });
}

GateResult finish_gate(std::string_view kind, Gate::Merge merge, const GateOutput& output, const std::string& job,
                       size_t items, const std::vector<std::string>& records) {
  std::string json = shard_json(kind, output.part(), job, items, records, output.about);
  if (output.shard) {
    if (json.size() >= JsonDocument::kMaxBytes) throw Error("the shard would be too large to merge: use more shards");
    return {.json = std::move(json), .summary = "shard " + output.shard->name()};
  }
  const JsonDocument document(std::move(json), "records");
  std::vector<Json> parsed;
  for (const Json record : document.root()["records"]) parsed.push_back(record);
  return merge(output, document.root()["job"], parsed);
}

}  // namespace nf
