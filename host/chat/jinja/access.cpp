// host/chat/jinja/access.cpp: attributes, items and slices.
#include <algorithm>

#include "host/chat/jinja/builtins.h"
#include "host/chat/jinja/operators.h"

namespace nf::jinja {
namespace {

Value loop_attribute(const Loop& loop, const Value& name) {
  const View key = name.string();
  const Items& items = loop.items.items();
  const size_t index = loop.index;
  if (key == U"index0") return index;
  if (key == U"index") return index + 1;
  if (key == U"first") return index == 0;
  if (key == U"last") return index + 1 == items.size();
  if (key == U"length") return items.size();
  if (key == U"revindex") return items.size() - index;
  if (key == U"revindex0") return items.size() - index - 1;
  if (key == U"previtem" && index != 0) return items[index - 1];
  if (key == U"nextitem" && index + 1 < items.size()) return items[index + 1];
  if (key == U"depth") return 1;
  if (key == U"depth0") return 0;
  return Value::undefined(name);
}

// A key of a dict or a namespace, or a field of a loop.
Value keyed_member(const Value& value, const Value& key) {
  if (value.kind() == Value::kLoop && key.is_string()) return loop_attribute(value.loop(), key);
  if (!value.is_dict() && value.kind() != Value::kNamespace) return Value::undefined(key);
  const Value* const found = find(value.entries(), key);
  return found != nullptr ? *found : Value::undefined(key);
}

template <class Container>
Container every(const Container& whole, const Value& start, const Value& stop, int64_t step) {
  const auto size = static_cast<int64_t>(whole.size());
  const int64_t lowest = step < 0 ? -1 : 0;
  const int64_t highest = size + lowest;
  const auto bound = [&](const Value& given, int64_t fallback) {
    if (given.is_none()) return fallback;
    return std::clamp(given.integer() + (given.integer() < 0 ? size : 0), lowest, highest);
  };
  const int64_t end = bound(stop, step < 0 ? lowest : highest);
  step = std::clamp(step, -size - 1, size + 1);
  Container part;
  for (int64_t at = bound(start, step < 0 ? highest : lowest); step < 0 ? at > end : at < end; at += step)
    part.push_back(whole[static_cast<size_t>(at)]);
  Budget::scan(part.size());
  return part;
}

}  // namespace

Value attribute_of(const Value& value, const Value& name) {
  if (!value.is_defined()) value.refuse("a value");
  const Value method = method_of(value, name);
  return method.given() ? method : keyed_member(value, name);
}

Value item_of(const Value& value, const Value& key) {
  if (key.is_integral() && (value.is_string() || value.is_indexed())) {
    const auto size = static_cast<int64_t>(value.size());
    const int64_t index = key.integer() + (key.integer() < 0 ? size : 0);
    if (index < 0 || index >= size) return Value::undefined(key);
    const auto at = static_cast<size_t>(index);
    return value.is_string() ? Value(String{value.string()[at]}, value.kind()) : value.items()[at];
  }
  if (!value.is_defined()) value.refuse("a value");
  const Value member = keyed_member(value, key);
  return member.is_defined() || !key.is_string() ? member : attribute_of(value, key);
}

Value slice_of(const Value& value, const Value& start, const Value& stop, const Value& step) {
  const int64_t stride = step.is_none() ? 1 : step.integer();
  if (stride == 0) fail("a slice's step is 0");
  if (value.is_string()) return {every(value.string(), start, stop, stride), value.kind()};
  if (!value.is_indexed()) value.refuse("a string or a list");
  return {every(value.items(), start, stop, stride), value.kind()};
}

}  // namespace nf::jinja
