// runtime/graph/router_test.cpp: the rules of routing, on outputs small enough to follow by eye.
#include "runtime/graph/router.h"

#include <doctest/doctest.h>

#include <cmath>
#include <vector>

namespace nf {
namespace {

using Indexes = std::vector<uint32_t>;

struct Routed {
  Routed(ExpertConfig experts, const std::vector<double>& outputs, const std::vector<double>& preferences = {})
      : chosen(experts.used) {
    const auto fixed = [](const std::vector<double>& reals) {
      std::vector<int64_t> values(reals.size());
      for (size_t i = 0; i < reals.size(); ++i) values[i] = std::llround(std::ldexp(reals[i], kFractionBits));
      return values;
    };
    experts.count = static_cast<uint32_t>(outputs.size());
    std::vector<int64_t> scratch(static_cast<size_t>(route_scratch(experts)));
    std::vector<Dyadic> factors(experts.used);
    route(experts, fixed(outputs).data(), preferences.empty() ? nullptr : fixed(preferences).data(), scratch.data(),
          chosen.data(), factors.data());
    for (const Dyadic factor : factors)
      weights.push_back(std::ldexp(static_cast<double>(factor.mantissa), factor.exponent));
  }

  bool weighs(size_t rank, double wanted) const { return std::abs(weights[rank] - wanted) <= 3e-8 * wanted; }

  Indexes chosen;
  std::vector<double> weights;
};

double sigmoid(double x) { return 1 / (1 + std::exp(-x)); }

TEST_CASE("the best experts are chosen, with ties to the lowest, and their softmax is their weights") {
  const Routed routed({.used = 2}, {1, 3, -2, 2, 2});
  CHECK((routed.chosen == Indexes{1, 3}));
  CHECK(routed.weighs(0, sigmoid(1)));
  CHECK(routed.weighs(1, sigmoid(-1)));
  CHECK(Routed({.used = 1, .normalised = false, .scale = {5, -1}}, {0, 0, 0, 0}).weighs(0, 2.5 / 4));
}

TEST_CASE("a preference sways the choice but not the weight") {
  const Routed routed({.used = 1, .sigmoid = true, .normalised = false}, {2, -1}, {0, 0.75});
  CHECK((routed.chosen == Indexes{1}));
  CHECK(routed.weighs(0, sigmoid(-1)));
}

TEST_CASE("a group is rated by its two best, and no preference brings back one that lost") {
  const ExpertConfig grouped{.used = 2, .groups = 2, .used_groups = 1, .sigmoid = true};
  CHECK((Routed(grouped, {9, -9, -9, 1, -9, 2}).chosen == Indexes{5, 3}));
  CHECK((Routed(grouped, {0, 0, 0, 0}, {-5, -5, 100, -200}).chosen == Indexes{0, 1}));
}

TEST_CASE("small gates keep their proportions, down to the floor under their sum") {
  const ExpertConfig two{.used = 2, .sigmoid = true};
  CHECK(Routed(two, {-8, -9}).weighs(1, sigmoid(-9) / (sigmoid(-8) + sigmoid(-9))));
  CHECK(Routed(two, {-12, -13}).weighs(0, sigmoid(-12) * 0x1p14));
}

TEST_CASE("outputs and preferences at the ends of their ranges do not wrap") {
  constexpr double kLargest = 0x1p22 - 1;
  const Routed routed({.used = 2}, {-kLargest, kLargest, -kLargest});
  CHECK((routed.weights == std::vector<double>{1, 0}));
  const ExpertConfig grouped{.used = 1, .groups = 2, .used_groups = 1, .sigmoid = true};
  CHECK((Routed(grouped, {0, 0, 0, kLargest}, {1 - 0x1p28, 1 - 0x1p28, 0x1p28 - 1, 0x1p28 - 1}).chosen == Indexes{3}));
}

}  // namespace
}  // namespace nf
