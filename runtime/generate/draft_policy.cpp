// runtime/generate/draft_policy.cpp: calibrates a draft model's confidence, and weighs expected gains against costs.
#include "runtime/generate/draft_policy.h"

#include "fixedpoint/basics.h"
#include "runtime/nofloat.h"

namespace nf {
namespace {

constexpr uint64_t kWhole = Drafter::kCertain;

// `prior` is how many outcomes the first guess at the bucket's rate counts for, and so how common it is taken to be.
constexpr struct {
  uint8_t from_percent;
  uint8_t typical_percent;
  uint8_t prior;
} kConfidences[] = {{0, 12, 3},  {20, 27, 3}, {35, 42, 3}, {50, 57, 3},
                    {65, 72, 3}, {80, 85, 3}, {90, 94, 3}, {97, 99, 6}};

}  // namespace

uint8_t DraftPolicy::bucket_of(uint32_t confidence) {
  static_assert(sizeof kConfidences / sizeof kConfidences[0] == kBuckets);
  uint8_t bucket = kBuckets - 1;
  while (confidence < kConfidences[bucket].from_percent * kWhole / 100) --bucket;
  return bucket;
}

uint32_t DraftPolicy::weight(uint8_t bucket) const {
  return tried_[bucket] + kConfidences[bucket].prior * Drafter::kCertain;
}

// Two models agree on a greedy pick more often than its probability says, and on a sampled one about that often.
uint64_t DraftPolicy::first_guess(uint8_t bucket) const {
  const uint64_t typical = kConfidences[bucket].typical_percent * kWhole / 100;
  const uint64_t coldness = NF_MILLION - min<uint32_t>(temperature_, NF_MILLION);
  return typical + (kWhole - typical) / 4 * coldness / NF_MILLION;
}

// A model that falls short of the first guesses in some buckets is taken to fall as far short in the others.
uint32_t DraftPolicy::acceptance(uint8_t bucket) const {
  constexpr uint64_t kPrior = 8 * kWhole;
  uint64_t accepted = kPrior;
  uint64_t expected = kPrior;
  for (uint8_t each = 0; each < kBuckets; ++each) {
    accepted += accepted_[each];
    expected += tried_[each] * first_guess(each) / kWhole;
  }
  const uint64_t guess = first_guess(bucket) * min(accepted, expected) / expected;
  return static_cast<uint32_t>((accepted_[bucket] + guess * kConfidences[bucket].prior) * kWhole / weight(bucket));
}

uint32_t DraftPolicy::mean_acceptance() const {
  uint64_t sum = 0;
  uint64_t total = 0;
  for (uint8_t bucket = 0; bucket < kBuckets; ++bucket) {
    sum += uint64_t{weight(bucket)} * acceptance(bucket);
    total += weight(bucket);
  }
  return static_cast<uint32_t>(sum / total);
}

// An accepted token saves what tokens have lately cost, which good drafts bring below 1.
uint32_t DraftPolicy::gain(uint32_t reach) const {
  constexpr uint64_t kPrior = 8 * kWhole;
  const uint64_t saved = reach * (min(spent_, gained_) + kPrior) / (gained_ + kPrior);
  return static_cast<uint32_t>(saved - min<uint64_t>(saved, costs_.extra_token));
}

// Reach only falls along a draft, so if the next pass does not pay, no later one would.
bool DraftPolicy::pass_pays(uint32_t reach) const {
  uint64_t gains = 0;
  uint64_t total = 0;
  for (uint8_t bucket = 0; bucket < kBuckets; ++bucket) {
    gains += uint64_t{weight(bucket)} * gain(reach * acceptance(bucket) / Drafter::kCertain);
    total += weight(bucket);
  }
  return gains > total * costs_.model_pass;
}

void DraftPolicy::learn_token(uint8_t bucket, bool accepted) {
  tried_[bucket] += Drafter::kCertain;
  if (accepted) accepted_[bucket] += Drafter::kCertain;
}

void DraftPolicy::learn_step(uint32_t passes, uint32_t drafted, uint32_t gained) {
  constexpr int kOutcomeFadeBits = 8;
  constexpr int kCostFadeBits = 5;
  for (uint8_t bucket = 0; bucket < kBuckets; ++bucket) {
    tried_[bucket] -= tried_[bucket] >> kOutcomeFadeBits;
    accepted_[bucket] -= accepted_[bucket] >> kOutcomeFadeBits;
  }
  const uint64_t cost = kWhole + uint64_t{passes} * costs_.model_pass + uint64_t{drafted} * costs_.extra_token;
  spent_ = spent_ - (spent_ >> kCostFadeBits) + cost;
  gained_ = gained_ - (gained_ >> kCostFadeBits) + gained * kWhole;
}

}  // namespace nf
