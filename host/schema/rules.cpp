// host/schema/rules.cpp: prunes rules, and writes them.
#include "host/schema/rules.h"

#include <algorithm>

#include "runtime/grammar/repeated_keys.h"

namespace nf::schema {
namespace {

size_t index_of(Rules::Id id) { return static_cast<size_t>(id); }

// Whether the option matches nothing unless the term's rule does.
bool is_needed(const Rules::Term& term) { return term.rule != Rules::Id::kNone && term.repeats.min != 0; }

void append_code(char32_t code, bool in_class, std::string& out) {
  if (code == '"' || code == '\\') {
    out += {'\\', static_cast<char>(code)};
  } else if (code >= ' ' && code < 0x7F && !(in_class && std::u32string_view(U"[]^-").find(code) != Word::npos)) {
    out += static_cast<char>(code);
  } else {
    const int digits = code < 0x100 ? 2 : code < 0x10000 ? 4 : 8;
    out += {'\\', digits == 2 ? 'x' : digits == 4 ? 'u' : 'U'};
    for (int i = digits - 1; i >= 0; --i) out += "0123456789ABCDEF"[code >> 4 * i & 15];
  }
}

std::string repeat_suffix(Count count) {
  const bool is_open = count.max == Count::kUnbounded;
  if (count == Count{1, 1}) return "";
  if (count == Count{0, 1}) return "?";
  if (is_open && count.min < 2) return count.min == 0 ? "*" : "+";
  std::string text = "{";
  return text.append(std::to_string(count.min))
      .append(",")
      .append(is_open ? "" : std::to_string(count.max))
      .append("}");
}

// The characters that lead from a state to each other.
std::vector<std::pair<uint32_t, Characters>> moves_of(const Automaton::State& state) {
  std::vector<Automaton::Edge> edges = state.edges;
  std::ranges::sort(edges, [](const auto& a, const auto& b) { return a.to != b.to ? a.to < b.to : a.low < b.low; });
  std::vector<std::pair<uint32_t, Characters>> moves;
  for (const auto& [low, high, to] : edges) {
    if (moves.empty() || moves.back().first != to) moves.emplace_back(to, Characters{});
    moves.back().second.emplace_back(low, high);
  }
  return moves;
}

}  // namespace

void append_gbnf(std::string_view gbnf, std::string& out) {
  if (gbnf.empty()) return;
  if (gbnf[0] == '"' && out.ends_with('"')) {
    out.pop_back();
    gbnf.remove_prefix(1);
  } else if (!out.empty()) {
    out += ' ';
  }
  out += gbnf;
}

std::string literal(std::u32string_view text) {
  if (text.empty()) return "";
  std::string out = "\"";
  for (const char32_t code : text) append_code(code, false, out);
  return out += '"';
}

std::string character_class(const Characters& characters) {
  if (characters.size() == 1 && characters[0].first == characters[0].second) return literal({&characters[0].first, 1});
  std::string out = "[";
  for (const auto& [low, high] : characters) {
    append_code(low, true, out);
    if (high != low) append_code(high, true, out += '-');
  }
  return out += ']';
}

Rules::Id Rules::add(const char* kind) {
  budget_.spend(10);
  rules_.push_back({kind});
  return static_cast<Id>(rules_.size() - 1);
}

Rules::Id Rules::add(const char* kind, Terms only_option) {
  const Id id = add(kind);
  add_option(id, std::move(only_option));
  return id;
}

void Rules::add_option(Id rule, Terms terms) {
  for (const Term& term : terms) {
    budget_.spend(4 + term.text.size());
    if (term.repeats.min > term.repeats.max) return;
  }
  rules_[index_of(rule)].options.push_back(std::move(terms));
}

// A state with one way in and one way on needs no rule of its own.
Rules::Id Rules::add(const char* kind, const Automaton& automaton, const Spelling& spell, const std::string& end) {
  const std::vector<Automaton::State>& states = automaton.states();
  std::vector<std::vector<std::pair<uint32_t, Characters>>> moves;
  std::vector<uint32_t> ways_in(states.size());
  for (const Automaton::State& state : states) {
    for (const auto& move : moves.emplace_back(moves_of(state))) ++ways_in[move.first];
  }
  std::vector<Id> ids{add(kind)};
  for (size_t i = 1; i < states.size(); ++i) {
    const bool is_link = moves[i].empty() || (ways_in[i] == 1 && moves[i].size() == 1 && !states[i].accepts);
    ids.push_back(is_link ? Id::kNone : add(kind));
  }
  for (size_t i = 0; i < states.size(); ++i) {
    if (ids[i] == Id::kNone) continue;
    if (states[i].accepts) add_option(ids[i], {end});
    for (const auto& [first, characters] : moves[i]) {
      std::string text = spell(characters);
      uint32_t to = first;
      for (; ids[to] == Id::kNone && !moves[to].empty(); to = moves[to][0].first)
        append_gbnf(spell(moves[to][0].second), text);
      add_option(ids[i], {std::move(text), ids[to] == Id::kNone ? Term(end) : Term(ids[to])});
    }
  }
  return ids[0];
}

std::vector<bool> Rules::find_productive() const {
  std::vector<std::pair<size_t, size_t>> options;  // its rule, and how many that it needs are not yet productive
  std::vector<std::vector<size_t>> needed_by(rules_.size());
  std::vector<size_t> ready;
  for (size_t rule = 0; rule < rules_.size(); ++rule) {
    for (const Terms& terms : rules_[rule].options) {
      size_t needs = 0;
      for (const Term& term : terms) {
        if (!is_needed(term)) continue;
        needed_by[index_of(term.rule)].push_back(options.size());
        ++needs;
      }
      options.emplace_back(rule, needs);
      if (needs == 0) ready.push_back(rule);
    }
  }
  std::vector<bool> productive(rules_.size());
  for (size_t next = 0; next < ready.size(); ++next) {
    if (productive[ready[next]]) continue;
    productive[ready[next]] = true;
    for (const size_t option : needed_by[ready[next]]) {
      if (--options[option].second == 0) ready.push_back(options[option].first);
    }
  }
  return productive;
}

std::string Rules::text(Id root) const {
  const std::vector<bool> productive = find_productive();
  if (!productive[index_of(root)]) return "";
  std::vector<std::string> names(rules_.size());
  std::vector<size_t> order{index_of(root)};
  names[index_of(root)] = "root";
  const auto name_of = [&](size_t rule) {
    if (names[rule].empty()) {
      names[rule].append(rules_[rule].kind).append("-").append(std::to_string(order.size()));
      order.push_back(rule);
    }
    return names[rule];
  };
  const auto is_barren = [&](const Term& term) { return term.rule != Id::kNone && !productive[index_of(term.rule)]; };
  std::string out(distinct_keys_ ? kDistinctKeysLine : "");
  for (size_t next = 0; next < order.size(); ++next) {
    out += names[order[next]];
    const char* separator = " ::= ";
    for (const Terms& terms : rules_[order[next]].options) {
      if (std::ranges::any_of(terms, [&](const Term& term) { return is_needed(term) && is_barren(term); })) continue;
      std::string option;
      for (const Term& term : terms) {
        if (is_barren(term) || term.repeats.max == 0) continue;
        append_gbnf(term.rule == Id::kNone ? term.text : name_of(index_of(term.rule)) + repeat_suffix(term.repeats),
                    option);
      }
      out.append(std::exchange(separator, " | ")).append(option.empty() ? "\"\"" : option);
    }
    out += '\n';
  }
  return out;
}

}  // namespace nf::schema
