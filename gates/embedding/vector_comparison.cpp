// gates/embedding/vector_comparison.cpp: exact sums over unit vectors, so the figures are the same on every machine.
#include "gates/embedding/vector_comparison.h"

#include <algorithm>
#include <numeric>

namespace nf {
namespace {

constexpr int kProductBits = 60;
constexpr size_t kMaxQueries = 1000;

using UnitVector = std::vector<int32_t>;

// Half the squared distance, which unlike a dot product keeps its precision when the two are close.
Statistic cosine_error(const UnitVector& a, const UnitVector& b) {
  if (a.empty() || b.empty()) return Statistic::of({a.size() == b.size() ? 0 : 1, 0});
  uint64_t squares = 0;
  for (size_t i = 0; i < a.size(); ++i) {
    const uint64_t gap = magnitude(int64_t{a[i]} - b[i]);
    squares += gap * gap;
  }
  return {Wide{squares, 0} << (Statistic::kBits - kProductBits - 1)};
}

std::vector<Statistic> cosine_errors(const UnitVectors& reference, const UnitVectors& candidate) {
  std::vector<Statistic> errors;
  for (size_t i = 0; i < reference.size(); ++i) errors.push_back(cosine_error(reference[i], candidate[i]));
  return errors;
}

Statistic mean_of(const std::vector<Statistic>& values) {
  Statistic sum;
  for (const Statistic value : values) sum += value;
  return sum / values.size();
}

// The cosine of each vector with the query's, in Q60. The query's own is the lowest.
std::vector<int64_t> similarities(const UnitVectors& vectors, size_t query) {
  const UnitVector& own = vectors[query];
  std::vector<int64_t> cosines;
  for (const UnitVector& other : vectors) {
    int64_t sum = 0;
    for (size_t i = 0, size = min(own.size(), other.size()); i < size; ++i) sum += int64_t{own[i]} * other[i];
    cosines.push_back(sum);
  }
  cosines[query] = INT64_MIN;
  return cosines;
}

// The indexes of the largest, best first, and the lower index of a tie first.
std::vector<size_t> nearest(const std::vector<int64_t>& cosines, size_t count) {
  std::vector<size_t> order(cosines.size());
  std::iota(order.begin(), order.end(), size_t{0});
  std::partial_sort(order.begin(), order.begin() + static_cast<ptrdiff_t>(count), order.end(),
                    [&](size_t a, size_t b) { return cosines[a] != cosines[b] ? cosines[a] > cosines[b] : a < b; });
  order.resize(count);
  return order;
}

struct Recalls {
  Statistic all;
  Statistic first;
};

Recalls recalls_of(const UnitVectors& reference, const UnitVectors& candidate, size_t queries, size_t neighbours) {
  int64_t found = 0;
  int64_t found_first = 0;
  for (size_t i = 0; i < queries; ++i) {
    const auto query = static_cast<size_t>(uint64_t{i} * reference.size() / queries);
    const std::vector<int64_t> cosines = similarities(reference, query);
    const std::vector<size_t> wanted = nearest(cosines, neighbours);
    const std::vector<size_t> got = nearest(similarities(candidate, query), neighbours);
    found += std::ranges::count_if(got, [&](size_t text) { return cosines[text] >= cosines[wanted.back()]; });
    if (cosines[got[0]] == cosines[wanted[0]]) ++found_first;
  }
  return {Statistic::ratio(found, queries * neighbours), Statistic::ratio(found_first, queries)};
}

Verdict judge_errors(const std::vector<Statistic>& errors, const VectorLimits& limits) {
  Verdict verdict{Verdict::kPass, {}};
  verdict.at_most("the mean of 1 - cosine", mean_of(errors), limits.max_error);
  const auto worst = std::max_element(errors.begin(), errors.end());
  verdict.at_most(std::string("1 - cosine of text ").append(std::to_string(worst - errors.begin() + 1)), *worst,
                  limits.max_worst_error);
  return verdict;
}

}  // namespace

VectorComparison::VectorComparison(const UnitVectors& reference, const UnitVectors& candidate,
                                   const VectorLimits& limits)
    : errors(cosine_errors(reference, candidate)),
      mean_error(mean_of(errors)),
      worst(static_cast<size_t>(std::max_element(errors.begin(), errors.end()) - errors.begin())),
      neighbours(min<size_t>(limits.neighbours, reference.size() / 4)),
      queries(neighbours != 0 ? min(reference.size(), kMaxQueries) : 0) {
  if (errors.empty()) {
    verdict.reasons = {"there is no text to compare"};
    return;
  }
  const auto judge_recall = [&](Verdict& judged, Statistic share) {
    if (queries != 0) judged.at_least("the recall of nearest neighbours", share, limits.min_recall);
  };
  const Recalls recalls = recalls_of(reference, candidate, queries, neighbours);
  recall = recalls.all;
  nearest_recall = recalls.first;
  verdict = judge_errors(errors, limits);
  judge_recall(verdict, recall);

  UnitVectors mixed_up = candidate;
  std::rotate(mixed_up.begin(), mixed_up.begin() + 1, mixed_up.end());
  const std::vector<Statistic> control_errors = cosine_errors(reference, mixed_up);
  control_error = mean_of(control_errors);
  if (verdict.outcome == Verdict::kFail) return;
  if (errors.size() < limits.min_texts) {
    verdict = {Verdict::kSkip,
               {std::to_string(errors.size()) + " texts were compared, and --min-texts asks for " +
                std::to_string(limits.min_texts)}};
    return;
  }
  Verdict control = judge_errors(control_errors, limits);
  if (control.outcome == Verdict::kPass)
    judge_recall(control, recalls_of(reference, mixed_up, queries, neighbours).all);
  if (control.outcome == Verdict::kPass)
    verdict = {Verdict::kSkip,
               {"these limits would pass the vectors of the wrong texts too: give texts that differ more"}};
}

}  // namespace nf
