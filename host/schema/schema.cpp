// host/schema/schema.cpp: from a schema's text to its grammar's.
#include "host/schema/schema.h"

#include "host/schema/value_rules.h"

namespace nf {
namespace {

// Json::fail gives no code.
std::string with_code(const std::function<std::string()>& compile) {
  try {
    return compile();
  } catch (const Error& error) {
    throw Error(error.what(), error.code() == Code::kOk ? Code::kBadArgument : error.code());
  }
}

}  // namespace

std::string schema_grammar(const Json& schema) {
  return with_code([&] {
    if (!schema.found()) schema.fail("should be a schema: an object, true or false");
    schema::Budget budget;
    schema::Shapes shapes(schema, budget);
    schema::Rules rules(budget);
    std::string text =
        rules.text(schema::ValueRules(shapes, rules, budget).any_valid(schema, schema::Notation::json()));
    if (text.empty()) schema::refuse(schema, "is a schema that no reply can keep to");
    return text;
  });
}

std::string schema_grammar(std::string_view text, std::string_view name) {
  return with_code([&] { return schema_grammar(JsonDocument(std::string(text), name).root()); });
}

}  // namespace nf
