// gates/suite/suite_report.cpp: a suite's verdict, its table, and JUnit's XML.
#include "gates/suite/suite_report.h"

#include <algorithm>
#include <map>

namespace nf {
namespace {

// XML has no way to write most control characters, U+FFFE or U+FFFF.
std::string xml_attribute(std::string_view name, std::string_view value) {
  const std::string text = printable(value);
  std::string xml = std::string(" ").append(name) + "=\"";
  for (size_t i = 0; i < text.size(); ++i) {
    if (std::string_view("<>&\"").find(text[i]) != std::string_view::npos) {
      xml.append("&#").append(std::to_string(int{text[i]})).append(";");
    } else if (text.compare(i, 3, "\xEF\xBF\xBE") == 0 || text.compare(i, 3, "\xEF\xBF\xBF") == 0) {
      xml += "&#xFFFD;";
      i += 2;
    } else {
      xml += text[i];
    }
  }
  return xml + '"';
}

bool fails_suite(const SuiteReport::Case& entry) { return entry.outcome != Verdict::kPass && !entry.excused; }

}  // namespace

SuiteReport::SuiteReport(const std::vector<Json>& records) {
  std::map<std::string_view, std::string_view> hashes;
  for (const Json& record : records) {
    for (const Json model : record["sha256"]) {
      if (hashes.emplace(model.key(), model.string()).first->second == model.string()) continue;
      throw Error("the shards ran different files as " + printable(model.key()));
    }
    const std::string_view word = record["verdict"].string();
    Case entry{printable(record["name"].string()), printable(record["gate"].string()),
               word == "pass"   ? Verdict::kPass
               : word == "skip" ? Verdict::kSkip
                                : Verdict::kFail,
               record["excused"].boolean(), ""};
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

std::string SuiteReport::junit(std::string_view suite) const {
  const auto count = [this](auto holds) { return std::to_string(std::count_if(cases.begin(), cases.end(), holds)); };
  std::string xml = "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites>\n  <testsuite" +
                    xml_attribute("name", suite) + xml_attribute("tests", std::to_string(cases.size())) +
                    xml_attribute("failures", count(fails_suite)) + xml_attribute("errors", "0") +
                    xml_attribute("skipped", count([](const Case& entry) { return entry.excused; })) + ">\n";
  for (const Case& entry : cases) {
    xml += "    <testcase" + xml_attribute("classname", std::string(suite) + "." + entry.gate) +
           xml_attribute("name", entry.name);
    if (entry.outcome == Verdict::kPass) {
      xml += "/>\n";
    } else {
      xml += (entry.excused ? "><skipped" : "><failure") + xml_attribute("message", entry.detail) + "/></testcase>\n";
    }
  }
  return xml + "  </testsuite>\n</testsuites>\n";
}

}  // namespace nf
