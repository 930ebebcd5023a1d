// host/chat/jinja/formatting.cpp: the plain fields of Python's two kinds of format string.
#include "host/chat/jinja/builtins.h"
#include "host/chat/jinja/printing.h"

namespace nf::jinja {
namespace {

const Value& value_at(const Items& values, size_t index) {
  if (index >= values.size()) fail("a format string has more fields than values");
  return values[index];
}

}  // namespace

String format_with_percent(View pattern, const Value& values) {
  const Items items = values.kind() == Value::kTuple ? values.items() : Items{values};
  String text;
  size_t next = 0;
  for (size_t at = 0; (at = pattern.find('%')) != View::npos; pattern.remove_prefix(at + 2)) {
    text += pattern.substr(0, at);
    const View field = pattern.substr(at, 2);
    if (field == U"%%") {
      text += field[0];
    } else if (field == U"%s") {
      text += to_string(value_at(items, next++)).string();
    } else if (field == U"%d") {
      const Value& number = value_at(items, next++);
      text += to_string(number.is_integral() ? number.integer() : number.real().truncated()).string();
    } else {
      lacks("the format ", field);
    }
  }
  if (next != items.size()) fail("a format string has fewer fields than values");
  return std::move(text += pattern);
}

String format_with_braces(View pattern, const Arguments& arguments) {
  String text;
  size_t next = 0;
  for (size_t at = 0; (at = pattern.find_first_of(U"{}")) != View::npos;) {
    text += pattern.substr(0, at);
    pattern.remove_prefix(at);
    if (pattern.starts_with(U"{{") || pattern.starts_with(U"}}")) {
      text += pattern[0];
      pattern.remove_prefix(2);
      continue;
    }
    const size_t end = pattern.find('}');
    if (end == 0 || end == View::npos) fail("a format string has a brace with no partner");
    const View field = pattern.substr(1, end - 1);
    const size_t digit = field.size() == 1 ? code_of(field[0]) - '0' : 10;
    const Value* const value = field.empty() || digit < 10
                                   ? &value_at(arguments.positional, field.empty() ? next++ : digit)
                                   : find(arguments.named, field);
    if (value == nullptr) lacks("the format ", pattern.substr(0, end + 1));
    text += to_string(*value).string();
    pattern.remove_prefix(end + 1);
  }
  return std::move(text += pattern);
}

}  // namespace nf::jinja
