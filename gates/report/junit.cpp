// gates/report/junit.cpp: one test suite, with each case's figures as its properties.
#include "gates/report/junit.h"

#include <algorithm>

#include "gates/report/markup.h"

namespace nf {
namespace {

// The numbers of a result and of each of its candidates, and the file that it picked.
std::string properties_of(const Json& result, const std::string& prefix = {}) {
  std::string xml;
  for (const Json member : result) {
    const bool is_number = member.kind() == Json::Kind::kNumber;
    if (!is_number && !(member.is_string() && (member.key() == "pick" || member.key() == "verdict"))) continue;
    xml.append("        <property").append(attribute("name", prefix + std::string(member.key())));
    xml.append(attribute("value", is_number ? member.number() : member.string())).append("/>\n");
  }
  for (const Json candidate : result["candidates"])
    xml += properties_of(candidate, printable(candidate["file"].string()) + ": ");
  return xml;
}

}  // namespace

std::string junit_xml(std::string_view suite, const std::vector<JunitCase>& cases) {
  const auto count = [&](Verdict::Outcome outcome) {
    return std::to_string(std::ranges::count(cases, outcome, &JunitCase::outcome));
  };
  std::string xml = "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites>\n  <testsuite";
  xml.append(attribute("name", suite)).append(attribute("tests", std::to_string(cases.size())));
  xml.append(attribute("failures", count(Verdict::kFail))).append(attribute("errors", "0"));
  xml.append(attribute("skipped", count(Verdict::kSkip))).append(">\n");
  for (const JunitCase& one : cases) {
    xml.append("    <testcase").append(attribute("classname", one.classname)).append(attribute("name", one.name));
    xml += ">\n";
    if (const std::string properties = properties_of(one.result); !properties.empty())
      xml.append("      <properties>\n").append(properties).append("      </properties>\n");
    if (one.outcome != Verdict::kPass) {
      xml.append(one.outcome == Verdict::kSkip ? "      <skipped" : "      <failure");
      xml.append(attribute("message", one.message)).append("/>\n");
    }
    xml += "    </testcase>\n";
  }
  return xml + "  </testsuite>\n</testsuites>\n";
}

}  // namespace nf
