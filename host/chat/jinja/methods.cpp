// host/chat/jinja/methods.cpp: the methods of dicts, lists and loops, and which type has which.
#include <algorithm>

#include "host/chat/jinja/builtins.h"

namespace nf::jinja {
namespace {

Value get(const Value& self, const Arguments& arguments) {
  const auto [key, fallback] = arguments.bind(U"key", U"default");
  const Value* const found = find(self.entries(), key);
  return found != nullptr ? *found : fallback.given() ? fallback : Value::none();
}

Value values(const Value& self, const Arguments& /*arguments*/) {
  Items list;
  for (const auto& entry : self.entries()) list.push_back(entry.second);
  return {std::move(list), Value::kView};
}

Value keys(const Value& self, const Arguments& /*arguments*/) { return {self.iterate().items(), Value::kView}; }
Value items(const Value& self, const Arguments& /*arguments*/) { return {pairs_of(self), Value::kView}; }
Value copy_of(const Value& self, const Arguments& /*arguments*/) { return self; }

Value count(const Value& self, const Arguments& arguments) {
  return std::count(self.items().begin(), self.items().end(), arguments.bind(U"value")[0]);
}

Value index(const Value& self, const Arguments& arguments) {
  const auto found = std::find(self.items().begin(), self.items().end(), arguments.bind(U"value")[0]);
  if (found == self.items().end()) fail("the list does not hold what is sought");
  return found - self.items().begin();
}

Value cycle(const Value& self, const Arguments& arguments) {
  const Items& choices = arguments.all().positional;
  if (choices.empty()) fail("an argument is missing");
  return choices[self.loop().index % choices.size()];
}

constexpr Builtin kOfDicts[] = {
    {U"get", get}, {U"items", items}, {U"keys", keys}, {U"values", values}, {U"copy", copy_of}};
constexpr Builtin kOfLists[] = {{U"count", count}, {U"index", index}, {U"copy", copy_of}};
constexpr Builtin kOfLoops[] = {{U"cycle", cycle}};

// The sandbox of transformers hides these, even where a dict has such a key.
constexpr View kChangeDicts[] = {U"clear", U"pop", U"popitem", U"setdefault", U"update"};
constexpr View kChangeLists[] = {U"append", U"clear", U"extend", U"insert", U"pop", U"remove", U"reverse", U"sort"};

}  // namespace

Value method_of(const Value& value, const Value& name) {
  Span<const Builtin> methods;
  Span<const View> hidden;
  if (value.is_string()) methods = string_methods();
  if (value.is_dict()) methods = kOfDicts, hidden = kChangeDicts;
  if (value.is_indexed()) methods = kOfLists, hidden = kChangeLists;
  if (value.kind() == Value::kLoop) methods = kOfLoops;
  if (const Builtin* const method = find(methods, name.string()))
    return Value::function([method, value](const Arguments& arguments) { return (*method)(value, arguments); }, value);
  if (std::find(hidden.begin(), hidden.end(), View(name.string())) == hidden.end()) return {};
  return Value::undefined(name.string() + U", which would change a value,");
}

}  // namespace nf::jinja
