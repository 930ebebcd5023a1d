// host/settings/millionths.h: the sampler's fractions, from decimal text and back.
#pragma once

#include <optional>
#include <string>

#include "host/statistic.h"

namespace nf {

// To the nearest, with ties away from 0. Empty if the value is beyond ±limit, which is at most 2000.
inline std::optional<int32_t> to_millionths(Dyadic value, uint32_t limit) {
  constexpr int kBits = 48;
  const Statistic size = Statistic::of({abs(value.mantissa), value.exponent});
  if (Statistic::of({limit, 0}) < size) return {};
  const int64_t fixed = round_shift_saturating(size.raw, Statistic::kBits - kBits);
  const auto millionths = static_cast<int32_t>(multiply_saturating(fixed, 1000000, kBits));
  return value.mantissa < 0 ? -millionths : millionths;
}

// Also empty if the text is no decimal number.
inline std::optional<int32_t> parse_millionths(std::string_view text, uint32_t limit) {
  Dyadic value;
  return parse_real(text, value) ? to_millionths(value, limit) : std::nullopt;
}

// Exactly, as a JSON number.
inline std::string format_millionths(int64_t millionths) {
  return std::string(millionths < 0 ? "-" : "") + Statistic::ratio(abs(millionths), 1000000).digits(10);
}

}  // namespace nf
