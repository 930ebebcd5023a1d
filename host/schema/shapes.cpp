// host/schema/shapes.cpp: multiplies out a schema's references and unions.
#include "host/schema/shapes.h"

#include <algorithm>

namespace nf::schema {
namespace {

constexpr size_t kMostNesting = 100;  // of references and unions around one value

ptrdiff_t place_of(const Json& json) { return static_cast<ptrdiff_t>(json.range().first); }

Json schemas_in(const Json& keyword) {
  if (!keyword.is_array() || keyword.size() == 0) keyword.fail("should be a list of schemas");
  return keyword;
}

void add_part(const Json& schema, Branch& branch) {
  const auto is_it = [&](const Json& part) { return place_of(part) == place_of(schema); };
  if (std::ranges::none_of(branch.parts, is_it)) branch.parts.push_back(schema);
}

}  // namespace

Identity identity_of(const Schemas& schemas) {
  Identity identity;
  for (const Json& schema : schemas) identity.push_back(place_of(schema));
  return identity;
}

Identity Branch::identity() const {
  Identity identity = identity_of(parts);
  for (const auto& [keyword, chosen] : exclusions) identity.insert(identity.end(), {-1, place_of(keyword), chosen});
  return identity;
}

Schemas Branch::Exclusion::rivals() const {
  if (keyword.key() == "not") return {keyword};
  Schemas others;
  for (const Json schema : keyword) {
    if (place_of(schema) != chosen) others.push_back(schema);
  }
  return others;
}

Schemas Shape::item(size_t index) const {
  Schemas schemas;
  for (const auto& [prefix, rest] : array_parts) {
    if (const Json& schema = index < prefix.size() ? prefix[index] : rest; index < prefix.size() || rest.found())
      schemas.push_back(schema);
  }
  return schemas;
}

// `path` holds the schemas that are being applied to the same value.
void Shapes::apply(const Json& schema, std::vector<Branch>& branches, Identity& path) {
  if (schema.kind() == Json::Kind::kBool) {
    if (!schema.boolean()) branches.clear();
    return;
  }
  if (!schema.is_object()) schema.fail("should be a schema: an object, true or false");
  if (path.size() == kMostNesting) refuse(schema, "is inside too many references and unions");
  path.push_back(place_of(schema));
  for (const Json member : schema) {
    const std::string_view key = member.found() ? member.key() : "";
    budget_.spend(10);
    if (key == "$ref") {
      budget_.blame(member);
      const Json target = references_.resolve(member, budget_);
      if (std::ranges::find(path, place_of(target)) != path.end())
        refuse(member, "leads back to itself, with no object or array between");
      apply(target, branches, path);
    } else if (key == "allOf") {
      for (const Json part : schemas_in(member)) apply(part, branches, path);
    } else if (key == "anyOf" || key == "oneOf") {
      apply_union(member, branches, path);
    } else if (key == "not" || is_assertion(member)) {
      for (Branch& branch : branches) {
        budget_.spend(4 + branch.parts.size());
        key == "not" ? branch.exclusions.push_back({member}) : add_part(schema, branch);
      }
    }
  }
  path.pop_back();
}

void Shapes::apply_union(const Json& keyword, std::vector<Branch>& branches, Identity& path) {
  std::vector<Branch> all;
  for (const Json option : schemas_in(keyword)) {
    budget_.blame(keyword);
    for (const Branch& branch : branches) budget_.spend(20 + 2 * (branch.parts.size() + branch.exclusions.size()));
    std::vector<Branch> chosen = branches;
    apply(option, chosen, path);
    for (Branch& branch : chosen) {
      if (keyword.key() == "oneOf") branch.exclusions.push_back({keyword, place_of(option)});
      all.push_back(std::move(branch));
    }
  }
  branches = std::move(all);
}

const std::vector<Shape>& Shapes::of(const Schemas& schemas) {
  budget_.spend(4 + schemas.size());
  const Identity identity = identity_of(schemas);
  if (const auto known = shapes_.find(identity); known != shapes_.end()) return known->second;
  std::vector<Branch> branches(1);
  Identity path;
  for (const Json& schema : schemas) apply(schema, branches, path);
  std::vector<Shape> shapes;
  shapes.reserve(branches.size());
  for (Branch& branch : branches) {
    Shape shape = Shape::of(std::move(branch), budget_);
    if (shape.types != 0) shapes.push_back(std::move(shape));
  }
  return shapes_[identity] = std::move(shapes);
}

// The narrow reading applies a schema wherever some validator would.
Schemas Shapes::property(const Shape& shape, const Word& key, Reading reading) {
  Schemas schemas;
  for (const auto& [properties, patterns, others] : shape.object_parts) {
    const auto named = properties.find(key);
    bool is_other = named == properties.end();
    if (!is_other) schemas.push_back(named->second);
    budget_.spend((4 + key.size() / 4) * (1 + patterns.size()));
    for (const Json member : patterns) {
      if (matches(member.key(), member, opposite(reading)).accepts(key)) schemas.push_back(member);
      is_other = is_other && !matches(member.key(), member, reading).accepts(key);
    }
    if (is_other && others.found()) schemas.push_back(others);
  }
  return schemas;
}

const Automaton& Shapes::matches(std::string_view pattern, const Json& place, Reading reading) {
  if (const auto known = patterns_.find({pattern, reading}); known != patterns_.end()) return known->second;
  budget_.spend(8 * pattern.size());
  Automaton automaton = Regex::parse(pattern, place).search(reading, place, budget_);
  return patterns_[{pattern, reading}] = std::move(automaton);
}

const Automaton& Shapes::format(const Json& keyword) {
  if (const auto known = formats_.find(keyword.string()); known != formats_.end()) return known->second;
  const StringFormat format = string_format(keyword);
  const Automaton texts = format.regex.search(Reading::kNarrow, keyword, budget_);
  return formats_[keyword.string()] = texts.with_length({0, format.most_characters}, budget_);
}

// Many validators take a format as a mere note, so the wide reading has none.
Automaton Shapes::strings(const Shape& shape, Reading reading) {
  Automaton result = Automaton::any_text();
  for (const Json& keyword : shape.patterns)
    result = result.combined(Automaton::Operation::kAnd, matches(keyword.string(), keyword, reading), budget_);
  if (reading == Reading::kWide) return result;
  for (const Json& keyword : shape.formats)
    result = result.combined(Automaton::Operation::kAnd, format(keyword), budget_);
  return result;
}

}  // namespace nf::schema
