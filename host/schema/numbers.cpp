// host/schema/numbers.cpp: compares a numeral with its bounds, one digit at a time.
#include "host/schema/numbers.h"

#include <algorithm>
#include <charconv>
#include <numeric>

namespace nf::schema {
namespace {

using Bound = NumberLimits::Bound;

constexpr size_t kMostDigits = 400;     // on either side of the point
constexpr size_t kDoubleDigits = 15;    // numbers that differ within so many digits differ as doubles
constexpr size_t kWholeDigits = 19;     // of a number with no bound on its size
constexpr size_t kFractionDigits = 20;  // after the zeros that the bounds call for
constexpr uint32_t kMostDivisor = 1'000'000;
constexpr uint32_t kMostPlaces = 6;

Decimal decimal_of(bool negative, const std::string& digits, size_t point) {
  Decimal result{negative, digits.substr(0, point), digits.substr(point)};
  result.whole = result.whole.substr(std::min(result.whole.find_first_not_of('0'), point));
  result.fraction.resize(result.fraction.find_last_not_of('0') + 1);
  result.negative = negative && !result.is_zero();
  return result;
}

int sign_of(int difference) { return difference < 0 ? -1 : difference > 0 ? 1 : 0; }

uint32_t power_of_ten(size_t exponent) { return exponent == 0 ? 1 : 10 * power_of_ten(exponent - 1); }

// Moves a number that is not 0 by one unit of its last digit that a double keeps.
Decimal nudged(const Decimal& number, bool up) {
  std::string digits = "0";
  digits.append(number.whole).append(number.fraction).append(kDoubleDigits, '0');
  const bool grows = up != number.negative;
  size_t at = digits.find_first_not_of('0') + kDoubleDigits - 1;
  for (; digits[at] == (grows ? '9' : '0'); --at) digits[at] = grows ? '0' : '9';
  digits[at] = static_cast<char>(digits[at] + (grows ? 1 : -1));
  return decimal_of(number.negative, digits, 1 + number.whole.size());
}

// A bound is moved inward where rounding to doubles could put a numeral on its wrong side.
std::optional<Bound> tightest(const std::vector<Bound>& bounds, bool is_upper, bool whole_only) {
  std::optional<Bound> result;
  for (Bound bound : bounds) {
    const bool may_round = !whole_only || !bound.written_whole;
    if (may_round && !bound.value.is_zero() && (bound.exclusive || bound.value.whole.size() > kDoubleDigits))
      bound = {nudged(bound.value, !is_upper)};
    const int order = result ? bound.value.compare(result->value) * (is_upper ? -1 : 1) : 1;
    if (order > 0 || (order == 0 && bound.exclusive)) result = bound;
  }
  return result;
}

// The magnitudes that numerals of one sign may have.
struct NumberSide {
  bool exists = true;
  Bound bounds[2]{};
  size_t fraction_digits = 0;
};

// `inner` is the bound on the side toward the other sign.
NumberSide side_of(bool negative, const std::optional<Bound>& inner, const std::optional<Bound>& outer,
                   size_t usual_digits, size_t most_digits) {
  NumberSide side;
  side.bounds[0].exclusive = negative;  // there is no -0
  if (inner && inner->value.negative == negative) side.bounds[0] = *inner;
  side.exists = !outer || outer->value.negative == negative;
  const size_t digits = std::min(std::max(usual_digits, side.bounds[0].value.whole.size() + 1), most_digits);
  const bool outer_binds = outer && outer->value.whole.size() <= std::min(digits + kWholeDigits + 2, most_digits);
  side.bounds[1] = outer_binds ? *outer : Bound{{negative, std::string(digits, '9')}};
  const Decimal& largest = side.bounds[1].value;
  const size_t zeros = largest.whole.empty() && !largest.is_zero() ? largest.fraction.find_first_not_of('0') : 0;
  side.fraction_digits = std::min<size_t>(zeros + kFractionDigits, 300);
  return side;
}

// The numeral so far.
struct DigitProgress {
  enum Phase : uint8_t { kStart, kSigned, kZero, kWhole, kFraction };

  static DigitProgress of(const Automaton::Name& name) {
    const auto bits = [&](int shift) { return static_cast<int>(name[0] >> shift & 7); };
    return {static_cast<Phase>(bits(0)), bits(3) != 0, {bits(6) - 1, bits(9) - 1}, name[1], name[2]};
  }
  Automaton::Name name() const {
    return {static_cast<char32_t>(phase | (negative ? 8 : 0) | (orders[0] + 1) << 6 | (orders[1] + 1) << 9), count,
            remainder};
  }

  Phase phase = kStart;
  bool negative = false;
  int orders[2] = {};  // of its digits against those of each bound
  uint32_t count = 0;  // of digits in this phase
  uint32_t remainder = 0;
};

class Numerals {
 public:
  Numerals(const NumberLimits& limits, bool whole_only)
      : divisor_(std::max(limits.divisor, 1U)), places_(limits.places) {
    whole_only = whole_only || (limits.divisor != 0 && places_ == 0);
    const std::optional<Bound> lower = tightest(limits.bounds[0], false, whole_only);
    const std::optional<Bound> upper = tightest(limits.bounds[1], true, whole_only);
    const size_t usual = divisor_ > 16 ? 9 : kWholeDigits;  // each digit takes a state for each remainder
    const size_t most = places_ != 0 ? kDoubleDigits - places_ : 308;
    sides_[0] = side_of(false, lower, upper, usual, most);
    sides_[1] = side_of(true, upper, lower, usual, most);
    for (NumberSide& side : sides_)
      side.fraction_digits = whole_only ? 0 : places_ != 0 ? places_ : side.fraction_digits;
  }

  bool visit(DigitProgress now, const Automaton::Link& link) const {
    if (now.phase == DigitProgress::kStart && sides_[1].exists)
      link('-', '-', DigitProgress{DigitProgress::kSigned, true}.name());
    const NumberSide& side = sides_[now.negative ? 1 : 0];
    if (!side.exists) return false;
    const bool has_whole = now.phase == DigitProgress::kZero || now.phase == DigitProgress::kWhole;
    const DigitProgress after_point = has_whole ? past_whole(now, side) : now;
    if (has_whole && side.fraction_digits != 0) link('.', '.', after_point.name());
    for (char digit = '0'; digit <= '9' && now.phase != DigitProgress::kZero; ++digit) {
      const auto code = static_cast<char32_t>(digit);
      if (const std::optional<DigitProgress> next = with_digit(now, digit, side)) link(code, code, next->name());
    }
    return (has_whole || (now.phase == DigitProgress::kFraction && now.count != 0)) && may_end(after_point, side);
  }

 private:
  static DigitProgress past_whole(DigitProgress now, const NumberSide& side) {
    for (int i = 0; i < 2; ++i) now.orders[i] = now.count < side.bounds[i].value.whole.size() ? -1 : now.orders[i];
    now.phase = DigitProgress::kFraction;
    now.count = 0;
    return now;
  }

  std::optional<DigitProgress> with_digit(DigitProgress now, char digit, const NumberSide& side) const {
    const bool in_fraction = now.phase == DigitProgress::kFraction;
    if (now.phase <= DigitProgress::kSigned && digit == '0') return DigitProgress{DigitProgress::kZero, now.negative};
    if (now.count == (in_fraction ? side.fraction_digits : side.bounds[1].value.whole.size())) return {};
    if (in_fraction && (now.orders[0] < 0 || now.orders[1] > 0)) return {};
    for (int i = 0; i < 2; ++i) {
      const std::string& digits = in_fraction ? side.bounds[i].value.fraction : side.bounds[i].value.whole;
      if (now.orders[i] == 0) now.orders[i] = sign_of(digit - (now.count < digits.size() ? digits[now.count] : '0'));
      if (!in_fraction && now.count >= digits.size()) now.orders[i] = 1;
    }
    now.phase = in_fraction ? DigitProgress::kFraction : DigitProgress::kWhole;
    ++now.count;
    now.remainder = (now.remainder * 10 + static_cast<uint32_t>(digit - '0')) % divisor_;
    return now;
  }

  bool may_end(const DigitProgress& now, const NumberSide& side) const {
    for (int i = 0; i < 2; ++i) {
      const Bound& bound = side.bounds[i];
      const int order = now.orders[i] == 0 && now.count < bound.value.fraction.size() ? -1 : now.orders[i];
      if (order == 0 ? bound.exclusive : (order > 0) == (i == 1)) return false;
    }
    return divisor_ == 1 || uint64_t{now.remainder} * power_of_ten(places_ - now.count) % divisor_ == 0;
  }

  NumberSide sides_[2];
  uint32_t divisor_, places_;
};

}  // namespace

Decimal Decimal::of(const Json& number) {
  std::string_view text = number.number();
  const bool negative = text[0] == '-';
  text.remove_prefix(negative ? 1 : 0);
  const size_t mark = std::min(text.find_first_of("eE"), text.size());
  const size_t point = std::min(text.find('.'), mark);
  int exponent = 0;
  bool fits = mark <= 2 * kMostDigits;
  if (mark != text.size()) {
    const char* const first = text.data() + mark + (text[mark + 1] == '+' ? 2 : 1);
    fits = fits && std::from_chars(first, text.data() + text.size(), exponent).ec == std::errc();
  }
  constexpr int kMostShift = kMostDigits;
  if (!fits || exponent > kMostShift || exponent < -kMostShift) refuse(number, "has too many digits");
  const auto shift = static_cast<size_t>(exponent < 0 ? -exponent : exponent);
  std::string digits(exponent < 0 ? shift : 0, '0');
  digits.append(text.substr(0, point));
  if (point != mark) digits.append(text.substr(point + 1, mark - point - 1));
  digits.append(exponent < 0 ? 0 : shift, '0');
  return decimal_of(negative, digits, exponent < 0 ? point : point + shift);
}

bool Decimal::is_finite() const { return whole.size() < 309 || (whole.size() == 309 && whole < "17976931348623158"); }

int Decimal::compare(const Decimal& other) const {
  if (negative != other.negative) return negative ? -1 : 1;
  const int order = whole.size() != other.whole.size() ? (whole.size() < other.whole.size() ? -1 : 1)
                    : whole != other.whole             ? whole.compare(other.whole)
                                                       : fraction.compare(other.fraction);
  return negative ? -sign_of(order) : sign_of(order);
}

void NumberLimits::add_bound(const Json& number, bool is_upper, bool exclusive) {
  const bool written_whole = number.number().find_first_of(".eE") == std::string_view::npos;
  bounds[is_upper ? 1 : 0].push_back({Decimal::of(number), exclusive, written_whole});
}

void NumberLimits::add_divisor(const Json& keyword) {
  const Decimal number = Decimal::of(keyword);
  if (number.negative || number.is_zero()) keyword.fail("should be above 0");
  const size_t own_places = number.fraction.size();
  if (number.whole.size() > 7 || own_places > kMostPlaces) refuse(keyword, "cannot be enforced with so many digits");
  uint64_t units = 0;
  for (const char digit : number.whole + number.fraction) units = units * 10 + static_cast<uint64_t>(digit - '0');
  if (units % (power_of_ten(own_places) >> own_places) != 0)
    refuse(keyword, "cannot be enforced for a fraction that doubles do not hold exactly, as validators disagree on it");
  const uint32_t new_places = std::max(places, static_cast<uint32_t>(own_places));
  if (units <= kMostDivisor) units *= power_of_ten(new_places - own_places);
  if (units <= kMostDivisor && divisor != 0)
    units = std::lcm(units, uint64_t{divisor} * power_of_ten(new_places - places));
  if (units > kMostDivisor) refuse(keyword, "cannot be enforced with so many digits");
  divisor = static_cast<uint32_t>(units);
  places = new_places;
}

bool NumberLimits::admits(const Decimal& number) const {
  for (int i = 0; i < 2; ++i) {
    for (const Bound& bound : bounds[i]) {
      const int order = number.compare(bound.value);
      if (order == 0 ? bound.exclusive : (order > 0) == (i == 1)) return false;
    }
  }
  if (divisor == 0) return true;
  if (number.fraction.size() > places) return false;
  uint64_t remainder = 0;
  for (const char digit : number.whole + number.fraction)
    remainder = (remainder * 10 + static_cast<uint64_t>(digit - '0')) % divisor;
  return remainder * power_of_ten(places - number.fraction.size()) % divisor == 0;
}

bool NumberLimits::bounds_cross() const {
  for (const Bound& lower : bounds[0]) {
    for (const Bound& upper : bounds[1]) {
      const int order = lower.value.compare(upper.value);
      if (order > 0 || (order == 0 && (lower.exclusive || upper.exclusive))) return true;
    }
  }
  return false;
}

Automaton NumberLimits::numerals(bool whole_only, Budget& budget) const {
  const Numerals numerals(*this, whole_only);
  const auto visit = [&](const Automaton::Name& name, const Automaton::Link& link) {
    return numerals.visit(DigitProgress::of(name), link);
  };
  return Automaton::explore(DigitProgress{}.name(), visit, budget);
}

}  // namespace nf::schema
