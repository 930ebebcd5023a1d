// host/chat/jinja/list_filters.cpp: the filters on lists, dicts and whatever else can be looped over.
#include <algorithm>

#include "host/chat/jinja/builtins.h"
#include "host/chat/jinja/operators.h"
#include "host/chat/jinja/printing.h"

namespace nf::jinja {
namespace {

Items items_in(const Value& value) { return value.iterate().items(); }

// What an `attribute` argument names: the value itself if there is none, an index, or a path such as "calls.0.name".
Value follow(Value value, const Value& path) {
  if (!path.is_string()) return path.or_else({}).given() ? item_of(value, path) : value;
  const Value parts = attribute_of(path, U"split").call({{U"."}});
  for (const Value& part : parts.items()) {
    const bool is_index = part.size() != 0 && strip(part.string(), kLeft, U"0123456789").empty();
    value = item_of(value, is_index ? apply_filter(U"int", part, {}) : part);
  }
  return value;
}

// Each item after the key that it is ordered by.
Entries keyed(const Items& items, const Value& path, const Value& case_sensitive) {
  Entries entries;
  for (const Value& item : items) {
    const Value key = follow(item, path);
    entries.emplace_back(key.is_string() && !case_sensitive.is_true() ? to_lower(key.string()) : key, item);
  }
  return entries;
}

Value sorted(Entries entries, bool reversed) {
  std::stable_sort(entries.begin(), entries.end(), [reversed](const auto& a, const auto& b) {
    return reversed ? less(b.first, a.first) : less(a.first, b.first);
  });
  Items items;
  for (const auto& entry : entries) items.push_back(entry.second);
  return items;
}

Value sort(const Value& self, const Arguments& arguments) {
  const auto [reversed, case_sensitive, path] = arguments.bind(U"reverse", U"case_sensitive", U"attribute");
  if (path.is_string() && path.string().find(',') != String::npos) lacks("sorting by several attributes");
  return sorted(keyed(items_in(self), path, case_sensitive), reversed.is_true());
}

Value dictsort(const Value& self, const Arguments& arguments) {
  const auto [case_sensitive, by, reversed] = arguments.bind(U"case_sensitive", U"by", U"reverse");
  if (by.given() && by != U"key" && by != U"value") fail("dictsort sorts by key or by value");
  return sorted(keyed(pairs_of(self), by == U"value" ? 1 : 0, case_sensitive), reversed.is_true());
}

Value unique(const Value& self, const Arguments& arguments) {
  const auto [case_sensitive, path] = arguments.bind(U"case_sensitive", U"attribute");
  Entries seen;
  Items items;
  for (const auto& [key, item] : keyed(items_in(self), path, case_sensitive)) {
    put(seen, key, {});
    if (seen.size() > items.size()) items.push_back(item);
  }
  return {std::move(items), Value::kGenerator};
}

template <bool Largest>
Value extreme(const Value& self, const Arguments& arguments) {
  const auto [case_sensitive, path] = arguments.bind(U"case_sensitive", U"attribute");
  return item_of(sorted(keyed(items_in(self), path, case_sensitive), Largest), 0);
}

Value sum(const Value& self, const Arguments& arguments) {
  const auto [path, start] = arguments.bind(U"attribute", U"start");
  Value total = start.or_else(0);
  for (const Value& item : items_in(self)) total = apply_operator("+", total, follow(item, path));
  return total;
}

Value join(const Value& self, const Arguments& arguments) {
  const auto [separator, path] = arguments.bind(U"d", U"attribute");
  Items texts;
  for (const Value& item : items_in(self)) texts.push_back(to_string(follow(item, path)));
  return attribute_of(to_string(separator).string(), U"join").call({Items(1, Value(std::move(texts)))});
}

Value map(const Value& self, const Arguments& arguments) {
  Items items = self.is_true() ? items_in(self) : Items();
  if (arguments.all().positional.empty()) {
    const auto [path, fallback] = arguments.bind(U"attribute", U"default");
    if (!path.given()) path.refuse("an attribute");
    for (Value& item : items) {
      item = follow(item, path);
      if (!item.is_defined()) item = fallback.or_else(item);
    }
  } else {
    if (arguments.positional[0] == U"map") lacks("a map of a map");
    for (Value& item : items) item = apply_filter(arguments.positional[0].string(), item, arguments.after(1));
  }
  return {std::move(items), Value::kGenerator};
}

// The arguments are an attribute, if it takes one, and then perhaps a test with its own.
template <bool Keeps, bool ByAttribute>
Value filtered(const Value& self, const Arguments& arguments) {
  const Arguments test = arguments.after(ByAttribute ? 1 : 0);
  Items kept;
  for (const Value& item : self.is_true() ? items_in(self) : Items()) {
    const Value subject = ByAttribute ? follow(item, arguments.positional[0]) : item;
    const bool passes =
        test.positional.empty() ? subject.is_true() : apply_test(test.positional[0].string(), subject, test.after(1));
    if (passes == Keeps) kept.push_back(item);
  }
  return {std::move(kept), Value::kGenerator};
}

Value reverse(const Value& self, const Arguments& /*arguments*/) {
  const Value backward = slice_of(self.is_string() ? self : self.iterate(), Value::none(), Value::none(), -1);
  return self.is_string() || self.kind() == Value::kGenerator ? backward : Value(backward.items(), Value::kGenerator);
}

Value last(const Value& self, const Arguments& /*arguments*/) {
  if (self.kind() == Value::kGenerator) self.refuse("a list");
  return item_of(self.is_string() ? self : self.iterate(), -1);
}

Value items(const Value& self, const Arguments& /*arguments*/) {
  return {self.is_defined() ? pairs_of(self) : Items(), Value::kGenerator};
}

Value first(const Value& self, const Arguments& /*arguments*/) { return item_of(self.iterate(1), 0); }
Value length(const Value& self, const Arguments& /*arguments*/) { return self.size(); }
Value list(const Value& self, const Arguments& /*arguments*/) { return self.iterate(); }

constexpr Builtin kFilters[] = {{U"length", length},
                                {U"count", length},
                                {U"list", list},
                                {U"first", first},
                                {U"last", last},
                                {U"items", items},
                                {U"join", join},
                                {U"map", map},
                                {U"select", filtered<true, false>},
                                {U"reject", filtered<false, false>},
                                {U"selectattr", filtered<true, true>},
                                {U"rejectattr", filtered<false, true>},
                                {U"reverse", reverse},
                                {U"sort", sort},
                                {U"dictsort", dictsort},
                                {U"unique", unique},
                                {U"min", extreme<false>},
                                {U"max", extreme<true>},
                                {U"sum", sum}};

}  // namespace

Span<const Builtin> list_filters() { return kFilters; }

}  // namespace nf::jinja
