// runtime/model/rope_test.cpp: YaRN with a ramp whose ends are not whole pairs.
#include "runtime/model/rope.h"

#include <doctest/doctest.h>

#include <algorithm>
#include <cmath>
#include <numbers>
#include <vector>

namespace nf {
namespace {

constexpr uint32_t kPairs = 32;
constexpr uint32_t kPosition = 100000;

struct Factors {
  int64_t cosine[2 * kPairs]{};
  int64_t sine[2 * kPairs]{};
};

Factors untruncated(uint32_t base, uint32_t original_context) {
  std::vector<uint8_t> memory(1024);
  Arena arena(memory.data(), memory.size());
  RopeConfig config{.size = 2 * kPairs, .base = {base, 0}, .factor = {32, 0}, .yarn = true, .truncate = false};
  config.original_context = original_context;
  Rope rope;
  rope.plan(config, arena);
  REQUIRE(rope.load(config, {}, {}).ok());
  int64_t angles[4 * kPairs];
  rope.angles(kPosition, Positions::kSplitHalves, angles);
  Factors factors;
  std::ranges::copy(Span(angles).first(size_t{2} * kPairs), factors.cosine);
  std::ranges::copy(Span(angles).from(size_t{2} * kPairs), factors.sine);
  return factors;
}

TEST_CASE("YaRN without truncation gives the angles of real arithmetic at a late position") {
  // The ramp lies among the pairs; starts before the first; is cut at its far end.
  for (const auto& [base, context] : {std::pair{150000U, 4096U}, {10000U, 64U}, {8U, 1024U}}) {
    const auto pair_with_turns = [base = base, context = context](double turns) {
      return kPairs * std::log(context / (2 * std::numbers::pi * turns)) / std::log(base);
    };
    const double first = std::max(pair_with_turns(32), 0.0);
    const double last = std::min(pair_with_turns(1), 2.0 * kPairs - 1);
    const Factors factors = untruncated(base, context);
    for (uint32_t pair = 0; pair < kPairs; ++pair) {
      const double ramp = std::clamp((pair - first) / (last - first), 0.0, 1.0);
      const double unscaled = kPosition * std::pow(base, -1.0 * pair / kPairs);
      const double angle = unscaled * (1 - ramp + ramp / 32);
      const double bound = 1e-8 + 3e-8 * unscaled;
      CHECK(std::abs(std::ldexp(static_cast<double>(factors.cosine[pair]), -30) - std::cos(angle)) < bound);
      CHECK(std::abs(std::ldexp(static_cast<double>(factors.sine[kPairs + pair]), -30) - std::sin(angle)) < bound);
    }
  }
}

TEST_CASE("YaRN without truncation gives the documented check value") {
  const Factors factors = untruncated(150000, 4096);
  CHECK(factors.sine[kPairs + 12] == 848991583);
  CHECK(factors.cosine[12] == 657369604);
}

}  // namespace
}  // namespace nf
