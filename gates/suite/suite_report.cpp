// gates/suite/suite_report.cpp: a suite's verdict, its table, its page and its JUnit cases.
#include "gates/suite/suite_report.h"

#include <algorithm>
#include <filesystem>

#include "gates/report/about.h"
#include "gates/report/junit.h"
#include "gates/report/report_folder.h"

namespace nf {
namespace {

bool fails_suite(const SuiteReport::Case& entry) { return entry.outcome != Verdict::kPass && !entry.excused; }

}  // namespace

SuiteReport::SuiteReport(const std::vector<Json>& records) {
  for (const Json& record : records) {
    for (const Json model : record["sha256"]) {
      if (hashes.emplace(model.key(), model.string()).first->second == model.string()) continue;
      throw Error("the shards ran different files as " + printable(model.key()));
    }
    const std::string_view word = record["verdict"].string();
    Case entry{printable(record["name"].string()),
               printable(record["gate"].string()),
               word == "pass"   ? Verdict::kPass
               : word == "skip" ? Verdict::kSkip
                                : Verdict::kFail,
               record["excused"].boolean(),
               "",
               std::string(record["folder"].string("")),
               record["result"]};
    for (const Json reason : record["reasons"])
      entry.detail.append(entry.detail.empty() ? "" : "; ").append(printable(reason.string()));
    if (entry.detail.empty()) entry.detail = printable(record["summary"].string());
    if (fails_suite(entry))
      verdict.reasons.push_back(entry.name + (entry.outcome == Verdict::kSkip ? " was skipped" : " failed"));
    cases.push_back(entry);
  }
  if (!verdict.reasons.empty()) {
    verdict.outcome = Verdict::kFail;
  } else if (std::all_of(cases.begin(), cases.end(), [](const Case& entry) { return entry.excused; })) {
    verdict.reasons = {"no case ran"};
  } else {
    verdict.outcome = Verdict::kPass;
  }
}

std::string SuiteReport::summary() const {
  size_t counts[3] = {};
  for (const Case& entry : cases) ++counts[entry.outcome];
  return std::to_string(counts[Verdict::kPass]) + " passed, " + std::to_string(counts[Verdict::kFail]) + " failed, " +
         std::to_string(counts[Verdict::kSkip]) + " skipped";
}

Table SuiteReport::table() const {
  Table rows{{"verdict", "gate", "case"}};
  for (const Case& entry : cases)
    rows.push_back({Verdict{entry.outcome, {}}.name(), entry.gate, entry.name + ": " + entry.detail});
  return rows;
}

Page SuiteReport::page(std::string_view suite, const GateOutput& output) const {
  std::vector<std::string> links;
  for (const Case& entry : cases) {
    const std::string link = entry.folder + "/report.html";
    links.push_back(
        output.has_folder() && is_inner_folder(entry.folder) && std::filesystem::exists(output.path(link)) ? link : "");
  }
  Page page(std::string("The suite ").append(suite), verdict);
  page.paragraph(summary()).table(table(), links);
  if (std::ranges::any_of(cases, [](const Case& entry) { return entry.result["mean_kl"].found(); })) page.explain_kl();
  Table files{{"model", "SHA-256"}};
  for (const auto& [name, hash] : hashes) files.push_back({file_name(name), hash});
  return page.heading("Models").table(files);
}

std::string SuiteReport::junit(std::string_view suite) const {
  std::vector<JunitCase> listed;
  for (const Case& entry : cases) {
    listed.push_back({printable(suite) + "." + entry.gate, entry.name,
                      fails_suite(entry) ? Verdict::kFail : entry.outcome, entry.detail, entry.result});
  }
  return junit_xml(printable(suite), listed);
}

}  // namespace nf
