// host/chat/jinja/operators.h: Python's operators, and Jinja's ways into a value.
#pragma once

#include "host/chat/jinja/value.h"

namespace nf::jinja {

// One of + - * / // % ** and ~. Integers have 64 bits, and fail beyond them.
Value apply_operator(std::string_view symbol, const Value& a, const Value& b);
Value negate(const Value& value);
// One of == != < <= > >=, "in" and "not in".
bool holds(std::string_view relation, const Value& a, const Value& b);
bool less(const Value& a, const Value& b);

// In access.cpp. `a.name` tries the methods before the keys, and `a[key]` the keys first. What is absent is undefined.
Value attribute_of(const Value& value, const Value& name);
Value item_of(const Value& value, const Value& key);
// A bound may be none.
Value slice_of(const Value& value, const Value& start, const Value& stop, const Value& step);

}  // namespace nf::jinja
