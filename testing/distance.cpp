// testing/distance.cpp: the KL divergence of logits, and the angle between vectors.
#include "testing/distance.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "fixedpoint/round.h"
#include "host/os/error.h"
#include "testing/reference_algebra.h"

namespace nf {
namespace {

using namespace reference;

Vector to_reals(Span<const int32_t> logits) {
  Vector reals(logits.size());
  for (size_t i = 0; i < reals.size(); ++i) reals[i] = logits[i] / double{1 << kLogitFractionBits};
  return reals;
}

double length_of(Span<const double> x) { return std::sqrt(std::inner_product(x.begin(), x.end(), x.begin(), 0.0)); }

}  // namespace

std::vector<double> real_logits(const std::vector<int32_t>& logits) { return to_reals(logits); }

Distance distance(Span<const double> exact, Span<const int32_t> logits, size_t vocabulary) {
  if (exact.empty() || exact.size() != logits.size()) throw Error("the logits to compare are missing or mismatched");
  Distance result;
  for (size_t at = 0; at < exact.size(); at += vocabulary) {
    Vector log_p(&exact[at], &exact[at] + vocabulary);
    Vector log_q = to_reals(logits.slice(at, vocabulary));
    for (size_t i = 0; i < vocabulary; ++i) {
      result.worst_logit = std::max(result.worst_logit, std::abs(log_p[i] - log_q[i]));
    }
    log_softmax(log_p);
    log_softmax(log_q);
    // Adding q - p, which sums to 0, makes every term positive, so a tiny divergence is not lost in cancellation.
    for (size_t i = 0; i < vocabulary; ++i) {
      const double gap = log_q[i] - log_p[i];
      result.mean_kl += std::exp(log_p[i]) * (std::expm1(gap) - gap);
    }
  }
  result.mean_kl *= static_cast<double>(vocabulary) / static_cast<double>(exact.size());
  return result;
}

double cosine_distance(Span<const double> exact, Span<const int32_t> values) {
  if (exact.empty() || exact.size() != values.size()) throw Error("the vectors to compare are missing or mismatched");
  Vector gap = to_reals(values);
  const double lengths[] = {length_of(exact), length_of(gap)};
  for (size_t i = 0; i < gap.size(); ++i) gap[i] = gap[i] / lengths[1] - exact[i] / lengths[0];
  return std::pow(length_of(gap), 2) / 2;
}

}  // namespace nf
