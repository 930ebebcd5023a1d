// host/openai/fields.h: reads a request's fields, so that any that nobody reads can be refused by name.
#pragma once

#include "host/json/json_keys.h"

namespace nf::openai {

// A field that is null counts as not given. A fault is an Error, of the field that `current` names.
class Fields {
 public:
  // An object, or null.
  explicit Fields(Json object);

  const Json& object() const { return object_; }
  const std::string& current() const { return current_; }
  Json take(std::string_view key);
  // By whichever of two names it has.
  std::string_view either(std::string_view key, std::string_view other);
  bool flag(std::string_view key, bool fallback = false) { return take(key).boolean(fallback); }
  int64_t integer(std::string_view key, int64_t fallback, int64_t low, int64_t high);
  int32_t millionths(std::string_view key, int32_t fallback, int32_t low, int32_t high);

  // For those that cannot change an answer, or that are read elsewhere.
  void pass(const Names& keys);
  // For one that is supported only with the value that asks for nothing, given as JSON.
  void allow_only(std::string_view key, std::string_view json);
  void refuse_others() const;

 private:
  Json object_;
  Names taken_;
  std::string current_;
};

}  // namespace nf::openai
