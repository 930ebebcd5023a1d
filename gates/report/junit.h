// gates/report/junit.h: results as the JUnit XML that CI servers show.
#pragma once

#include "gates/report/verdict.h"
#include "host/json/json.h"

namespace nf {

struct JunitCase {
  std::string classname;
  std::string name;
  Verdict::Outcome outcome;
  std::string message;
  Json result;  // a gate's JSON, whose figures become properties
};

std::string junit_xml(std::string_view suite, const std::vector<JunitCase>& cases);

}  // namespace nf
