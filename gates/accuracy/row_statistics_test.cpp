// gates/accuracy/row_statistics_test.cpp: row statistics against closed forms and double.
#include "gates/accuracy/row_statistics.h"

#include <doctest/doctest.h>

#include <cmath>
#include <random>

#include "testing/files.h"
#include "testing/statistic.h"

namespace nf {
namespace {

using LogitRow = std::vector<int32_t>;
constexpr int32_t kLogitOne = 1 << kLogitFractionBits;

Divergence between(const LogitRow& p, const LogitRow& q) { return compare(Distribution(p), Distribution(q)); }

LogitRow noisy(LogitRow row, double deviation, uint32_t seed) {
  std::mt19937 random(seed);
  std::normal_distribution<double> noise(0, deviation * kLogitOne);
  for (int32_t& logit : row) logit += static_cast<int32_t>(std::lround(noise(random)));
  return row;
}

std::vector<double> log_softmax(const LogitRow& row) {
  const auto top = std::max_element(row.begin(), row.end());
  std::vector<double> result;
  double others = 0;
  for (const int32_t& logit : row) {
    result.push_back((static_cast<double>(logit) - *top) / kLogitOne);
    if (&logit != &*top) others += std::exp(result.back());
  }
  for (double& value : result) value -= std::log1p(others);
  return result;
}

// Returns the KL.
double check_against_double(const LogitRow& p, const LogitRow& q) {
  const std::vector<double> log_p = log_softmax(p);
  const std::vector<double> log_q = log_softmax(q);
  double kl = 0;
  double variation = 0;
  double largest = 0;
  for (size_t i = 0; i < p.size(); ++i) {
    const double d = log_q[i] - log_p[i];
    const double change = d < 1 ? std::exp(log_p[i]) * std::expm1(d) : std::exp(log_q[i]) - std::exp(log_p[i]);
    kl += change - std::exp(log_p[i]) * d;  // the changes add up to 0, and keep each term small
    variation += std::abs(change) / 2;
    largest = std::max(largest, std::abs(d));
  }
  const Divergence result = between(p, q);
  INFO("KL ", kl, " and ", to_double(result.kl));
  CHECK(std::abs(to_double(result.kl) - kl) <= 1e-7 * kl + 1e-20);
  CHECK(std::abs(to_double(result.total_variation) - variation) <= 1e-7 * variation + 1e-13);
  CHECK(std::abs(to_double(result.largest_difference) - largest) <= 1e-12);
  CHECK(std::abs(to_double(Distribution(p).negative_log_likelihood(1)) + log_p[1]) <= 1e-12);
  return kl;
}

TEST_CASE("statistics match double to 7 digits, from a KL of 1e-12 to one of 100") {
  for (const size_t size : {size_t{2}, size_t{50}, size_t{20000}}) {
    for (const double spread : {0.1, 3.0, 30.0}) {
      for (const double noise : {1.5e-6, 1e-4, 5e-3, 0.1, 2.0, 40.0}) {
        INFO(size, " logits, spread ", spread, ", noise ", noise);
        const LogitRow p = noisy(LogitRow(size), spread, 1);
        const double kl = check_against_double(p, noisy(p, noise, 2));
        if (size == 20000 && noise < 1e-5) CHECK(kl < 2e-12);
      }
    }
  }
}

TEST_CASE("a tiny KL that comes from the far tail alone keeps its digits") {
  LogitRow p(150000, -35 * kLogitOne);
  LogitRow q = noisy(p, 0.1, 3);
  p[0] = q[0] = 0;
  const double kl = check_against_double(p, q);
  CHECK((kl > 1e-13 && kl < 1e-12));
}

TEST_CASE("two tokens match the closed forms") {
  const double e = std::exp(1.0);
  const Divergence result = between({0, 0}, {kLogitOne, 0});
  CHECK(to_double(result.kl) == doctest::Approx(std::log((1 + e) / 2) - 0.5).epsilon(1e-8));
  CHECK(to_double(result.total_variation) == doctest::Approx(e / (1 + e) - 0.5).epsilon(1e-8));
  CHECK(to_double(Distribution(LogitRow(1000, 77)).negative_log_likelihood(5)) ==
        doctest::Approx(std::log(1000.0)).epsilon(1e-13));
}

TEST_CASE("equal rows, and rows shifted by a constant, give exactly 0") {
  const LogitRow p = noisy(LogitRow(3000), 4, 1);
  for (const int32_t shift : {0, 1, -1000 * kLogitOne}) {
    LogitRow q = p;
    for (int32_t& logit : q) logit += shift;
    const Divergence result = between(p, q);
    CHECK((result.kl == Statistic{} && result.total_variation == Statistic{} &&
           result.largest_difference == Statistic{}));
  }
}

TEST_CASE("extreme logits stay finite") {
  LogitRow p(5000, INT32_MAX);
  LogitRow q(5000, INT32_MIN);
  p[0] = INT32_MIN;
  q[0] = INT32_MAX;
  CHECK(check_against_double(p, q) > 4000);
  CHECK(check_against_double(q, p) > 4000);
}

TEST_CASE("the top token is the lowest of equals, and its margin is to the next") {
  const LogitRow tied{1, 9, 9};
  CHECK(Distribution(tied).top() == 1);
  CHECK(Distribution(tied).margin() == Statistic{});
  CHECK(Distribution(LogitRow{-kLogitOne, INT32_MIN, 2 * kLogitOne}).margin() == Statistic::of({3, 0}));
}

TEST_CASE("empty rows, mismatched rows and foreign tokens are refused") {
  CHECK_ERROR("empty", Distribution(LogitRow{}));
  CHECK_ERROR("rows of 2 and 3", between({1, 2}, {1, 2, 3}));
  CHECK_ERROR("outside the vocabulary", Distribution(LogitRow{1, 2}).log_probability(2));
}

}  // namespace
}  // namespace nf
