// host/chat/jinja/value.h: the Python values that a template works on.
#pragma once

#include <concepts>
#include <functional>
#include <utility>

#include "host/chat/jinja/marked_string.h"
#include "host/chat/jinja/real.h"

namespace nf::jinja {

class Value;
struct Arguments;
struct Loop;
using Items = Vector<Value>;
using Entries = Vector<std::pair<Value, Value>>;  // in order, and no two with equal keys
using Function = std::function<Value(const Arguments&)>;

// Cheap to copy. Only a namespace, a generator and a loop ever change, so threads may share the rest.
class Value {
 public:
  enum Kind : uint8_t {
    kUndefined,
    kNone,
    kBool,
    kInteger,
    kReal,
    kLongInteger,  // from JSON, and beyond 64 bits: it can only be printed
    kString,
    kMarkup,  // a string that went through `safe`: it escapes any that is added to it
    kList,
    kTuple,
    kRange,
    kView,       // a dict's keys, values or items
    kGenerator,  // what `map` and `select` give: it has no length, and yields each item once
    kDict,
    kNamespace,
    kLoop,
    kFunction,
  };

  Value() = default;  // an argument that was not given, which acts as undefined
  template <std::integral Integer>
  Value(Integer number)
      : kind_(std::same_as<Integer, bool> ? kBool : kInteger), number_(static_cast<int64_t>(number)) {}
  Value(Real number) : kind_(kReal), number_(static_cast<int64_t>(number.bits)) {}
  Value(String text, Kind kind = kString);
  Value(View text) : Value(String(text)) {}
  Value(const char32_t* text) : Value(String(text)) {}
  Value(Items items, Kind kind = kList);
  Value(Entries entries);
  static Value none();
  static Value undefined(const Value& name);
  // A namespace's owner must outlive the value. So one that holds itself is still freed.
  static Value name_space(Entries& members);
  static Value loop(std::shared_ptr<Loop> loop);
  // `bound` is any value that the function holds.
  static Value function(Function body, const Value& bound);

  Kind kind() const { return kind_; }
  const char* type_name() const;
  bool given() const { return kind_ != kUndefined || object_ != nullptr; }
  bool is_defined() const { return kind_ != kUndefined; }
  bool is_none() const { return kind_ == kNone; }
  bool is_integral() const { return kind_ == kBool || kind_ == kInteger; }
  bool is_number() const { return is_integral() || kind_ == kReal; }
  bool is_string() const { return kind_ == kString || kind_ == kMarkup; }
  bool is_indexed() const { return kind_ >= kList && kind_ <= kRange; }
  bool has_items() const { return kind_ >= kList && kind_ <= kGenerator; }
  bool is_dict() const { return kind_ == kDict; }
  bool is_true() const;
  Value or_else(const Value& fallback) const { return given() && !is_none() ? *this : fallback; }

  // Each fails on another kind.
  int64_t integer() const;
  Real real() const;  // of any number
  const String& string() const;
  const Items& items() const;
  const Entries& entries() const;  // of a dict or a namespace
  Entries& members() const;        // of a namespace
  const Loop& loop() const;
  Value call(const Arguments& arguments) const;
  size_t size() const;
  // A list of what a `for` would visit, or of the first `most`. It uses a generator up.
  Value iterate(size_t most = SIZE_MAX) const;
  // Python's `is`.
  bool is_same(const Value& other) const;

  // Fails with "<wanted> is needed", or says what is undefined.
  [[noreturn]] void refuse(std::string_view wanted) const;

 private:
  template <class Object>
  Object& object() const {
    return *static_cast<Object*>(object_.get());
  }
  void holds(const Value& inner);

  Kind kind_ = kUndefined;
  uint16_t depth_ = 0;  // bounded, since values are printed, compared and freed by recursion
  int64_t number_ = 0;
  std::shared_ptr<void> object_;
};

struct Loop {
  Value items;
  size_t index = 0;
};

// Python's ==.
bool operator==(const Value& a, const Value& b);

// Null if there is none.
const Value* find(const Entries& entries, const Value& key);
void put(Entries& entries, const Value& key, Value value);

}  // namespace nf::jinja
