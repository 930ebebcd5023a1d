// host/chat/jinja/value.cpp: what each kind of value holds, its truth, its items and its equality.
#include "host/chat/jinja/value.h"

namespace nf::jinja {
namespace {

struct Elements {
  Items items;
  size_t yielded = 0;  // by a generator
};

}  // namespace

Value::Value(String text, Kind kind) : kind_(kind), object_(share(std::move(text))) {}

Value::Value(Items items, Kind kind) : kind_(kind) {
  Budget::spend(items.size());
  for (const Value& item : items) holds(item);
  object_ = share(Elements{std::move(items)});
}

Value::Value(Entries entries) : kind_(kDict) {
  for (const auto& [key, value] : entries) holds(key), holds(value);
  object_ = share(std::move(entries));
}

Value Value::none() {
  Value value;
  value.kind_ = kNone;
  return value;
}

Value Value::undefined(const Value& name) {
  Value value = name.is_string() ? name : Value(U"an item");
  value.kind_ = kUndefined;
  return value;
}

Value Value::name_space(Entries& members) {
  Value value;
  value.kind_ = kNamespace;
  value.object_ = {std::shared_ptr<void>(), &members};
  return value;
}

Value Value::loop(std::shared_ptr<Loop> loop) {
  Value value;
  value.kind_ = kLoop;
  value.holds(loop->items);
  value.object_ = std::move(loop);
  return value;
}

Value Value::function(Function body, const Value& bound) {
  Value value;
  value.kind_ = kFunction;
  value.holds(bound);
  value.object_ = share(std::move(body));
  return value;
}

void Value::holds(const Value& inner) {
  if (inner.depth_ >= kMaxDepth) fail("a value is nested too deeply");
  depth_ = max(depth_, static_cast<uint16_t>(inner.depth_ + 1));
}

const char* Value::type_name() const {
  constexpr const char* kNames[] = {"undefined",      "none",          "a boolean",   "an integer", "a float",
                                    "a long integer", "a string",      "a string",    "a list",     "a tuple",
                                    "a range",        "a dict's view", "a generator", "a dict",     "a namespace",
                                    "a loop",         "a function"};
  return kNames[static_cast<size_t>(kind_)];
}

void Value::refuse(std::string_view wanted) const {
  if (is_defined()) fail(std::string(wanted) + " is needed, and this is " + type_name());
  fail(given() ? printable(encode(object<String>())) + " is undefined" : "an argument is missing");
}

bool Value::is_true() const {
  if (kind_ <= kInteger) return number_ != 0;
  if (kind_ == kReal) return real().sign() != 0;
  return kind_ == kLongInteger || kind_ == kGenerator || kind_ > kDict || size() != 0;
}

int64_t Value::integer() const {
  if (!is_integral()) refuse("an integer");
  return number_;
}

Real Value::real() const {
  if (!is_number()) refuse("a number");
  return kind_ == kReal ? Real{static_cast<uint64_t>(number_)} : Real::of(number_);
}

const String& Value::string() const {
  if (!is_string() && kind_ != kLongInteger) refuse("a string");
  return object<String>();
}

const Items& Value::items() const {
  if (!has_items()) refuse("a list");
  return object<Elements>().items;
}

const Entries& Value::entries() const {
  if (kind_ != kDict && kind_ != kNamespace) refuse("a dict");
  return object<Entries>();
}

Entries& Value::members() const {
  if (kind_ != kNamespace) refuse("a namespace");
  return object<Entries>();
}

const Loop& Value::loop() const {
  if (kind_ != kLoop) refuse("a loop");
  return object<Loop>();
}

Value Value::call(const Arguments& arguments) const {
  if (kind_ != kFunction) refuse("a function");
  return object<Function>()(arguments);
}

size_t Value::size() const {
  if (!is_defined()) return 0;
  if (is_string()) return string().size();
  if (is_dict()) return entries().size();
  if (kind_ == kLoop) return loop().items.size();
  if (!has_items() || kind_ == kGenerator) refuse("a value with a length");
  return items().size();
}

Value Value::iterate(size_t most) const {
  if (kind_ == kList && size() <= most) return *this;
  Items list;
  if (has_items()) {
    auto& [items, yielded] = object<Elements>();
    const Span<const Value> rest = Span<const Value>(items).from(yielded);
    list.assign(rest.begin(), rest.begin() + min(most, rest.size()));
    if (kind_ == kGenerator) yielded += list.size();
  } else if (is_string()) {
    for (const char32_t c : View(string()).substr(0, most)) list.emplace_back(String{c});
  } else if (is_dict()) {
    for (size_t i = 0; i < min(most, size()); ++i) list.push_back(entries()[i].first);
  } else if (is_defined()) {
    refuse("something to loop over");
  }
  return list;
}

bool Value::is_same(const Value& other) const {
  return kind_ == other.kind_ && number_ == other.number_ && object_ == other.object_;
}

bool operator==(const Value& a, const Value& b) {
  Budget::spend(1);
  if (a.is_string() && b.is_string()) return a.string().size() == b.string().size() && a.string() == b.string();
  if (a.is_integral() && b.is_integral()) return a.integer() == b.integer();
  if (a.is_number() && b.is_number()) return compare(a.real(), b.real()) == 0;
  if (a.kind() != b.kind()) return false;
  if (a.kind() == Value::kLongInteger) return a.string() == b.string();
  if (a.kind() == Value::kView) lacks("comparing views of dicts");
  if (a.is_indexed()) return a.items() == b.items();
  if (!a.is_dict()) return !a.is_defined() || a.is_same(b);
  if (a.size() != b.size()) return false;
  for (size_t i = 0; i < a.size(); ++i) {
    const auto& [key, value] = a.entries()[i];
    const Value* const other = b.entries()[i].first == key ? &b.entries()[i].second : find(b.entries(), key);
    if (other == nullptr || *other != value) return false;
  }
  return true;
}

const Value* find(const Entries& entries, const Value& key) {
  for (const auto& [name, value] : entries) {
    if (name == key) return &value;
  }
  return nullptr;
}

void put(Entries& entries, const Value& key, Value value) {
  if (key.kind() == Value::kList || key.is_dict()) key.refuse("a key that can be hashed");
  for (auto& [name, old] : entries) {
    if (name == key) return std::swap(old, value);
  }
  entries.emplace_back(key, std::move(value));
}

}  // namespace nf::jinja
