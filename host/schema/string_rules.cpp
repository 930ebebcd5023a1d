// host/schema/string_rules.cpp: strings and keys.
#include <algorithm>

#include "host/schema/value_rules.h"

namespace nf::schema {
namespace {

constexpr uint32_t kFewestRepeats = 100;  // below this, a format's characters are counted instead

// The fewest or the most characters of a match, if each * and + repeats at most so often.
uint64_t match_length(const Regex& regex, bool longest, uint32_t most_repeats) {
  if (regex.kind == Regex::Kind::kCharacter) return 1;
  uint64_t length = 0;
  for (const Regex& part : regex.parts) {
    const uint64_t own = match_length(part, longest, most_repeats);
    const bool is_first = &part == regex.parts.data();
    length = regex.kind != Regex::Kind::kEither || is_first ? length + own
             : longest                                      ? std::max(length, own)
                                                            : std::min(length, own);
  }
  if (regex.kind != Regex::Kind::kRepeat) return length;
  const uint32_t repeats = !longest                                 ? regex.repeats.min
                           : regex.repeats.max == Count::kUnbounded ? most_repeats
                                                                    : regex.repeats.max;
  return std::min<uint64_t>(length, Count::kUnbounded) * repeats;
}

Characters all_but(Word codes) {
  std::sort(codes.begin(), codes.end());
  Characters characters;
  char32_t next = 0;
  for (const char32_t code : codes) {
    if (next < code) characters.emplace_back(next, code - 1);
    next = code + 1;
  }
  characters.emplace_back(next, kLastCode);
  return characters;
}

}  // namespace

Rules::Id ValueRules::string(const Shape& shape, const Quotes& quotes) {
  std::string description = std::to_string(shape.length.min).append(" ").append(std::to_string(shape.length.max));
  for (const auto* keywords : {&shape.patterns, &shape.formats}) {
    description += ';';
    for (const Json& keyword : *keywords)
      description.append(std::to_string(keyword.string().size())).append(":").append(keyword.string());
  }
  budget_.spend(description.size());
  const auto [known, is_new] = shared_.try_emplace({&quotes, description}, Id::kNone);
  Id& rule = known->second;
  if (!is_new) return rule;
  if (shape.patterns.empty() && shape.formats.size() == 1) rule = format(shape, quotes);
  if (rule != Id::kNone) return rule;
  if (shape.patterns.empty() && shape.formats.empty() && (quotes.stop.empty() || shape.length != Count{})) {
    // Counting is free only for one rule. So text with no escapes goes without the first character of its stop.
    const auto [character, is_first] = shared_.try_emplace({&quotes, "character"});
    if (is_first)
      character->second =
          rules_.add("character",
                     {quotes.stop.empty() ? quotes.any_character() : quotes.spell(all_but(quotes.stop.substr(0, 1)))});
    return rule = rules_.add("string", {quotes.open, {character->second, shape.length}, quotes.close});
  }
  Automaton texts = shapes_.strings(shape, Reading::kNarrow);
  if (!quotes.stop.empty())
    texts = texts.combined(Automaton::Operation::kAnd, Automaton::without(quotes.stop, budget_), budget_);
  return rule = quoted(texts.with_length(shape.length, budget_), quotes);
}

Rules::Id ValueRules::quoted(const Automaton& texts, const Quotes& quotes) {
  const auto spell = [&](const Characters& characters) { return quotes.spell(characters); };
  return rules_.add("string", {quotes.open, rules_.add("text", texts, spell, quotes.close)});
}

// A format's own expression is far smaller than its automaton. It serves if the lengths leave it room.
Rules::Id ValueRules::format(const Shape& shape, const Quotes& quotes) {
  const StringFormat format = string_format(shape.formats[0]);
  budget_.spend(2000);
  uint32_t repeats = format.most_repeats;
  if (shape.length.max != Count::kUnbounded) {
    const uint32_t fewest = std::min(repeats, kFewestRepeats);
    repeats = std::min(repeats, std::max(shape.length.max, fewest));
    for (; match_length(format.regex, true, repeats) > shape.length.max; repeats -= repeats / 8 + 1) {
      if (repeats - (repeats / 8 + 1) < fewest) return Id::kNone;
    }
  }
  if (match_length(format.regex, false, 0) < shape.length.min) return Id::kNone;
  return rules_.add("string", {quotes.open, counted(format.regex, repeats), quotes.close});
}

Rules::Term ValueRules::counted(const Regex& regex, uint32_t most_repeats) {
  if (regex.kind == Regex::Kind::kCharacter) return character_class(regex.narrow);
  if (regex.kind == Regex::Kind::kBegin || regex.kind == Regex::Kind::kEnd) return "";
  Terms terms;
  for (const Regex& part : regex.parts) terms.push_back(counted(part, most_repeats));
  if (regex.kind == Regex::Kind::kEither) {
    const Id rule = rules_.add("part");
    for (Rules::Term& term : terms) rules_.add_option(rule, {std::move(term)});
    return rule;
  }
  if (regex.kind == Regex::Kind::kSequence) return terms.size() == 1 ? terms[0] : rules_.add("part", std::move(terms));
  return {rules_.add("part", std::move(terms)),
          {regex.repeats.min, regex.repeats.max == Count::kUnbounded ? most_repeats : regex.repeats.max}};
}

// The keys that `propertyNames` allows, less those that the schema names.
Automaton ValueRules::free_keys(const Shape& shape, const Notation& notation) {
  Automaton keys;
  for (const Shape& each : shapes_.of(shape.key_schemas)) {
    std::vector<Word> listed;
    for (const Json& name : each.values.value_or(std::vector<Json>{})) {
      if (name.is_string() && shapes_.keeps(each, name)) listed.push_back(word_of(name.string()));
    }
    const bool is_listed = each.values || (shapes_.types_after_exclusions(each) & kStrings) == 0;
    const Automaton own = is_listed ? Automaton::of_words(listed, budget_)
                                    : shapes_.strings(each, Reading::kNarrow).with_length(each.length, budget_);
    keys = keys.combined(Automaton::Operation::kOr, own, budget_);
  }
  if (!notation.key_stops.empty()) {
    const Characters allowed = all_but(notation.key_stops);
    const auto visit = [&](const Automaton::Name& begun, const Automaton::Link& link) {
      for (const auto& [low, high] : allowed) link(std::max<char32_t>(low, '!'), high, U"1");
      return !begun.empty();
    };
    keys = keys.combined(Automaton::Operation::kAnd, Automaton::explore({}, visit, budget_), budget_);
  }
  return keys.combined(Automaton::Operation::kAndNot, Automaton::of_words(shape.keys, budget_), budget_);
}

Rules::Id ValueRules::key(const Automaton& keys, const Notation& notation) {
  const Id rule = rules_.add("key");
  if (!notation.key_stops.empty()) {
    rules_.add_option(rule, {notation.before_key, rules_.add("text", keys, character_class, notation.after_key)});
    return rule;
  }
  for (const Quotes& quotes : notation.strings)
    rules_.add_option(rule, {notation.before_key, quoted(keys, quotes), notation.after_key});
  return rule;
}

std::string ValueRules::key(const Word& name, const Notation& notation, const Json& place) {
  std::string text = notation.before_key;
  if (!notation.key_stops.empty()) {
    if (name.empty() || name.find_first_of(notation.key_stops) != Word::npos)
      refuse(place, "has a key that this model's tool calls cannot spell");
    append_gbnf(literal(name), text);
  } else if (notation.strings.size() == 1) {
    append_gbnf(spelled(name, notation.strings[0], place), text);
  } else {
    std::string options;
    for (const Quotes& quotes : notation.strings)
      options.append(options.empty() ? "(" : " | ").append(spelled(name, quotes, place));
    append_gbnf(options += ')', text);
  }
  append_gbnf(notation.after_key, text);
  return text;
}

std::string ValueRules::spelled(const Word& text, const Quotes& quotes, const Json& place) {
  if (!quotes.stop.empty() && text.find(quotes.stop) != Word::npos)
    refuse(place, "has a text that this model's tool calls cannot spell");
  budget_.spend(text.size());
  std::string gbnf = quotes.open;
  size_t plain = 0;
  for (size_t at = 0; at < text.size(); ++at) {
    if (text[at] >= ' ' && text[at] != '\\' && text[at] != quotes.escaped) continue;
    append_gbnf(literal(text.substr(plain, at - plain)), gbnf);
    append_gbnf(quotes.spell({{text[at], text[at]}}), gbnf);
    plain = at + 1;
  }
  append_gbnf(literal(text.substr(plain)), gbnf);
  append_gbnf(quotes.close, gbnf);
  return gbnf;
}

}  // namespace nf::schema
