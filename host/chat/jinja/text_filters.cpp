// host/chat/jinja/text_filters.cpp: the filters on one string, number or value.
#include <charconv>

#include "host/chat/jinja/builtins.h"
#include "host/chat/jinja/operators.h"
#include "host/chat/jinja/printing.h"

namespace nf::jinja {
namespace {

// An indent is a string, or a number of spaces.
String indent_of(const Value& width) { return (width.is_string() ? width : apply_operator("*", U" ", width)).string(); }

template <String (*Change)(View)>
Value changed(const Value& self, const Arguments& /*arguments*/) {
  const Value text = to_string(self);
  return {Change(text.string()), text.kind()};
}

// Unlike the method, it starts a word only after white space, a dash or an opening bracket.
String title(View text) {
  const auto parts_words = [](char32_t c) { return is_space(c) || View(U"-({[<").find(c) != View::npos; };
  String result;
  for (size_t start = 0, end = 0; start < text.size(); start = end) {
    while (end < text.size() && !parts_words(text[end++])) continue;
    result += to_upper(text.substr(start, 1)) + to_lower(text.substr(start + 1, end - start - 1));
  }
  return result;
}

Value trim(const Value& self, const Arguments& arguments) {
  const auto [characters] = arguments.bind(U"chars");
  return attribute_of(to_string(self), U"strip").call({{characters}});
}

Value replace_filter(const Value& self, const Arguments& arguments) {
  const auto [old, with, count] = arguments.bind(U"old", U"new", U"count");
  if (!with.given()) with.refuse("a string");
  return replace(to_string(self).string(), to_string(old).string(), to_string(with).string(),
                 count.or_else(-1).integer());
}

Value indent(const Value& self, const Arguments& arguments) {
  const auto [width, first, blank] = arguments.bind(U"width", U"first", U"blank");
  const String margin = indent_of(width.or_else(4));
  const String text = self.string() + U"\n";
  String result;
  bool is_first = true;
  for (const View line : lines_of(text)) {
    if (!is_first) result += '\n';
    if (is_first ? first.is_true() : blank.is_true() || !line.empty()) result += margin;
    result += line;
    is_first = false;
  }
  return {std::move(result), self.kind()};
}

Value format(const Value& self, const Arguments& arguments) {
  if (!arguments.all().named.empty()) lacks("format with named arguments");
  return format_with_percent(to_string(self).string(), {arguments.positional, Value::kTuple});
}

// That of transformers, which escapes no HTML.
Value tojson(const Value& self, const Arguments& arguments) {
  const auto [ensure_ascii, width, separators, sort_keys] =
      arguments.bind(U"ensure_ascii", U"indent", U"separators", U"sort_keys");
  JsonStyle style{.ensure_ascii = ensure_ascii.is_true(), .sort_keys = sort_keys.is_true()};
  if (width.or_else({}).given()) {
    style.indent = indent_of(width);
    style.comma = U",";
  }
  if (separators.or_else({}).given()) {
    style.comma = item_of(separators, 0).string();
    style.colon = item_of(separators, 1).string();
  }
  return to_json(self, style);
}

Value with_default(const Value& self, const Arguments& arguments) {
  const auto [fallback, for_false] = arguments.bind(U"default_value", U"boolean");
  if (self.is_defined() && (self.is_true() || !for_false.is_true())) return self;
  return fallback.given() ? fallback : U"";
}

// The number that a value is or spells, or else not `given`.
Value number_in(const Value& value) {
  if (!value.is_defined() || value.kind() == Value::kLongInteger) value.refuse("a number");
  if (!value.is_string()) return value.is_number() ? value : Value();
  const std::string text = encode(strip(value.string()));
  const char* const end = text.data() + text.size();
  int64_t integer = 0;
  const auto [stop, error] = std::from_chars(text.data(), end, integer);
  if (stop == end && error == std::errc() && integer != INT64_MIN) return integer;
  const std::optional<Real> real = Real::parse(text);
  return real ? *real : Value();
}

Value to_int(const Value& self, const Arguments& arguments) {
  const auto [fallback] = arguments.bind(U"default");
  const Value number = number_in(self);
  if (!number.given()) return fallback.given() ? fallback : 0;
  return number.is_integral() ? number.integer() : number.real().truncated();
}

Value to_float(const Value& self, const Arguments& arguments) {
  const auto [fallback] = arguments.bind(U"default");
  const Value number = number_in(self);
  return number.given() ? number.real() : fallback.given() ? fallback : Real{};
}

Value absolute(const Value& self, const Arguments& /*arguments*/) {
  return less(self, 0) ? negate(self) : apply_operator("+", self, 0);
}

Value string(const Value& self, const Arguments& /*arguments*/) { return to_string(self); }
Value safe(const Value& self, const Arguments& /*arguments*/) { return {to_string(self).string(), Value::kMarkup}; }
Value escape(const Value& self, const Arguments& /*arguments*/) { return escape_html(self); }

constexpr Builtin kFilters[] = {{U"trim", trim},
                                {U"tojson", tojson},
                                {U"string", string},
                                {U"default", with_default},
                                {U"d", with_default},
                                {U"replace", replace_filter},
                                {U"lower", changed<to_lower>},
                                {U"upper", changed<to_upper>},
                                {U"capitalize", changed<capitalize>},
                                {U"title", changed<title>},
                                {U"indent", indent},
                                {U"format", format},
                                {U"safe", safe},
                                {U"escape", escape},
                                {U"e", escape},
                                {U"int", to_int},
                                {U"float", to_float},
                                {U"abs", absolute}};

}  // namespace

Span<const Builtin> text_filters() { return kFilters; }

}  // namespace nf::jinja
