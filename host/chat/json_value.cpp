// host/chat/json_value.cpp: converts each kind of JSON value.
#include "host/chat/json_value.h"

#include <charconv>
#include <set>

namespace nf {
namespace {

using jinja::Value;

Value number_of(const Json& json, jinja::Mark mark) {
  const std::string_view text = json.number();
  if (text.find_first_of(".eE") != std::string_view::npos) {
    const std::optional<jinja::Real> real = jinja::Real::parse(text);
    if (!real) json.fail("is too large");
    return *real;
  }
  int64_t integer = 0;
  const bool fits = std::from_chars(text.data(), text.data() + text.size(), integer).ec == std::errc();
  return fits && integer != INT64_MIN ? Value(integer) : Value(jinja::decode(text, mark), Value::kLongInteger);
}

}  // namespace

Value template_value(const Json& json, jinja::Mark mark) {
  switch (json.kind()) {
    case Json::Kind::kNull:
      return Value::none();
    case Json::Kind::kBool:
      return json.boolean();
    case Json::Kind::kNumber:
      return number_of(json, mark);
    case Json::Kind::kString:
      return jinja::decode(json.string(), mark);
    case Json::Kind::kArray: {
      jinja::Items items;
      for (const Json element : json) items.push_back(template_value(element, mark));
      return items;
    }
    default: {
      jinja::Entries entries;
      std::set<std::string_view> keys;
      for (const Json member : json) {
        if (!keys.insert(member.key()).second) member.fail("appears twice");
        entries.emplace_back(jinja::decode(member.key(), mark), template_value(member, mark));
      }
      return entries;
    }
  }
}

}  // namespace nf
