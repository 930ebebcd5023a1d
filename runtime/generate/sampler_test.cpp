// runtime/generate/sampler_test.cpp: the sampler against a plain one that sorts, in double.
#include "runtime/generate/sampler.h"

#include <doctest/doctest.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>
#include <random>
#include <set>
#include <vector>

#include "testing/kernels.h"

namespace nf {
namespace {

using SampledRow = std::vector<int32_t>;
constexpr int32_t kLogitOne = 1 << kLogitFractionBits;

Token pick(const SampledRow& row, const nf_sampling& sampling, const std::vector<Token>& history = {},
           const std::vector<Token>& banned = {}, const Kernels& kernels = kPortableKernels,
           const PickTerms& terms = {}) {
  Sampler sampler;
  return sampler.pick(kernels, row, history, sampling, banned, terms);
}

nf_sampling warm(uint32_t top_k = 0, uint32_t top_p = 0, uint32_t min_p = 0) {
  nf_sampling sampling = NF_SAMPLING(NF_MILLION, 0);
  sampling.top_k = top_k;
  sampling.top_p = top_p;
  sampling.min_p = min_p;
  return sampling;
}

std::set<Token> picks_over_seeds(const SampledRow& row, nf_sampling sampling) {
  std::set<Token> picked;
  for (; sampling.seed < 400; ++sampling.seed) picked.insert(pick(row, sampling));
  return picked;
}

// Each token's probability.
std::vector<double> plain_chances(const SampledRow& row, const nf_sampling& sampling, const std::vector<Token>& history,
                                  const PickTerms& terms) {
  const auto in_q20 = [](int32_t millionths) { return std::round(millionths / 1e6 * kLogitOne); };
  std::vector<double> logits(row.begin(), row.end());
  for (size_t token = 0; token < row.size(); ++token) logits[token] -= terms.allowed.has(token) ? 0 : HUGE_VAL;
  for (const nf_logit_bias& entry : Span(sampling.logit_bias, sampling.logit_bias_count))
    logits[static_cast<size_t>(entry.token)] += entry.bias == NF_BAN ? -HUGE_VAL : in_q20(entry.bias);
  const ptrdiff_t window = sampling.repeat_window == 0 ? 64 : sampling.repeat_window;
  const std::set<Token> recent(window < 0 ? history.begin() : history.end() - std::min(std::ssize(history), window),
                               history.end());
  for (const Token token : sampling.repeat_penalty != 0 ? recent : std::set<Token>{}) {
    double& logit = logits[static_cast<size_t>(token)];
    logit =
        std::floor((logit > 0 ? logit * 1e6 / sampling.repeat_penalty : logit * sampling.repeat_penalty / 1e6) + 0.5);
  }
  std::map<Token, int> counts;
  for (const Token token : Span<const Token>(history).from(history.size() - terms.reply_size)) ++counts[token];
  for (const auto& [token, count] : counts) {
    logits[static_cast<size_t>(token)] -=
        in_q20(sampling.presence_penalty) + count * in_q20(sampling.frequency_penalty);
  }
  std::vector<size_t> kept(row.size());
  std::iota(kept.begin(), kept.end(), size_t{0});
  std::stable_sort(kept.begin(), kept.end(), [&](size_t a, size_t b) { return logits[a] > logits[b]; });
  const auto weight = [&, top = logits[kept[0]]](size_t token, double temperature) {
    return std::exp((logits[token] - top) / kLogitOne / temperature);
  };
  if (sampling.top_k != 0) kept.resize(std::min<size_t>(kept.size(), sampling.top_k));
  if (sampling.top_p != 0) {
    double missing = 0;
    for (const size_t token : kept) missing += weight(token, 1) * sampling.top_p / 1e6;
    size_t count = 0;
    while (count < kept.size() && missing > 1e-9) missing -= weight(kept[count++], 1);
    kept.resize(count);
  }
  std::erase_if(kept, [&](size_t token) { return weight(token, 1) < sampling.min_p / 1e6; });

  std::vector<double> chances(row.size());
  for (const size_t token : kept) chances[token] = weight(token, sampling.temperature / 1e6);
  const double total = std::accumulate(chances.begin(), chances.end(), 0.0);
  for (double& chance : chances) chance /= total;
  return chances;
}

TEST_CASE("a sampled token is the one that a plain sampler draws, on every kernel set") {
  std::mt19937 random(1);
  const auto one_of = [&](std::initializer_list<uint32_t> values) { return values.begin()[random() % values.size()]; };
  for (int trial = 0; trial < 600; ++trial) {
    SampledRow row(one_of({1, 2, 33, 257, 1000, 5003}));
    const uint32_t spread = one_of({1, 1000, kLogitOne, 12 * kLogitOne, 200 * kLogitOne});
    const uint32_t step = one_of({1, 1, kLogitOne / 4});  // a coarse one makes ties
    for (int32_t& logit : row)
      logit = static_cast<int32_t>(random() % spread / step * step) - static_cast<int32_t>(spread / 2);
    if (trial % 5 == 0) std::sort(row.begin(), row.end());
    std::vector<Token> history(random() % one_of({100, 100, 700}));
    for (Token& token : history) token = static_cast<Token>(random() % row.size());
    // Token 0 is always left.
    std::vector<nf_logit_bias> bias(one_of({0, 0, 3, 400}));
    for (nf_logit_bias& entry : bias) {
      entry = {static_cast<Token>(random() % row.size()), static_cast<int32_t>(random() % 8000000) - 4000000};
      if (entry.token != 0 && random() % 4 == 0) entry.bias = NF_BAN;
    }
    std::vector<uint32_t> mask(row.size() / 32 + 1);
    const uint32_t one_in = one_of({1, 1, 2, 100});
    for (size_t token = 0; token < row.size(); ++token)
      mask[token / 32] |= (token == 0 || random() % one_in == 0 ? 1U : 0U) << token % 32;
    const PickTerms terms{.allowed = {one_in == 1 ? nullptr : mask.data()},
                          .reply_size = random() % (history.size() + 1)};
    const nf_sampling sampling{0,
                               one_of({0, 1300000, 500000}),
                               one_of({0, 0, 1, 40, 128, 129, 900}),
                               one_of({0, 300000, 950000}),
                               one_of({0, 50000}),
                               one_of({10000, 800000, 5000000}),
                               random(),
                               static_cast<int32_t>(one_of({1, 0, 6, 300})) - 1,
                               static_cast<int32_t>(one_of({NF_MILLION, 0, 2500000})) - NF_MILLION,
                               static_cast<int32_t>(one_of({NF_MILLION, 900000, 1300001})) - NF_MILLION,
                               bias.data(),
                               bias.size(),
                               nullptr};
    INFO("trial ", trial);

    const Token token = pick(row, sampling, history, {}, kPortableKernels, terms);
    const std::vector<double> chances = plain_chances(row, sampling, history, terms);
    const double before = std::accumulate(chances.begin(), chances.begin() + token, 0.0);
    const double drawn = std::ldexp(static_cast<double>(draw(sampling.seed, history.size())), -64);
    CHECK(chances[static_cast<size_t>(token)] > 0);
    CHECK(drawn >= before - 1e-6);
    CHECK(drawn <= before + chances[static_cast<size_t>(token)] + 1e-6);
    for (const Kernels* kernels : testing::runnable_kernel_sets()) {
      CHECK(pick(row, sampling, history, {}, *kernels, terms) == token);
    }
  }
}

TEST_CASE("ties go to the lowest index, in a greedy pick and at each cutoff") {
  CHECK(pick({1, 7, 7, 3}, {}) == 1);
  CHECK(picks_over_seeds(SampledRow(1000, 5), warm(3)) == std::set<Token>{0, 1, 2});
  CHECK(*picks_over_seeds(SampledRow(1000, 5), warm(130)).rbegin() <= 129);
  CHECK(picks_over_seeds(SampledRow(10, 5), warm(0, 300000)) == std::set<Token>{0, 1, 2});  // 0.3 is exact
  CHECK(picks_over_seeds(SampledRow(10, 5), warm(0, 300001)) == std::set<Token>{0, 1, 2, 3});
  CHECK(picks_over_seeds({5, 4, 5}, warm(0, 0, NF_MILLION)) == std::set<Token>{0, 2});
}

TEST_CASE("the filters see the logits before the temperature does") {
  nf_sampling hot = warm(0, 0, 50000);
  hot.temperature = 100 * NF_MILLION;
  CHECK(picks_over_seeds({0, -2 * kLogitOne, -4 * kLogitOne}, hot) == std::set<Token>{0, 1});
}

TEST_CASE("the repeat penalty applies once to each of the last 64 tokens, to greedy picks too") {
  nf_sampling sampling{};
  sampling.repeat_penalty = 2 * NF_MILLION;
  CHECK(pick({100, 60, 0}, sampling, {0}) == 1);
  CHECK(pick({100, 40, 0}, sampling, {0, 0, 0}) == 0);
  CHECK(pick({-100, -150, -900}, sampling, {0}) == 1);
  std::vector<Token> history(64, 2);
  history[0] = 0;
  CHECK(pick({100, 60, 0}, sampling, history) == 1);
  history.push_back(2);
  CHECK(pick({100, 60, 0}, sampling, history) == 0);
}

TEST_CASE("a banned token is never picked, and takes no place in the top k") {
  const SampledRow row{9 * kLogitOne, 0, 9 * kLogitOne, 1};
  CHECK(pick(row, {}, {}, {0, 2}) == 3);
  CHECK(pick(row, warm(1), {}, {2, 0}) == 3);
  for (nf_sampling sampling = warm(); sampling.seed < 50; ++sampling.seed)
    CHECK(pick(row, sampling, {}, {0, 2}) % 2 == 1);
}

TEST_CASE("a bias comes before the repeat penalty, saturates, and never lifts a ban") {
  const auto greedy = [](const SampledRow& row, const std::vector<nf_logit_bias>& bias,
                         const std::vector<Token>& history) {
    nf_sampling sampling{};
    sampling.repeat_penalty = 2 * NF_MILLION;
    sampling.logit_bias = bias.data();
    sampling.logit_bias_count = bias.size();
    return pick(row, sampling, history);
  };
  CHECK(greedy({0, 3 * kLogitOne}, {{0, 4 * NF_MILLION}}, {}) == 0);
  CHECK(greedy({0, 3 * kLogitOne}, {{0, 4 * NF_MILLION}}, {0}) == 1);
  CHECK(greedy({0, INT32_MAX - 1}, {{0, INT32_MAX}, {0, INT32_MAX}}, {}) == 0);
  CHECK(greedy({0, -INT32_MAX}, {{0, NF_BAN}, {0, INT32_MAX}, {1, -INT32_MAX}}, {0}) == 1);
  CHECK(greedy({0, 0}, {{0, NF_BAN}, {1, NF_BAN}}, {}) == kNoToken);
}

TEST_CASE("stop tokens are allowed by their own rule, whatever the mask says") {
  const uint32_t mask = 0b011;
  const Token stops[] = {1, 2};
  PickTerms terms{.allowed = {&mask}, .stops = stops};
  CHECK(pick({1, 2, 3, 4}, {}, {}, {}, kPortableKernels, terms) == 0);
  terms.may_stop = true;
  CHECK(pick({1, 2, 3, 4}, {}, {}, {}, kPortableKernels, terms) == 2);
}

TEST_CASE("the edges of the logits' and the options' ranges are handled") {
  const SampledRow row{-INT32_MAX, INT32_MAX, -INT32_MAX, INT32_MAX - 100};
  nf_sampling sampling = warm();
  sampling.temperature = 1;
  CHECK(picks_over_seeds(row, sampling) == std::set<Token>{1});
  sampling.temperature = 1000 * NF_MILLION;
  CHECK(picks_over_seeds(row, sampling).size() == 4);
  sampling = {};
  sampling.repeat_penalty = 1000 * NF_MILLION;
  CHECK(pick(row, sampling, {0, 1}) == 3);
  CHECK(check_sampling(sampling).ok());
  CHECK(check_sampling(warm(0, NF_MILLION + 1)).code == Code::kBadArgument);
}

TEST_CASE("draws are uniform over positions and over seeds, and fixed for ever") {
  CHECK(draw(0, 0) == 0xE220A8397B1DCDAF);  // SplitMix64's first two outputs from a state of 0
  CHECK(draw(0, 1) == 0x6E789E6AA1B965F4);
  int counts[2][16] = {};
  for (uint64_t i = 0; i < 16000; ++i) {
    ++counts[0][draw(7, i) >> 60];
    ++counts[1][draw(i, 7) >> 60];
  }
  for (const auto& sixteenths : counts) {
    for (const int count : sixteenths) CHECK(std::abs(count - 1000) < 130);
  }
}

}  // namespace
}  // namespace nf
