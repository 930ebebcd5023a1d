// host/chat/tools/raw_values.cpp: tells the string 12 from the number, where a layout has no quotes.
#include <algorithm>

#include "host/chat/tools/argument_writer.h"
#include "host/chat/tools/reply_form.h"
#include "host/json/json_writer.h"
#include "host/schema/shapes.h"

namespace nf::tools {
namespace {

bool is_finite(const Json& value) {
  if (value.kind() == Json::Kind::kNumber) return schema::Decimal::of(value).is_finite();
  if (!value.is_array() && !value.is_object()) return true;
  for (const Json part : value) {
    if (!is_finite(part)) return false;
  }
  return true;
}

}  // namespace

RawValue raw_value_of(const Json& parameters, SymbolView key) {
  schema::Budget budget;
  schema::Shapes shapes(parameters, budget);
  schema::Types types = 0;
  for (const schema::Shape& object : shapes.of({parameters})) {
    const bool has_key = object.has_free_keys() || std::ranges::find(object.keys, key) != object.keys.end();
    if ((object.types & schema::kObjects) == 0 || !has_key) continue;
    for (const schema::Shape& shape : shapes.of(shapes.property(object, Symbols(key)))) {
      if (!shape.values) types |= shape.types;
      for (const Json& value : shape.values.value_or(std::vector<Json>{})) types |= schema::type_of(value);
    }
  }
  return types == schema::kStrings         ? RawValue::kString
         : (types & schema::kStrings) == 0 ? RawValue::kOther
                                           : RawValue::kEither;
}

bool is_raw_string(const Json& parameters, SymbolView key, SymbolView text) {
  schema::Budget budget;
  schema::Shapes shapes(parameters, budget);
  const auto admits = [&](const Json& value) {
    return std::ranges::any_of(shapes.of({parameters}), [&](const schema::Shape& object) {
      return shapes.admits(shapes.property(object, Symbols(key)), value, schema::Reading::kNarrow);
    });
  };
  ArgumentWriter writer;
  const Symbols spaced = Symbols(text) + U' ';  // which ends a word
  SymbolView rest = spaced;
  const bool is_whole =
      trim_start(text) == text && writer.read_value(rest, {.values = CallLayout::Values::kRaw}) && rest == U" ";
  if (!is_whole) return true;
  try {
    const JsonDocument other(writer.take_json(), "");
    if (other.root().is_string() || !is_finite(other.root())) return true;
    return !admits(other.root()) && admits(JsonDocument(json_string(text_of(text)), "").root());
  } catch (const Error&) {
    return true;  // it is not JSON
  }
}

}  // namespace nf::tools
