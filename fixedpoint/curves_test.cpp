// fixedpoint/curves_test.cpp: holds each table to its stated bound.
#include "fixedpoint/curves.h"

#include <doctest/doctest.h>

#include <algorithm>
#include <cmath>
#include <numbers>

namespace nf {
namespace {

// The largest error, in units of Q24, from -32 to 32 and at the ends of the activations' range.
template <class Fixed, class Exact>
double worst_error(Fixed fixed, Exact exact) {
  double worst = 0;
  const auto visit = [&](int64_t x) {
    worst = std::max(worst, std::abs(static_cast<double>(fixed(x)) - exact(static_cast<double>(x) / kOne) * kOne));
  };
  for (int64_t x = -32 * kOne; x <= 32 * kOne; x += 1021) visit(x);
  for (const int64_t x : {int64_t{0}, int64_t{1}, (int64_t{1} << kActivationBits) - 1}) {
    visit(x);
    visit(-x);
  }
  return worst;
}

auto activation(Activation kind) {
  return [tail = tail_of(kind)](int64_t x) { return activate<Scalar>(tail, x); };
}

TEST_CASE("activations are within 0.9 of a unit") {
  CHECK(worst_error(activation(Activation::kSilu), [](double x) { return x / (1 + std::exp(-x)); }) <= 0.9);
  CHECK(worst_error(activation(Activation::kGeluErf), [](double x) { return x / 2 * std::erfc(-x / std::sqrt(2)); }) <=
        0.9);
  CHECK(worst_error(activation(Activation::kGeluTanh), [](double x) {
          return x / 2 * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x)));
        }) <= 0.9);
}

TEST_CASE("tanh is within 1.3 units") {
  CHECK(worst_error([](int64_t x) { return tanh(x); }, [](double x) { return std::tanh(x); }) <= 1.3);
}

TEST_CASE("the exponentials of attention keep their bounds, and end at 0") {
  double fine = 0;
  double coarse = 0;
  for (int64_t x = 0; x <= INT32_MAX; x += 997) {
    const double wanted = std::exp2(kCurveBits - std::ldexp(static_cast<double>(x), -kDistanceBits));
    fine = std::max(fine, std::abs(static_cast<double>(exp2_negative<Scalar>(x)) - wanted));
    coarse =
        std::max(coarse, (std::abs(coarse_exp2_negative(kCoarseExp2, static_cast<int32_t>(x)) - wanted) - 1) / wanted);
  }
  CHECK(fine <= 3.5);
  CHECK(coarse <= std::ldexp(1, -12));
  CHECK(exp2_negative<Scalar>(int64_t{0}) == 1 << kCurveBits);
  CHECK(exp2_negative<Scalar>(int64_t{INT32_MAX}) == 0);
  CHECK(coarse_exp2_negative(kCoarseExp2, INT32_MAX) == 0);
}

}  // namespace
}  // namespace nf
