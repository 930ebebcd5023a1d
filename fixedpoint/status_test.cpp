// fixedpoint/status_test.cpp: the wording of errors.
#include "fixedpoint/status.h"

#include <doctest/doctest.h>

#include <string>

namespace nf {
namespace {

TEST_CASE("a message fills in its fields, and a name from a file cannot act on a terminal or as a field") {
  char out[128];
  describe({Code::kMalformed, "{name} ({detail}) in {layer}: {a} of {b}", "\x1B[2J{a}\n", "Q4_2", 7, 0, UINT64_MAX},
           out);
  CHECK(std::string(out) == "\\x1b[2J{a}\\x0a (Q4_2) in 7: 0 of 18446744073709551615");
}

TEST_CASE("a message is cut to its buffer, and still terminated") {
  char out[5];
  CHECK(describe({Code::kCancelled, "cancelled"}, out) == "canc");
  CHECK(out[4] == '\0');
  CHECK(describe({Code::kCancelled, "cancelled"}, {}).empty());
}

}  // namespace
}  // namespace nf
