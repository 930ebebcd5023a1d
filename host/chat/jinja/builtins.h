// host/chat/jinja/builtins.h: the filters, tests, methods and functions that a template can call.
#pragma once

#include <array>

#include "host/chat/jinja/value.h"

namespace nf::jinja {

struct Arguments {
  Items positional{};
  Entries named{};
  mutable bool was_read = false;  // so that a builtin that takes none need not say so

  // The value of each parameter, which is not `given` if the call leaves it out. Any other argument fails.
  template <class... Names>
  std::array<Value, sizeof...(Names)> bind(Names... names) const {
    std::array<Value, sizeof...(Names)> values;
    bind_to({names...}, values.data());
    return values;
  }
  // For a builtin that takes any.
  const Arguments& all() const {
    was_read = true;
    return *this;
  }
  // Without the first `count` positional ones.
  Arguments after(size_t count) const;

 private:
  void bind_to(std::initializer_list<View> names, Value* values) const;
};

struct Builtin {
  View name;
  Value (*body)(const Value& self, const Arguments& arguments);

  Value operator()(const Value& self, const Arguments& arguments) const;
};

// Null if there is none.
const Builtin* find(Span<const Builtin> table, View name);

Span<const Builtin> text_filters();
Span<const Builtin> list_filters();
Span<const Builtin> predicates();  // what Jinja calls tests
Span<const Builtin> string_methods();

Value apply_filter(View name, const Value& value, const Arguments& arguments);
bool apply_test(View name, const Value& value, const Arguments& arguments);
// Not `given` if the value's type has no attribute of that name.
Value method_of(const Value& value, const Value& name);
// A global function, or undefined. The interpreter adds `namespace`.
Value function_named(const Value& name);

// Python's dict(...).
Entries entries_of(const Arguments& arguments);
// A dict's (key, value) tuples.
Items pairs_of(const Value& dict);

}  // namespace nf::jinja
