// runtime/generate/softmax_test.cpp: log-probabilities against double, and the order of the likeliest tokens.
#include "runtime/generate/softmax.h"

#include <doctest/doctest.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>
#include <vector>

#include "testing/kernels.h"

namespace nf {
namespace {

using SoftmaxRow = std::vector<int32_t>;
constexpr int32_t kLogitOne = 1 << kLogitFractionBits;

SoftmaxRow random_row(size_t size, uint32_t spread, uint32_t step) {
  std::mt19937 random(spread);
  SoftmaxRow row(size);
  for (int32_t& logit : row)
    logit = static_cast<int32_t>(static_cast<int64_t>(random() % spread / step * step) - spread / 2);
  return row;
}

TEST_CASE("a log-probability is that of double, over the whole range of logits") {
  for (const uint32_t spread : {1U, 5000U, 30U * kLogitOne, UINT32_MAX}) {
    const SoftmaxRow row = random_row(3001, spread, 1);
    const double top = *std::max_element(row.begin(), row.end());
    double total = 0;
    for (const int32_t logit : row) total += std::exp((logit - top) / kLogitOne);
    const Softmax softmax(kPortableKernels, row);
    for (Token token = 0; token < 3001; token += 500) {
      const double expected = (row[static_cast<size_t>(token)] - top) / kLogitOne - std::log(total);
      CHECK(std::abs(std::ldexp(static_cast<double>(softmax.precise_logprob(token)), -48) - expected) < 2e-12);
      CHECK(std::abs(std::ldexp(static_cast<double>(softmax.logprob(token)), -32) - expected) < 1.2e-10);
    }
  }
}

TEST_CASE("log-probabilities have the bits that the arithmetic's page gives") {
  const SoftmaxRow row{1000000, -2500000, 3141592, 0};
  CHECK(Softmax(kPortableKernels, row).logprob(1) == -23834498864);
  CHECK(Softmax(kPortableKernels, SoftmaxRow{-7}).precise_logprob(0) == 0);
}

TEST_CASE("the likeliest tokens come in order, with ties to the lower id, on every kernel set") {
  for (SoftmaxRow row :
       {random_row(700, 9 * kLogitOne, kLogitOne), random_row(700, UINT32_MAX, 1), SoftmaxRow(700, INT32_MAX)}) {
    for (int ascending = 0; ascending < 2; ++ascending, std::sort(row.begin(), row.end())) {
      std::vector<size_t> order(row.size());
      std::iota(order.begin(), order.end(), size_t{0});
      std::stable_sort(order.begin(), order.end(), [&](size_t a, size_t b) { return row[a] > row[b]; });
      for (const Kernels* kernels : testing::runnable_kernel_sets()) {
        const Softmax softmax(*kernels, row);
        for (const size_t count : {0U, 1U, 2U, 20U, 700U}) {
          std::vector<nf_logprob> top(count);
          softmax.find_likeliest(*kernels, top);
          CHECK(std::equal(top.begin(), top.end(), order.begin(), [&](const nf_logprob& entry, size_t token) {
            return static_cast<size_t>(entry.token) == token && entry.logprob == softmax.logprob(entry.token);
          }));
        }
      }
    }
  }
}

TEST_CASE("a probability is rounded to millionths, from any log-probability") {
  CHECK(nf_probability(0) == NF_MILLION);
  CHECK(nf_probability(-(int64_t{1} << 32)) == 367879);
  CHECK(nf_probability(-(int64_t{14} << 32)) == 1);
  CHECK(nf_probability(INT64_MIN) == 0);
  CHECK(nf_probability(INT64_MAX) == NF_MILLION);
}

}  // namespace
}  // namespace nf
