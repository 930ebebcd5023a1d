// runtime/generate/stop_strings_test.cpp: stop strings against a search of the whole text.
#include "runtime/generate/stop_strings.h"

#include <doctest/doctest.h>

#include <random>
#include <string>
#include <vector>

namespace nf {
namespace {

std::string plain_cut(const std::string& text, const std::vector<const char*>& stops) {
  for (size_t end = 1; end <= text.size(); ++end) {
    size_t longest = 0;
    for (const std::string_view stop : stops) {
      if (text.substr(0, end).ends_with(stop)) longest = std::max(longest, stop.size());
    }
    if (longest != 0) return text.substr(0, end - longest);
  }
  return text;
}

TEST_CASE("a stream ends before its first stop string, however it is cut into parts") {
  std::mt19937 random(1);
  const auto word = [&](size_t size) {
    std::string text(size, 'a');
    for (char& c : text) c = "aab"[random() % 3];
    return text;
  };
  for (int trial = 0; trial < 2000; ++trial) {
    const std::string stops[] = {word(2 + random() % 6), word(3 + random() % 6)};
    const std::vector<const char*> pointers{stops[0].c_str(), stops[1].c_str()};
    const std::string text = word(random() % 30);
    StopStrings filter(pointers);
    size_t released = 0;
    for (size_t at = 0, size = 0; at < text.size(); at += size) {
      size = random() % 6;
      released += filter.scan(text.substr(at, size));
    }
    const std::string expected = plain_cut(text, pointers);
    REQUIRE(filter.found() == (expected != text));
    const auto may_start_stop = [&](size_t at) {
      return stops[0].starts_with(text.substr(at)) || stops[1].starts_with(text.substr(at));
    };
    size_t settled = 0;
    while (!may_start_stop(settled)) ++settled;
    REQUIRE(released == (filter.found() ? expected.size() : settled));
  }
}

TEST_CASE("text is held back only while it may be the start of a stop string, and in whole characters") {
  const char* const stops[] = {"\n\né!"};
  StopStrings filter(stops);
  CHECK(filter.scan("one\n") == 3);
  CHECK(filter.scan("\n") == 0);
  CHECK(filter.scan("è") == 4);  // è and é share their first byte
}

TEST_CASE("a stop string may start in text that is scanned again, but not end there") {
  const char* const stops[] = {"aa"};
  StopStrings filter(stops);
  CHECK(filter.rescan("baa") == 1);
  CHECK_FALSE(filter.found());
  CHECK(filter.scan("a") == 1);
  CHECK(filter.found());
}

TEST_CASE("a stop string that is empty or starts inside a character is refused") {
  for (const char* const stop : {"", "\xA9", static_cast<const char*>(nullptr)}) {
    CHECK(StopStrings({&stop, 1}).check().code == Code::kBadArgument);
  }
}

}  // namespace
}  // namespace nf
