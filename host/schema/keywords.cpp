// host/schema/keywords.cpp: reads the keywords of a branch into its shape.
#include <algorithm>

#include "host/schema/shapes.h"
#include "host/text/utf8.h"

namespace nf::schema {
namespace {

constexpr uint32_t kMostMinimum = 100'000;

struct Reader {
  Shape& shape;
  const Json& schema;
  const Json& keyword;
  Budget& budget;
};

Json list_in(const Json& keyword) {
  if (!keyword.is_array()) keyword.fail("should be a list");
  return keyword;
}
Json object_in(const Json& keyword) {
  if (keyword.found() && !keyword.is_object()) keyword.fail("should be an object");
  return keyword;
}

Types type_named(const Json& name, const Json& keyword) {
  constexpr std::pair<std::string_view, Types> kNames[] = {
      {"null", kNulls},     {"boolean", kBooleans}, {"integer", kIntegers}, {"number", kNumbers},
      {"string", kStrings}, {"array", kArrays},     {"object", kObjects}};
  for (const auto& [text, types] : kNames) {
    if (name.is_string() && name.string() == text) return types;
  }
  keyword.fail("should be object, array, string, number, integer, boolean or null, or a list of those");
}

void read_type(const Reader& r) {
  Types types = 0;
  if (r.keyword.is_array()) {
    for (const Json name : r.keyword) types |= type_named(name, r.keyword);
  } else {
    types = type_named(r.keyword, r.keyword);
  }
  r.shape.types &= types;
}

void keep_values(const Reader& r, std::vector<Json> values) {
  if (const std::optional<std::vector<Json>>& earlier = r.shape.values) {
    std::erase_if(values, [&](const Json& value) {
      return std::ranges::none_of(*earlier, [&](const Json& other) { return equal_values(value, other, r.budget); });
    });
  }
  r.shape.values = std::move(values);
}

void read_enum(const Reader& r) {
  std::vector<Json> values;
  for (const Json value : list_in(r.keyword)) values.push_back(value);
  keep_values(r, std::move(values));
}

// In draft 4, `exclusiveMinimum` is a flag on `minimum`.
void read_bound(const Reader& r) {
  const std::string_view key = r.keyword.key();
  const bool is_upper = key.ends_with("aximum");
  const bool is_exclusive = key[0] == 'e';
  if (is_exclusive && r.keyword.kind() == Json::Kind::kBool) return;
  const Json flag = r.schema[is_upper ? "exclusiveMaximum" : "exclusiveMinimum"];
  r.shape.numbers.add_bound(r.keyword, is_upper, is_exclusive || (flag.kind() == Json::Kind::kBool && flag.boolean()));
  if (r.shape.numbers.divisor == 0) r.shape.number_keyword = r.keyword;
}

void read_divisor(const Reader& r) {
  r.shape.numbers.add_divisor(r.keyword);
  r.shape.number_keyword = r.keyword;
}

void read_count(const Reader& r) {
  const std::string_view key = r.keyword.key();
  const Decimal number = Decimal::of(r.keyword);
  if (number.negative || !number.fraction.empty()) r.keyword.fail("should be a whole number, 0 or more");
  const uint32_t value = number.whole.size() > 9 ? Count::kUnbounded : r.keyword.count();
  Count& count = key.ends_with("Length") ? r.shape.length : key.ends_with("Items") ? r.shape.items : r.shape.members;
  if (key.starts_with("max")) {
    count.max = std::min(count.max, value);
  } else if (value > kMostMinimum) {
    refuse(r.keyword, "cannot be enforced above 100000");
  } else {
    count.min = std::max(count.min, value);
  }
}

void read_format(const Reader& r) {
  if (!is_annotation_format(r.keyword.string())) r.shape.formats.push_back(r.keyword);
}

// Before draft 2020-12, a tuple has a list in `items`, and the rest in `additionalItems`.
void read_items(const Reader& r) {
  const Json items = r.schema["items"];
  const Json prefix = r.schema["prefixItems"];
  if (r.keyword.key() == "items" && prefix.found()) return;
  Shape::ArrayPart part{{}, items.is_array() && !prefix.found() ? r.schema["additionalItems"] : items};
  if (prefix.found() || items.is_array()) {
    for (const Json schema : list_in(r.keyword)) part.prefix.push_back(schema);
  }
  r.shape.prefix_size = std::max(r.shape.prefix_size, part.prefix.size());
  r.shape.speaks_of_other_items = r.shape.speaks_of_other_items || part.rest.found();
  r.shape.array_parts.push_back(std::move(part));
}

// The first of the three keywords reads them all.
void read_members(const Reader& r) {
  const Json properties = object_in(r.schema["properties"]);
  Shape::ObjectPart part{{}, object_in(r.schema["patternProperties"]), r.schema["additionalProperties"]};
  const Json& first = properties.found() ? properties : part.patterns.found() ? part.patterns : part.others;
  if (first.key() != r.keyword.key()) return;
  for (const Json member : properties) {
    r.budget.spend(20 + member.key().size() / 8);
    r.shape.keys.push_back(word_of(member.key()));
    if (!part.properties.emplace(r.shape.keys.back(), member).second) member.fail("appears twice");
  }
  r.shape.names_keys = r.shape.names_keys || properties.found();
  const bool forbids_others = part.others.kind() == Json::Kind::kBool && !part.others.boolean();
  if (part.patterns.size() != 0 || (part.others.found() && !forbids_others)) r.shape.speaks_of_other_keys = true;
  r.shape.object_parts.push_back(std::move(part));
}

void read_required(const Reader& r) {
  for (const Json key : list_in(r.keyword)) {
    r.budget.spend(20 + key.string().size() / 8);
    r.shape.required.insert(word_of(key.string()));
  }
}

void cannot_enforce(const Reader& r) { refuse(r.keyword, "cannot be enforced"); }

void read_condition(const Reader& r) {
  if (r.schema["then"].found() || r.schema["else"].found()) cannot_enforce(r);
}

// `true` and {} ask nothing.
void refuse_unless_empty(const Reader& r) {
  if (r.keyword.is_object() ? r.keyword.size() != 0 : !r.keyword.boolean()) cannot_enforce(r);
}

struct Keyword {
  std::string_view name;
  Types limits;  // the types that it speaks of; 0 for those that say which types there are
  void (*read)(const Reader&);
};

constexpr Keyword kKeywords[] = {
    {"type", 0, read_type},
    {"enum", kAllTypes, read_enum},
    {"const", kAllTypes, [](const Reader& r) { keep_values(r, {r.keyword}); }},
    {"minimum", kNumbers, read_bound},
    {"maximum", kNumbers, read_bound},
    {"exclusiveMinimum", kNumbers, read_bound},
    {"exclusiveMaximum", kNumbers, read_bound},
    {"multipleOf", kNumbers, read_divisor},
    {"minLength", kStrings, read_count},
    {"maxLength", kStrings, read_count},
    {"pattern", kStrings, [](const Reader& r) { r.shape.patterns.push_back(r.keyword); }},
    {"format", kStrings, read_format},
    {"items", kArrays, read_items},
    {"prefixItems", kArrays, read_items},
    {"minItems", kArrays, read_count},
    {"maxItems", kArrays, read_count},
    {"uniqueItems", kArrays,
     [](const Reader& r) { r.shape.unique = r.keyword.boolean() ? r.keyword : r.shape.unique; }},
    {"contains", kArrays, cannot_enforce},
    {"unevaluatedItems", kArrays, refuse_unless_empty},
    {"properties", kObjects, read_members},
    {"patternProperties", kObjects, read_members},
    {"additionalProperties", kObjects, read_members},
    {"required", kObjects, read_required},
    {"propertyNames", kObjects, [](const Reader& r) { r.shape.key_schemas.push_back(r.keyword); }},
    {"minProperties", kObjects, read_count},
    {"maxProperties", kObjects, read_count},
    {"dependencies", kObjects, refuse_unless_empty},
    {"dependentRequired", kObjects, refuse_unless_empty},
    {"dependentSchemas", kObjects, refuse_unless_empty},
    {"unevaluatedProperties", kObjects, refuse_unless_empty},
    {"if", kAllTypes, read_condition},
    {"$dynamicRef", kAllTypes, cannot_enforce},
    {"$recursiveRef", kAllTypes, cannot_enforce},
    {"divisibleBy", kNumbers, cannot_enforce},
    {"disallow", kAllTypes, cannot_enforce},
    {"extends", kAllTypes, cannot_enforce},
};

// Clients write null for a keyword that they do not use.
const Keyword* keyword_of(const Json& member) {
  if (!member.found() && member.key() != "const") return nullptr;
  const auto* const keyword = std::ranges::find(kKeywords, member.key(), &Keyword::name);
  return keyword != std::end(kKeywords) ? keyword : nullptr;
}

// The standard has unknown keywords ignored. But whoever writes "max_length" wants it enforced.
void refuse_misspelling(const Json& member) {
  std::string plain = lower_case(member.key().substr(0, 32));
  std::erase_if(plain, [](char c) { return c == '_' || c == '-' || c == ' '; });
  const auto check = [&](std::string_view name) {
    if (name.size() == plain.size() && name != member.key() && lower_case(name) == plain)
      member.fail(std::string("is not a keyword; did you mean \"").append(name).append("\"?"));
  };
  for (const Keyword& keyword : kKeywords) check(keyword.name);
  for (const char* name : {"allOf", "anyOf", "oneOf", "not", "$ref"}) check(name);
}

}  // namespace

bool is_assertion(const Json& member) {
  if (keyword_of(member) != nullptr) return true;
  if (member.found()) refuse_misspelling(member);
  return false;
}

Shape Shape::of(Branch branch, Budget& budget) {
  Shape shape{std::move(branch)};
  budget.spend(60);
  // Types come first, since a keyword that speaks of no type that is left needs no enforcing.
  for (const bool types_only : {true, false}) {
    for (const Json& schema : shape.parts) {
      budget.spend(4 * schema.size());
      for (const Json member : schema) {
        const Keyword* const keyword = keyword_of(member);
        if (keyword == nullptr || (types_only ? keyword->limits != 0 : (keyword->limits & shape.types) == 0)) continue;
        budget.spend(schema.size() + (member.is_array() ? 4 * member.size() : 0));

        keyword->read({shape, schema, schema[member.key()], budget});  // which fails if it appears twice
        shape.limited |= keyword->limits;
      }
    }
  }
  std::set<Word> seen;
  std::vector<Word> named = std::exchange(shape.keys, {});
  for (const Json& schema : shape.required.empty() ? Schemas{} : shape.parts) {
    for (const Json key : schema["required"]) named.push_back(word_of(key.string()));
  }
  for (Word& key : named) {
    if (seen.insert(key).second) shape.keys.push_back(std::move(key));
  }
  return shape;
}

}  // namespace nf::schema
