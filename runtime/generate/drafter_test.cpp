// runtime/generate/drafter_test.cpp: what is drafted, and when drafting stops.
#include "runtime/generate/drafter.h"

#include <doctest/doctest.h>

#include <numeric>
#include <vector>

namespace nf {
namespace {

using Tokens = std::vector<Token>;
constexpr uint32_t kQuarter = Drafter::kCertain / 4;

Tokens draft_of(Drafter& drafter, const Tokens& sequence, uint32_t min_probability, size_t room) {
  Tokens drafts(room);
  drafts.resize(drafter.draft(sequence, min_probability, drafts));
  return drafts;
}

Tokens draft_of(const Tokens& sequence, uint32_t min_probability = 0, size_t room = 3) {
  Drafter drafter;
  return draft_of(drafter, sequence, min_probability, room);
}

TEST_CASE("a draft is what followed the latest of the longest matches") {
  CHECK((draft_of({1, 2, 10, 11, 12, 9, 2, 20, 21, 1, 2}) == Tokens{10, 11, 12}));
  CHECK((draft_of({1, 2, 10, 11, 12, 1, 2, 20, 21, 22, 1, 2}) == Tokens{20, 21, 22}));
  CHECK((draft_of({7, 8, 7}, 0, 5) == Tokens{8, 7, 8, 7, 8}));
  CHECK(draft_of({1, 2, 3}).empty());
  CHECK(draft_of({1}).empty());
  CHECK(draft_of({}).empty());
}

TEST_CASE("a long match earns a long draft, and a lone token none") {
  Tokens twice(60);
  std::iota(twice.begin(), twice.begin() + 40, 0);
  std::iota(twice.begin() + 40, twice.end(), 0);
  CHECK(draft_of(twice, kQuarter, 15).size() == 15);
  CHECK(draft_of(twice, Drafter::kCertain, 15).empty());
  CHECK(draft_of({1, 2, 3, 1}, kQuarter).empty());
}

TEST_CASE("drafts stop while they miss, and return when they would have been right") {
  Drafter drafter;
  const auto drafts_after = [&](Token outcome, int times) {
    for (int i = 0; i < times; ++i) {
      Tokens sequence{1, 2, 3, 4, 5, 0, 1, 2, 3, 4};
      draft_of(drafter, sequence, kQuarter, 1);
      sequence.push_back(outcome);
      drafter.learn(sequence);
    }
    return !draft_of(drafter, {1, 2, 3, 4, 5, 0, 1, 2, 3, 4}, kQuarter, 1).empty();
  };
  CHECK(drafts_after(9, 1));
  CHECK_FALSE(drafts_after(9, 1000));
  CHECK(drafts_after(5, 8));
}

}  // namespace
}  // namespace nf
