// host/chat/jinja/builtins.cpp: binds arguments, and finds a filter or a test by its name.
#include "host/chat/jinja/builtins.h"

#include <algorithm>

namespace nf::jinja {

Arguments Arguments::after(size_t count) const {
  was_read = true;
  if (positional.size() < count) fail("an argument is missing");
  return {{positional.begin() + static_cast<ptrdiff_t>(count), positional.end()}, named};
}

void Arguments::bind_to(std::initializer_list<View> names, Value* values) const {
  was_read = true;
  if (positional.size() > names.size()) fail("there are too many arguments");
  std::copy(positional.begin(), positional.end(), values);
  for (const auto& [name, value] : named) {
    const auto index = static_cast<size_t>(std::find(names.begin(), names.end(), name.string()) - names.begin());
    if (index == names.size() || index < positional.size()) lacks("the argument ", name.string());
    values[index] = value;
  }
}

Value Builtin::operator()(const Value& self, const Arguments& arguments) const {
  Value result = body(self, arguments);
  if (!arguments.was_read) arguments.bind();
  return result;
}

const Builtin* find(Span<const Builtin> table, View name) {
  for (const Builtin& builtin : table) {
    if (builtin.name == name) return &builtin;
  }
  return nullptr;
}

Value apply_filter(View name, const Value& value, const Arguments& arguments) {
  for (const Span<const Builtin> table : {text_filters(), list_filters()}) {
    if (const Builtin* const filter = find(table, name)) return (*filter)(value, arguments);
  }
  lacks("the filter ", name);
}

bool apply_test(View name, const Value& value, const Arguments& arguments) {
  const Builtin* const test = find(predicates(), name);
  if (test == nullptr) lacks("the test ", name);
  return (*test)(value, arguments).is_true();
}

Entries entries_of(const Arguments& arguments) {
  Entries entries;
  if (arguments.all().positional.size() > 1) fail("there are too many arguments");
  for (const Value& source : arguments.positional) {
    const Value pairs = source.is_dict() ? pairs_of(source) : source.iterate();
    for (const Value& pair : pairs.items()) {
      if (pair.items().size() != 2) fail("a dict is made from pairs");
      put(entries, pair.items()[0], pair.items()[1]);
    }
  }
  for (const auto& [name, value] : arguments.named) put(entries, name, value);
  return entries;
}

Items pairs_of(const Value& dict) {
  if (!dict.is_dict()) dict.refuse("a dict");
  Items pairs;
  for (const auto& [key, value] : dict.entries()) pairs.emplace_back(Items{key, value}, Value::kTuple);
  return pairs;
}

}  // namespace nf::jinja
