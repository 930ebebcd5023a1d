// gates/report/gate.cpp: runs any gate, and saves its report or its shard.
#include "gates/report/gate.h"

#include <filesystem>

#include "gates/report/kernel_check.h"
#include "gates/report/page.h"
#include "host/json/json_writer.h"
#include "host/os/files.h"

namespace nf {
namespace {

GateResult failure_of_kernels(const Verdict& verdict) {
  JsonWriter json;
  json.begin_object().member("verdict", verdict.name()).key("reasons").array(verdict.reasons);
  json.member("arithmetic_version", kArithmeticVersion).end_object();
  return {.verdict = verdict, .json = json.text(), .page = Page("The self-test", verdict).html()};
}

}  // namespace

GateOutput GateOutput::read(const Settings& settings) {
  GateOutput output;
  if (const auto shard = settings.text(kShard)) output.shard = Shard::parse(*shard);
  if (settings.has(kOut)) output.folder = settings.required(kOut);
  if (settings.has(kJunit)) output.junit = settings.required(kJunit);
  return output;
}

std::string GateOutput::path(const std::string& name) const {
  return (std::filesystem::path(folder) / name).generic_string();
}

std::string GateOutput::main_path() const {
  if (!shard) return path("report.json");
  return path("shard-" + std::to_string(shard->index) + "-of-" + std::to_string(shard->count) + ".json");
}

void prepare_report(const GateOutput& output) {
  if (!output.has_folder()) return;
  for (const std::string& path : {output.main_path(), output.path("report.html"), output.path("timings.json")}) {
    if (std::error_code ignored; !std::filesystem::exists(path, ignored)) continue;
    throw Error(printable(path) + " exists, and a report is never overwritten: choose a new --out");
  }
  std::error_code error;
  std::filesystem::create_directories(output.folder, error);
  if (error) throw Error("cannot make the folder " + printable(output.folder) + ": " + error.message());
  check_writable(output.main_path(), IfExists::kFail);
}

void save_report(const GateOutput& output, const GateResult& result) {
  if (!output.has_folder()) return;
  const auto save = [](const std::string& path, const std::string& text) {
    if (!text.empty()) write_file(path, text + "\n", IfExists::kFail);
  };
  if (!output.shard) {
    save(output.path("report.html"), result.page);
    save(output.path("timings.json"), result.timings);
  }
  save(output.main_path(), result.json);
}

GateResult evaluate_gate(const Gate& gate, const Settings& settings, const GateOutput& output) {
  prepare_report(output);
  const Verdict kernels = check_kernels(settings);
  const bool broken = kernels.outcome != Verdict::kPass;
  GateResult result = broken ? failure_of_kernels(kernels) : gate.run(settings, output);
  if (!broken || !output.shard) save_report(output, result);
  return result;
}

GateResult finish_gate(std::string_view kind, Gate::Merge merge, const GateOutput& output, const std::string& job,
                       size_t items, const std::vector<std::string>& records) {
  std::string json = shard_json(kind, output.part(), job, items, records);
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
