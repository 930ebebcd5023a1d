// host/chat/jinja/predicates.cpp: the tests that follow `is`.
#include "host/chat/jinja/builtins.h"
#include "host/chat/jinja/operators.h"
#include "host/chat/jinja/printing.h"

namespace nf::jinja {
namespace {

template <Value::Kind... Kinds>
Value is(const Value& self, const Arguments& /*arguments*/) {
  return ((self.kind() == Kinds) || ...);
}

template <bool Truth>
Value is_exactly(const Value& self, const Arguments& /*arguments*/) {
  return self.is_same(Truth);
}

Value other_of(const Arguments& arguments) {
  const auto [other] = arguments.bind(U"other");
  if (!other.given()) other.refuse("a value");
  return other;
}

template <char... Relation>
Value relates(const Value& self, const Arguments& arguments) {
  return holds(std::string{Relation...}, self, other_of(arguments));
}

template <int Remainder>
Value has_parity(const Value& self, const Arguments& /*arguments*/) {
  return apply_operator("%", self, 2) == Remainder;
}

Value defined(const Value& self, const Arguments& /*arguments*/) { return self.is_defined(); }
Value same_as(const Value& self, const Arguments& arguments) { return self.is_same(other_of(arguments)); }
Value divisible(const Value& self, const Arguments& arguments) {
  return apply_operator("%", self, other_of(arguments)) == 0;
}
Value lower(const Value& self, const Arguments& arguments) {
  return attribute_of(to_string(self), U"islower").call(arguments);
}
Value upper(const Value& self, const Arguments& arguments) {
  return attribute_of(to_string(self), U"isupper").call(arguments);
}

constexpr Builtin kTests[] = {
    {U"defined", defined},
    {U"undefined", is<Value::kUndefined>},
    {U"none", is<Value::kNone>},
    {U"string", is<Value::kString, Value::kMarkup>},
    {U"mapping", is<Value::kDict>},
    {U"iterable", is<Value::kUndefined, Value::kString, Value::kMarkup, Value::kList, Value::kTuple, Value::kRange,
                     Value::kView, Value::kGenerator, Value::kDict, Value::kLoop>},
    {U"sequence",
     is<Value::kUndefined, Value::kString, Value::kMarkup, Value::kList, Value::kTuple, Value::kRange, Value::kDict>},
    {U"boolean", is<Value::kBool>},
    {U"integer", is<Value::kInteger, Value::kLongInteger>},
    {U"float", is<Value::kReal>},
    {U"number", is<Value::kBool, Value::kInteger, Value::kLongInteger, Value::kReal>},
    {U"callable", is<Value::kUndefined, Value::kLoop, Value::kFunction>},
    {U"escaped", is<Value::kMarkup>},
    {U"true", is_exactly<true>},
    {U"false", is_exactly<false>},
    {U"sameas", same_as},
    {U"even", has_parity<0>},
    {U"odd", has_parity<1>},
    {U"divisibleby", divisible},
    {U"lower", lower},
    {U"upper", upper},
    {U"in", relates<'i', 'n'>},
    {U"==", relates<'=', '='>},
    {U"eq", relates<'=', '='>},
    {U"equalto", relates<'=', '='>},
    {U"!=", relates<'!', '='>},
    {U"ne", relates<'!', '='>},
    {U"<", relates<'<'>},
    {U"lt", relates<'<'>},
    {U"lessthan", relates<'<'>},
    {U"<=", relates<'<', '='>},
    {U"le", relates<'<', '='>},
    {U">", relates<'>'>},
    {U"gt", relates<'>'>},
    {U"greaterthan", relates<'>'>},
    {U">=", relates<'>', '='>},
    {U"ge", relates<'>', '='>}};

}  // namespace

Span<const Builtin> predicates() { return kTests; }

}  // namespace nf::jinja
