// gates/inspect/cosines.cpp: scales each vector to unit length once, so that a cosine is one 64-bit sum.
#include "gates/inspect/cosines.h"

#include <algorithm>

#include "gates/inspect/lengths.h"

namespace nf {
namespace {

constexpr int kUnitVectorBits = 30;
constexpr int kCosineBits = 24;

int64_t cosine_of(const std::vector<int32_t>& a, const std::vector<int32_t>& b) {
  constexpr int64_t kAlike = int64_t{1} << kCosineBits;
  if (a.empty() || b.empty()) return a.size() == b.size() ? kAlike : 0;
  int64_t sum = 0;
  for (size_t i = 0; i < a.size(); ++i) sum += int64_t{a[i]} * b[i];
  return std::clamp(round_shift(sum, 2 * kUnitVectorBits - kCosineBits), -kAlike, kAlike);
}

Statistic from_cosine(int64_t raw) { return {Wide::of(raw) << (Statistic::kBits - kCosineBits)}; }

}  // namespace

std::vector<int32_t> unit_vector(const std::vector<int64_t>& vector) {
  const Wide squares = sum_of_squares(vector);
  if (squares == Wide{}) return {};
  const Dyadic inverse = root_of_ratio(Wide::of(1), squares);
  std::vector<int32_t> unit(vector.size());
  for (size_t i = 0; i < unit.size(); ++i) {
    unit[i] =
        static_cast<int32_t>(multiply_saturating(vector[i], inverse.mantissa, -inverse.exponent - kUnitVectorBits));
  }
  return unit;
}

Cosines::Cosines(const VectorList& vectors) {
  std::vector<std::vector<int32_t>> units;
  int64_t lowest = INT64_MAX;
  int64_t highest = INT64_MIN;
  int64_t sum = 0;
  int64_t magnitudes = 0;
  for (const auto& vector : vectors) {
    std::vector<int32_t> unit = unit_vector(vector);
    for (const auto& earlier : units) {
      const int64_t cosine = cosine_of(unit, earlier);
      lowest = min(lowest, cosine);
      highest = max(highest, cosine);
      sum += cosine;
      magnitudes += abs(cosine);
    }
    units.push_back(std::move(unit));
  }
  const int64_t pairs = std::ssize(units) * (std::ssize(units) - 1) / 2;
  mean = from_cosine(sum / pairs);
  minimum = from_cosine(lowest);
  maximum = from_cosine(highest);
  mean_magnitude = from_cosine(magnitudes / pairs);
}

MeanAndRange lengths_of(const VectorList& vectors) {
  std::vector<Statistic> lengths;
  Statistic sum;
  for (const auto& vector : vectors)
    sum += lengths.emplace_back(root_mean_square(sum_of_squares(vector), 1, kFractionBits));
  const auto [minimum, maximum] = std::minmax_element(lengths.begin(), lengths.end());
  return {sum / lengths.size(), *minimum, *maximum};
}

VectorList centred(VectorList vectors) {
  std::vector<int64_t> mean(vectors[0].size());
  for (const auto& vector : vectors)
    std::transform(mean.begin(), mean.end(), vector.begin(), mean.begin(), std::plus{});
  for (int64_t& sum : mean) sum /= std::ssize(vectors);
  for (auto& vector : vectors) std::transform(vector.begin(), vector.end(), mean.begin(), vector.begin(), std::minus{});
  return vectors;
}

}  // namespace nf
