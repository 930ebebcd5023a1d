// host/schema/numbers.h: exact decimal numbers, and the numerals that lie in a range.
#pragma once

#include "host/schema/automaton.h"

namespace nf::schema {

struct Decimal {
  static Decimal of(const Json& number);  // one beyond 1e400, or nearer to 0 than 1e-400, is refused

  bool is_zero() const { return whole.empty() && fraction.empty(); }
  // Whether it is finite as a double, with a small margin.
  bool is_finite() const;
  int compare(const Decimal& other) const;

  bool negative = false;
  std::string whole{};     // with no zeros in front
  std::string fraction{};  // with no zeros behind
};

struct NumberLimits {
  struct Bound {
    Decimal value;
    bool exclusive = false;
    bool written_whole = true;  // with no point or exponent, so that parsers keep every digit
  };

  void add_bound(const Json& number, bool is_upper, bool exclusive);
  void add_divisor(const Json& keyword);

  bool has_none() const { return bounds[0].empty() && bounds[1].empty() && divisor == 0; }
  bool admits(const Decimal& number) const;
  bool bounds_cross() const;
  // Numerals with no exponent, which are within the limits even when they are read as doubles.
  Automaton numerals(bool whole_only, Budget& budget) const;

  std::vector<Bound> bounds[2]{};  // lower and upper
  uint32_t divisor = 0;            // in units of 10^-places, or 0 for none
  uint32_t places = 0;
};

}  // namespace nf::schema
