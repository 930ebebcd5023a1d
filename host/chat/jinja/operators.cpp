// host/chat/jinja/operators.cpp: arithmetic, joining, repeating, order and membership.
#include "host/chat/jinja/operators.h"

#include <algorithm>

#include "fixedpoint/wide.h"
#include "host/chat/jinja/printing.h"

namespace nf::jinja {
namespace {

int64_t narrow(Wide number) {
  const auto low = static_cast<int64_t>(number.low);
  if (Wide::of(low) != number || low == INT64_MIN) lacks("an integer beyond 64 bits");
  return low;
}

int64_t power(int64_t base, int64_t exponent) {
  if (exponent < 0) lacks("a negative power");
  int64_t result = 1;
  for (; exponent != 0; --exponent, Budget::spend(1)) result = narrow(multiply(result, base));
  return result;
}

Value on_integers(std::string_view symbol, int64_t a, int64_t b) {
  if (symbol == "+") return narrow(Wide::of(a) + Wide::of(b));
  if (symbol == "-") return narrow(Wide::of(a) - Wide::of(b));
  if (symbol == "*") return narrow(multiply(a, b));
  if (symbol == "**") return power(a, b);
  if (b == 0) fail("division by zero");
  const bool rounds_down = a % b != 0 && (a < 0) != (b < 0);
  if (symbol == "//") return a / b - (rounds_down ? 1 : 0);
  return a % b + (rounds_down ? b : 0);
}

Value on_reals(std::string_view symbol, Real a, Real b) {
  if (symbol == "+") return a + b;
  if (symbol == "-") return a + -b;
  if (symbol == "*") return a * b;
  if (symbol == "/") return a / b;
  lacks(std::string(symbol) + " on floats");
}

bool is_list_or_tuple(const Value& value) { return value.kind() == Value::kList || value.kind() == Value::kTuple; }

Value joined(const Value& a, const Value& b, Value::Kind kind) {
  String text;
  text.reserve(a.size() + b.size());
  text.append(a.string()).append(b.string());
  return {std::move(text), kind};
}

Value add_strings(const Value& a, const Value& b) {
  if (!b.is_string()) b.refuse("a string");
  if (a.kind() == Value::kString && b.kind() == Value::kString) return joined(a, b, Value::kString);
  return joined(escape_html(a), escape_html(b), Value::kMarkup);
}

Value add_lists(const Value& a, const Value& b) {
  if (b.kind() != a.kind()) b.refuse(a.type_name());
  Items items = a.items();
  items.insert(items.end(), b.items().begin(), b.items().end());
  return {std::move(items), a.kind()};
}

template <class Container>
Container repeated(const Container& part, int64_t count) {
  Container whole;
  for (; count > 0 && !part.empty(); --count, Budget::spend(1)) whole.insert(whole.end(), part.begin(), part.end());
  return whole;
}

bool contains(const Value& whole, const Value& part) {
  if (whole.is_string()) return whole.string().find(part.string()) != String::npos;
  if (whole.is_dict()) {
    if (part.kind() == Value::kList || part.is_dict()) part.refuse("a key that can be hashed");
    return find(whole.entries(), part) != nullptr;
  }
  const Value list = whole.iterate();
  return std::find(list.items().begin(), list.items().end(), part) != list.items().end();
}

}  // namespace

Value apply_operator(std::string_view symbol, const Value& a, const Value& b) {
  if (symbol == "~") return joined(to_string(a), to_string(b), Value::kString);
  if (symbol == "+" && a.is_string()) return add_strings(a, b);
  if (symbol == "+" && is_list_or_tuple(a)) return add_lists(a, b);
  if (symbol == "%" && a.is_string()) return format_with_percent(a.string(), b);
  if (symbol == "*" && a.is_string()) return {repeated(a.string(), b.integer()), a.kind()};
  if (symbol == "*" && is_list_or_tuple(a)) return {repeated(a.items(), b.integer()), a.kind()};
  if (symbol == "*" && (b.is_string() || is_list_or_tuple(b))) return apply_operator(symbol, b, a);
  if (symbol != "/" && a.is_integral() && b.is_integral()) return on_integers(symbol, a.integer(), b.integer());
  const Real left = a.real();
  return on_reals(symbol, left, b.real());
}

Value negate(const Value& value) { return value.is_integral() ? Value(-value.integer()) : Value(-value.real()); }

bool less(const Value& a, const Value& b) {
  Budget::spend(1);
  if (a.is_string()) return a.string() < b.string();
  if (a.is_integral() && b.is_integral()) return a.integer() < b.integer();
  if (!is_list_or_tuple(a)) {
    const Real left = a.real();
    return compare(left, b.real()) < 0;
  }
  if (b.kind() != a.kind()) b.refuse(a.type_name());
  const auto [x, y] = std::mismatch(a.items().begin(), a.items().end(), b.items().begin(), b.items().end());
  return y != b.items().end() && (x == a.items().end() || less(*x, *y));
}

bool holds(std::string_view relation, const Value& a, const Value& b) {
  if (relation == "==") return a == b;
  if (relation == "!=") return a != b;
  if (relation == "<") return less(a, b);
  if (relation == "<=") return !less(b, a);
  if (relation == ">") return less(b, a);
  if (relation == ">=") return !less(a, b);
  return contains(b, a) == (relation == "in");
}

}  // namespace nf::jinja
