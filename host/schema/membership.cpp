// host/schema/membership.cpp: whether a shape holds a given value, and whether two shapes share any.
#include <algorithm>

#include "host/schema/shapes.h"

namespace nf::schema {
namespace {

constexpr int kMostOpenChecks = 200;
constexpr int kProofDepth = 4;  // how far inside two values a difference is looked for

bool has_repeats(const Json& array, Budget& budget) {
  for (auto a = array.begin(); a != array.end(); ++a) {
    for (auto b = array.begin(); b != a; ++b) {
      if (equal_values(*a, *b, budget)) return true;
    }
  }
  return false;
}

Decimal priced_decimal(const Json& number, Budget& budget) {
  Decimal decimal = Decimal::of(number);
  budget.spend(4 + (decimal.whole.size() + decimal.fraction.size()) / 8);
  return decimal;
}

}  // namespace

Types type_of(const Json& value) {
  if (value.kind() == Json::Kind::kNumber) return Decimal::of(value).fraction.empty() ? kIntegers : kFractions;
  if (value.kind() == Json::Kind::kBool) return kBooleans;
  return value.is_string() ? kStrings : value.is_array() ? kArrays : value.is_object() ? kObjects : kNulls;
}

bool equal_values(const Json& a, const Json& b, Budget& budget) {
  budget.spend(1);
  if (a.kind() != b.kind()) return false;
  if (a.kind() == Json::Kind::kNumber) return priced_decimal(a, budget).compare(priced_decimal(b, budget)) == 0;
  if (a.kind() == Json::Kind::kBool) return a.boolean() == b.boolean();
  if (a.is_string()) return a.string() == b.string();
  if (a.size() != b.size()) return false;
  auto next = b.begin();
  for (const Json child : a) {
    budget.spend(a.is_object() ? b.size() : 0);
    const Json other = a.is_object() ? b[child.key()] : *next;
    if (other.absent() || !equal_values(child, other, budget)) return false;
    ++next;
  }
  return true;
}

bool Shapes::admits(const Schemas& schemas, const Json& value, Reading reading) {
  return std::ranges::any_of(of(schemas), [&](const Shape& shape) { return admits(shape, value, reading); });
}

bool Shapes::admits(const Shape& shape, const Json& value, Reading reading) {
  const auto is_it = [&](const Json& other) { return equal_values(other, value, budget_); };
  return (!shape.values || std::ranges::any_of(*shape.values, is_it)) && keeps(shape, value, reading);
}

bool Shapes::keeps(const Shape& shape, const Json& value, Reading reading) {
  budget_.spend(8);
  const Types type = type_of(value);
  if ((shape.types & type) == 0) return false;
  if ((type & kNumbers) != 0 && !shape.numbers.admits(priced_decimal(value, budget_))) return false;
  if (type == kStrings && !admits_string(shape, word_of(value.string()), reading)) return false;

  if (++open_checks_ > kMostOpenChecks) refuse(value, "cannot be checked, as its schema leads back to itself");
  bool holds = (type != kArrays || admits_array(shape, value, reading)) &&
               (type != kObjects || admits_object(shape, value, reading));
  for (const Branch::Exclusion& exclusion : shape.exclusions) {
    for (const Json& rival : exclusion.rivals()) holds = holds && !admits(Schemas{rival}, value, opposite(reading));
  }
  --open_checks_;
  return holds;
}

bool Shapes::admits_string(const Shape& shape, const Word& text, Reading reading) {
  budget_.spend(text.size() / 4 * (1 + shape.patterns.size()));
  const auto is_matched = [&](const Json& keyword) {
    return matches(keyword.string(), keyword, reading).accepts(text);
  };
  const auto is_of_format = [&](const Json& keyword) {
    return reading == Reading::kWide || format(keyword).accepts(text);
  };
  return shape.length.holds(text.size()) && std::ranges::all_of(shape.patterns, is_matched) &&
         std::ranges::all_of(shape.formats, is_of_format);
}

bool Shapes::admits_array(const Shape& shape, const Json& array, Reading reading) {
  size_t index = 0;
  for (const Json item : array) {
    if (!admits(shape.item(index++), item, reading)) return false;
  }
  return shape.items.holds(array.size()) && !(shape.unique.found() && has_repeats(array, budget_));
}

bool Shapes::admits_object(const Shape& shape, const Json& object, Reading reading) {
  std::set<Word> keys;
  for (const Json member : object) {
    const Word key = word_of(member.key());
    if (!keys.insert(key).second) member.fail("appears twice");
    if (reading == Reading::kNarrow && !admits_key(shape, key)) return false;
    if (!admits(property(shape, key, reading), member, reading)) return false;
  }
  return shape.members.holds(keys.size()) && std::ranges::includes(keys, shape.required);
}

bool Shapes::admits_key(const Shape& shape, const Word& key) {
  if (shape.key_schemas.empty()) return true;
  return std::ranges::any_of(of(shape.key_schemas), [&](const Shape& keys) {
    if (!keys.values)
      return (types_after_exclusions(keys) & kStrings) != 0 && admits_string(keys, key, Reading::kNarrow);
    budget_.spend(4 * keys.values->size());
    return std::ranges::any_of(*keys.values, [&](const Json& value) {
      return value.is_string() && word_of(value.string()) == key && keeps(keys, value);
    });
  });
}

Types Shapes::types_after_exclusions(const Shape& shape) {
  Types types = shape.types;
  std::vector<std::pair<const Shape*, const Json*>> rivals;
  for (const Branch::Exclusion& exclusion : shape.exclusions) {
    for (const Json& schema : exclusion.rivals()) {
      for (const Shape& rival : of({schema})) {
        rivals.emplace_back(&rival, &exclusion.keyword);
        if (rival.exclusions.empty()) types &= static_cast<Types>(~(rival.types & ~rival.limited));
      }
    }
  }
  // Numerals cannot be kept from being whole.
  if ((types & kNumbers) == kFractions) types |= kIntegers;
  for (const auto& [rival, keyword] : rivals) {
    budget_.blame(*keyword);
    for (const Types group : kTypeGroups) {
      if ((types & rival->types & group) == 0 || surely_apart(shape, *rival, group)) continue;
      refuse(*keyword, keyword->key() == "not"
                           ? "cannot be enforced, unless it rules out whole types or listed values"
                           : "cannot be enforced, as a value may match more than one of its schemas: use \"anyOf\"");
    }
  }
  return types;
}

// Whether the rival holds no value of these types that our layout has.
bool Shapes::surely_apart(const Shape& ours, const Shape& rival, Types group) {
  if (group == kObjects && !ours.has_free_keys()) {
    budget_.spend(rival.required.size() * ours.keys.size() / 4);
    const auto is_foreign = [&](const Word& key) { return std::ranges::find(ours.keys, key) == ours.keys.end(); };
    if (std::ranges::any_of(rival.required, is_foreign)) return true;
  }
  Branch both{ours.parts};
  both.parts.insert(both.parts.end(), rival.parts.begin(), rival.parts.end());
  return surely_empty(Shape::of(std::move(both), budget_), group, kProofDepth);
}

bool Shapes::surely_empty(const Shape& shape, Types group, int depth) {
  if ((shape.types & group) == 0) return true;
  if (shape.values) {
    return std::ranges::none_of(*shape.values, [&](const Json& value) {
      return (type_of(value) & group) != 0 && keeps(shape, value, Reading::kWide);
    });
  }
  if (group == kNumbers) return shape.numbers.bounds_cross();
  if (group == kStrings) return shape.length.min > shape.length.max || strings(shape, Reading::kWide).empty();
  if (group == kArrays) {
    for (size_t i = 0; i < shape.items.min && i <= shape.prefix_size; ++i) {
      if (surely_empty(shape.item(i), depth - 1)) return true;
    }
    return shape.items.min > shape.items.max;
  }
  if (group != kObjects) return false;
  const auto has_no_value = [&](const Word& key) {
    return surely_empty(property(shape, key, Reading::kWide), depth - 1);
  };
  return shape.members.min > shape.members.max || std::ranges::any_of(shape.required, has_no_value);
}

bool Shapes::surely_empty(const Schemas& schemas, int depth) {
  return depth != 0 && std::ranges::all_of(of(schemas), [&](const Shape& shape) {
           return std::ranges::all_of(kTypeGroups, [&](Types group) { return surely_empty(shape, group, depth); });
         });
}

}  // namespace nf::schema
