// host/schema/value_rules.cpp: constants, numbers, arrays and objects.
#include "host/schema/value_rules.h"

#include <algorithm>

namespace nf::schema {
namespace {

using Operation = Automaton::Operation;

constexpr size_t kMostListedKeys = 256;

const Notation& nested_in(const Notation& notation) { return notation.nested != nullptr ? *notation.nested : notation; }

std::string word_rule(std::string_view word, const Notation& notation) {
  if (!notation.python_words) return literal(word);
  const char* const python = word == "true" ? "True" : word == "false" ? "False" : "None";
  return std::string("(").append(literal(word)).append(" | ").append(literal(python)).append(")");
}

// What is left of a count, once so many are written.
Count less(Count count, uint32_t written) {
  return {count.min - std::min(count.min, written), count.max == Count::kUnbounded ? count.max : count.max - written};
}

// A keyword, or failing that a schema, to name in a refusal.
Json keyword_in(const Shape& shape, const char* keyword) {
  for (const Json& part : shape.parts) {
    if (part[keyword].found()) return part[keyword];
  }
  return shape.parts.empty() ? Json() : shape.parts[0];
}

}  // namespace

Rules::Id ValueRules::any_valid(const Json& schema, const Notation& notation) {
  budget_.blame(schema);
  const Id rule = value({schema}, notation);
  finish();
  return rule;
}

Rules::Id ValueRules::valid_objects(const Json& schema, const Notation& notation) {
  budget_.blame(schema);
  const Id rule = rules_.add("arguments");
  for (const Shape& shape : shapes_.of({schema})) {
    if (!shape.values && (shapes_.types_after_exclusions(shape) & kObjects) != 0)
      rules_.add_option(rule, {object(shape, notation)});
    for (const Json& each : shape.values.value_or(std::vector<Json>{})) {
      if (each.is_object() && shapes_.keeps(shape, each)) rules_.add_option(rule, {constant(each, notation, false)});
    }
  }
  finish();
  return rule;
}

Rules::Id ValueRules::value(const Schemas& schemas, const Notation& notation) {
  std::vector<Id> options;
  for (const Shape& shape : shapes_.of(schemas)) {
    budget_.spend(10 + shape.parts.size());
    const auto [known, is_new] = of_shapes_.try_emplace({&notation, shape.identity()});
    if (is_new) jobs_.push_back({known->second = rules_.add("value"), &shape, &notation});
    options.push_back(known->second);
  }
  if (options.size() == 1) return options[0];
  const Id rule = rules_.add("either");
  for (const Id option : options) rules_.add_option(rule, {option});
  return rule;
}

void ValueRules::finish() {
  for (size_t next = 0; next < jobs_.size(); ++next) fill(Job(jobs_[next]));
  jobs_.clear();
}

void ValueRules::fill(const Job& job) {
  const Shape& shape = *job.shape;
  const Notation& notation = *job.notation;
  const auto add = [&](Rules::Term term) { rules_.add_option(job.rule, {std::move(term)}); };
  if (!shape.parts.empty()) budget_.blame(shape.parts[0]);
  if (shape.values) {
    std::vector<Json> values = *shape.values;
    std::erase_if(values, [&](const Json& each) { return !shapes_.keeps(shape, each); });
    return add(constants(values, notation));
  }
  const Types types = shapes_.types_after_exclusions(shape);
  if ((types & kObjects) != 0) add(object(shape, nested_in(notation)));
  if ((types & kArrays) != 0) add(array(shape, nested_in(notation)));
  for (const Quotes& quotes : notation.strings) {
    if ((types & kStrings) != 0) add(string(shape, quotes));
  }
  if ((types & kNumbers) != 0) add(number(shape, (types & kFractions) == 0));
  for (const char* word : {"true", "false", "null"}) {
    if ((types & (word[0] == 'n' ? kNulls : kBooleans)) != 0) add(word_rule(word, notation));
  }
}

Rules::Id ValueRules::constants(const std::vector<Json>& values, const Notation& notation) {
  const Id rule = rules_.add("constant");
  for (const Json& each : values) {
    if (!each.is_string()) rules_.add_option(rule, {constant(each, notation)});
    for (const Quotes& quotes : notation.strings) {
      if (each.is_string()) rules_.add_option(rule, {spelled(word_of(each.string()), quotes, each)});
    }
  }
  return rule;
}

std::string ValueRules::constant(const Json& value, const Notation& notation, bool is_nested) {
  if (value.is_string()) return spelled(word_of(value.string()), notation.strings[0], value);
  if (value.kind() == Json::Kind::kNumber) {
    if (!Decimal::of(value).is_finite()) refuse(value, "is too large for a double");
    return literal(value.number());
  }
  if (!value.is_array() && !value.is_object())
    return word_rule(!value.found() ? "null" : value.boolean() ? "true" : "false", notation);
  const Notation& own = is_nested ? nested_in(notation) : notation;
  std::string text = value.is_array() ? literal("[") : own.open;
  const auto append = [&](const std::string& gbnf) { append_gbnf(gbnf, text); };
  for (auto next = value.begin(); next != value.end(); ++next) {
    const Json child = *next;
    if (next != value.begin()) append(value.is_array() ? own.item_comma : own.comma);
    if (value.is_object()) append(key(word_of(child.key()), own, child));
    append(constant(child, own));
    if (value.is_object()) append(own.after_value);
  }
  append(value.is_array() ? literal("]") : own.close);
  return text;
}

Rules::Id ValueRules::number(const Shape& shape, bool whole_only) {
  const NumberLimits& limits = shape.numbers;
  std::string description = whole_only ? "integer " : "number ";
  description.append(std::to_string(limits.divisor)).append(" ").append(std::to_string(limits.places));
  for (const auto& bounds : limits.bounds) {
    description += ';';
    for (const auto& [bound, exclusive, written_whole] : bounds) {
      description.append({exclusive ? '(' : '[', written_whole ? 'w' : 'r', bound.negative ? '-' : '+'});
      description.append(bound.whole).append(".").append(bound.fraction);
    }
  }
  const auto [known, is_new] = shared_.try_emplace({nullptr, description});
  if (!is_new) return known->second;
  const char* const kind = whole_only ? "integer" : "number";
  if (limits.has_none()) {
    const char* const whole = R"(("0" | "-"? [1-9] [0-9]{0,18}))";
    const char* const real = R"("-"? ("0" | [1-9] [0-9]{0,18}) ("." [0-9]{1,20})? ([eE] [+\x2D]? [0-9]{1,2})?)";
    return known->second = rules_.add(kind, {whole_only ? whole : real});
  }
  budget_.blame(shape.number_keyword);
  return known->second = rules_.add(kind, limits.numerals(whole_only, budget_), character_class, "");
}

Rules::Id ValueRules::array(const Shape& shape, const Notation& notation) {
  const std::string close = literal("]");
  Count count = shape.items;
  if (!shape.has_free_items()) count.max = std::min(count.max, static_cast<uint32_t>(shape.prefix_size));
  if (shape.unique.found() && count.max > 1)
    return rules_.add("array", {literal("["), entries(distinct_items(shape, notation), Id::kNone, count,
                                                      notation.item_comma, close)});

  const auto written_out = static_cast<uint32_t>(std::min<size_t>(std::max<size_t>(shape.prefix_size, 1), count.max));
  Id rest = rules_.add("items");
  const Id whole = rules_.add("array", {literal("["), rest});
  for (uint32_t i = 0; i < written_out; ++i) {
    const Id after = rules_.add("items");
    if (i >= count.min) rules_.add_option(rest, {close});
    rules_.add_option(rest, {i == 0 ? "" : notation.item_comma, value(shape.item(i), notation), after});
    rest = after;
  }
  const Id more = rules_.add("item");
  if (written_out < count.max) rules_.add_option(more, {notation.item_comma, value(shape.item(written_out), notation)});
  rules_.add_option(rest, {{more, less(count, written_out)}, close});
  return whole;
}

// Items differ if they come from a list, in its order.
std::vector<ValueRules::Entry> ValueRules::distinct_items(const Shape& shape, const Notation& notation) {
  std::vector<Json> listed;
  std::vector<Entry> items;
  const char* const why = "cannot be enforced, unless the items are of an \"enum\"";
  if (shape.prefix_size != 0) refuse(shape.unique, why);
  budget_.blame(shape.unique);
  for (const Shape& item : shapes_.of(shape.item(0))) {
    if (!item.values) refuse(shape.unique, why);
    for (const Json& each : *item.values) {
      const auto is_it = [&](const Json& other) { return equal_values(each, other, budget_); };
      if (!shapes_.keeps(item, each) || std::ranges::any_of(listed, is_it)) continue;
      listed.push_back(each);
      items.push_back({{constants({each}, notation)}});
    }
  }
  return items;
}

Rules::Id ValueRules::object(const Shape& shape, const Notation& notation) {
  std::vector<Entry> named;
  const Json place = keyword_in(shape, "properties");
  std::vector<Word> keys = shape.keys;
  if (notation.sorted_keys) std::sort(keys.begin(), keys.end());
  for (const Word& name : keys) {
    const Id content =
        shapes_.admits_key(shape, name) ? value(shapes_.property(shape, name), notation) : rules_.add("none");
    named.push_back({{key(name, notation, place), content, notation.after_value}, shape.required.contains(name)});
  }
  const Id other = shape.has_free_keys() ? free_members(shape, notation, named) : Id::kNone;
  if (notation.keys_may_repeat && other != Id::kNone && shape.members.min > shape.required.size() + 1)
    refuse(keyword_in(shape, "minProperties"), "cannot be enforced in a tool call, as a key could come twice");
  return rules_.add("object", {notation.open, entries(named, other, shape.members, notation.comma, notation.close)});
}

// The members whose keys the schema does not name. Where there are only a few such keys, they join the named ones.
Rules::Id ValueRules::free_members(const Shape& shape, const Notation& notation, std::vector<Entry>& named) {
  std::vector<Automaton> regions{free_keys(shape, notation)};  // in each, every key matches the same patterns
  for (const Shape::ObjectPart& part : shape.object_parts) {
    for (const Json member : part.patterns) {
      for (const Automaton& region : std::exchange(regions, {})) {
        regions.push_back(
            region.combined(Operation::kAnd, shapes_.matches(member.key(), member, Reading::kNarrow), budget_));
        regions.push_back(
            region.combined(Operation::kAndNot, shapes_.matches(member.key(), member, Reading::kWide), budget_));
      }
      std::erase_if(regions, [](const Automaton& region) { return region.empty(); });
    }
  }
  Id rule = Id::kNone;
  const Json place = keyword_in(shape, shape.key_schemas.empty() ? "patternProperties" : "propertyNames");
  for (const Automaton& keys : regions) {
    if (keys.empty()) continue;
    const Schemas schemas = shapes_.property(shape, keys.shortest_word());
    if (shapes_.of(schemas).empty()) continue;
    const Id content = value(schemas, notation);
    // A key that repeats another is refused its closing quote, so it must be able to go on.
    if (std::ranges::none_of(keys.states(), [](const Automaton::State& state) { return state.edges.empty(); })) {
      if (rule == Id::kNone) rule = rules_.add("member");
      rules_.add_option(rule, {key(keys, notation), content, notation.after_value});
      if (!notation.keys_may_repeat) rules_.ask_for_distinct_keys();
      continue;
    }
    const std::vector<Word> listed = keys.first_words(kMostListedKeys + 1, budget_);
    if (listed.size() > kMostListedKeys)
      refuse(place, "cannot be enforced for over 256 keys of a bounded length, as one could come twice");
    for (const Word& name : listed) named.push_back({{key(name, notation, place), content, notation.after_value}});
  }
  return rule;
}

// Some of the named entries, in order, then any number of the other kind, and then `close`.
Rules::Id ValueRules::entries(const std::vector<Entry>& named, Id other, Count count, const std::string& comma,
                              const std::string& close) {
  if (other == Id::kNone && count.max >= named.size()) count.max = Count::kUnbounded;
  const uint32_t most_counted = count.max != Count::kUnbounded ? count.max : std::max(count.min, 1U);
  const Id start = rules_.add("entries");
  std::map<uint32_t, Id> level{{0, start}};  // the rule for the rest, by the number written
  for (const Entry& entry : named) {
    std::map<uint32_t, Id> next;
    const auto rest_after = [&](uint32_t written) {
      const auto [known, is_new] = next.try_emplace(std::min(written, most_counted));
      return is_new ? known->second = rules_.add("entries") : known->second;
    };
    for (const auto& [written, rule] : level) {
      if (written < count.max) {
        Terms terms{written == 0 ? "" : comma};
        terms.insert(terms.end(), entry.terms.begin(), entry.terms.end());
        terms.emplace_back(rest_after(written + 1));
        rules_.add_option(rule, std::move(terms));
      }
      if (!entry.required) rules_.add_option(rule, {rest_after(written)});
    }
    level = std::move(next);
  }
  const Id more = other == Id::kNone ? rules_.add("none") : rules_.add("more", {comma, other});
  for (const auto& [written, rule] : level) {
    if (written != 0) rules_.add_option(rule, {{more, less(count, written)}, close});
    if (written == 0 && count.min == 0) rules_.add_option(rule, {close});
    if (written == 0 && count.max != 0 && other != Id::kNone)
      rules_.add_option(rule, {other, {more, less(count, 1)}, close});
  }
  return start;
}

}  // namespace nf::schema
