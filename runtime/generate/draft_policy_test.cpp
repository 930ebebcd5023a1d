// runtime/generate/draft_policy_test.cpp: when a draft model runs, and how far.
#include "runtime/generate/draft_policy.h"

#include <doctest/doctest.h>

#include "runtime/model/workload.h"
#include "testing/model.h"

namespace nf {
namespace {

constexpr uint32_t percent(uint32_t n) { return n * Drafter::kCertain / 100; }

DraftPolicy policy_at(uint32_t extra_token, uint32_t model_pass, uint32_t temperature = 0) {
  DraftPolicy policy;
  policy.set_terms({percent(extra_token), percent(model_pass)}, temperature);
  return policy;
}

uint32_t draft_length(const DraftPolicy& policy, uint32_t confidence) {
  uint32_t length = 0;
  for (uint32_t reach = Drafter::kCertain; policy.pass_pays(reach); ++length) {
    reach = reach * policy.acceptance(DraftPolicy::bucket_of(percent(confidence))) / Drafter::kCertain;
    if (!policy.token_pays(reach)) break;
  }
  return length;
}

TEST_CASE("a draft model goes further the surer it is, and the less that its passes and tokens cost") {
  CHECK(draft_length(policy_at(10, 10), 100) > 15);
  CHECK(draft_length(policy_at(10, 10), 0) == 2);
  CHECK(draft_length(policy_at(50, 10), 0) == 0);
  CHECK(draft_length(policy_at(10, 10), 85) > draft_length(policy_at(40, 10), 85));
  CHECK(draft_length(policy_at(10, 10), 85) > draft_length(policy_at(10, 40), 85));
  CHECK(draft_length(policy_at(10, 10), 85) > draft_length(policy_at(10, 10, 1000000), 85));
  CHECK_FALSE(policy_at(10, 90).pass_pays(Drafter::kCertain));
  CHECK_FALSE(policy_at(101, 0).pass_pays(Drafter::kCertain));
}

TEST_CASE("a confidence comes to mean the rate at which its tokens are accepted") {
  DraftPolicy policy = policy_at(10, 10);
  const uint8_t sure = DraftPolicy::bucket_of(Drafter::kCertain);
  const uint8_t unsure = DraftPolicy::bucket_of(0);
  for (int step = 0; step < 5000; ++step) {
    policy.learn_token(sure, step % 4 == 0);
    policy.learn_token(unsure, true);
    policy.learn_step(1, 1, 1);
  }
  CHECK(policy.acceptance(sure) > percent(23));
  CHECK(policy.acceptance(sure) < percent(29));
  CHECK(policy.acceptance(unsure) > percent(97));
  CHECK(policy.acceptance(unsure) <= Drafter::kCertain);
}

TEST_CASE("a draft model that is always wrong is seldom run, and is run again once it is right") {
  DraftPolicy policy = policy_at(20, 15);
  const auto runs_in = [&](int steps, bool right) {
    int runs = 0;
    for (int step = 0; step < steps; ++step) {
      const uint32_t ran = policy.pass_pays(Drafter::kCertain) ? 1 : 0;
      if (ran != 0) policy.learn_token(DraftPolicy::bucket_of(percent(99)), right), ++runs;
      policy.learn_step(ran, ran, right ? 1 + ran : 1);
    }
    return runs;
  };
  CHECK(runs_in(1000, false) < 100);
  CHECK(runs_in(200, true) > 150);
}

TEST_CASE("a draft model's cost is its share of the bytes that a token reads, which leaves out unused experts") {
  constexpr uint64_t kLayer = 2 * 64 * 64 + 2 * 64 * 32 + 3 * 64 * 96;
  constexpr uint64_t kHead = 320 * 64;
  const TestModel small(Recipe{.layers = 1, .types = kOnlyF32});
  const TestModel large(Recipe{.layers = 9, .types = kOnlyF32});
  CHECK(workload_of(small).bytes == 4 * (kLayer + kHead));
  CHECK(relative_size(small, large) == Drafter::kCertain * (kLayer + kHead) / (9 * kLayer + kHead));
  CHECK(relative_size(large, small) == Drafter::kCertain);
  const TestModel experts(Recipe{.layers = 1, .types = kOnlyF32, .experts = 8, .experts_used = 2});
  CHECK(workload_of(experts).bytes == 4 * (kLayer + 3 * 64 * 96 + 8 * 64 + kHead));
}

}  // namespace
}  // namespace nf
