// host/chat/jinja/real.h: Python's floats, as IEEE 754 patterns worked on with integers.
#pragma once

#include <optional>
#include <string>

#include "fixedpoint/ieee.h"

namespace nf::jinja {

// Always finite: a result that would not be fails.
struct Real {
  uint64_t bits = 0;

  static Real of(int64_t integer);
  static std::optional<Real> parse(std::string_view text);

  int sign() const { return bits << 1 == 0 ? 0 : bits >> 63 != 0 ? -1 : 1; }
  int64_t truncated() const;
  std::string text() const;  // as Python's repr
  Real operator-() const { return {bits ^ kFloat64.sign_bit()}; }
};

Real operator+(Real a, Real b);
Real operator*(Real a, Real b);
Real operator/(Real a, Real b);
// -1, 0 or 1.
int compare(Real a, Real b);

}  // namespace nf::jinja
