// host/chat/jinja/functions.cpp: the global functions of Jinja and of transformers.
#include "host/chat/jinja/builtins.h"
#include "host/chat/jinja/operators.h"
#include "host/chat/jinja/printing.h"

namespace nf::jinja {
namespace {

constexpr size_t kMaxRange = 100000;  // as in Jinja's sandbox

// It is always the start of Friday, 26 July 2024, so that no clock changes an id.
constexpr std::pair<View, View> kDateFields[] = {
    {U"%Y", U"2024"}, {U"%y", U"24"},  {U"%m", U"07"}, {U"%-m", U"7"},         {U"%B", U"July"},     {U"%b", U"Jul"},
    {U"%d", U"26"},   {U"%-d", U"26"}, {U"%e", U"26"}, {U"%A", U"Friday"},     {U"%a", U"Fri"},      {U"%j", U"208"},
    {U"%H", U"00"},   {U"%I", U"12"},  {U"%M", U"00"}, {U"%S", U"00"},         {U"%p", U"AM"},       {U"%w", U"5"},
    {U"%Z", U""},     {U"%z", U""},    {U"%%", U"%"},  {U"%F", U"2024-07-26"}, {U"%T", U"00:00:00"}, {U"%R", U"00:00"}};

Value strftime_now(const Value& /*self*/, const Arguments& arguments) {
  const auto [format] = arguments.bind(U"format");
  View rest = format.string();
  String text;
  for (size_t at = 0; (at = rest.find('%')) != View::npos;) {
    const View field = rest.substr(at, rest.substr(at).starts_with(U"%-") ? 3 : 2);
    const auto* known = std::begin(kDateFields);
    while (known != std::end(kDateFields) && known->first != field) ++known;
    if (known == std::end(kDateFields)) lacks("the date format ", field);
    text += rest.substr(0, at);
    text += decode(encode(known->second), mark_of(field[0]));
    rest.remove_prefix(at + field.size());
  }
  return std::move(text += rest);
}

Value raise_exception(const Value& /*self*/, const Arguments& arguments) {
  const Value message = to_string(arguments.bind(U"message")[0]);
  fail(printable(encode(message.string())), Code::kBadArgument);
}

Value range(const Value& /*self*/, const Arguments& arguments) {
  const auto [first, second, third] = arguments.bind(U"start", U"stop", U"step");
  const int64_t stop = (second.given() ? second : first).integer();
  const int64_t step = third.or_else(1).integer();
  if (step == 0) fail("a range's step is 0");
  Items numbers;
  for (int64_t at = second.given() ? first.integer() : 0; step < 0 ? at > stop : at < stop;) {
    if (numbers.size() == kMaxRange) fail("a range has more than 100000 numbers");
    numbers.emplace_back(at);
    at = apply_operator("+", at, step).integer();
  }
  return {std::move(numbers), Value::kRange};
}

Value dict(const Value& /*self*/, const Arguments& arguments) { return entries_of(arguments); }

constexpr Builtin kFunctions[] = {
    {U"range", range}, {U"dict", dict}, {U"raise_exception", raise_exception}, {U"strftime_now", strftime_now}};

}  // namespace

Value function_named(const Value& name) {
  const Builtin* const function = find(kFunctions, name.string());
  if (function == nullptr) return Value::undefined(name);
  return Value::function([function](const Arguments& arguments) { return (*function)({}, arguments); }, {});
}

}  // namespace nf::jinja
