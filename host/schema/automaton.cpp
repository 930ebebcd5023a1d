// host/schema/automaton.cpp: builds, combines and shrinks automata.
#include "host/schema/automaton.h"

#include <algorithm>
#include <map>
#include <set>

#include "host/text/utf8.h"

namespace nf::schema {
namespace {

using Edge = Automaton::Edge;

constexpr uint32_t kNoState = UINT32_MAX;
constexpr uint64_t kStepsOfState = 40;
constexpr size_t kMostCountingStates = 2000;

void add_edge(std::vector<Edge>& edges, Edge edge) {
  if (!edges.empty() && edges.back().to == edge.to && edges.back().high + 1 == edge.low) {
    edges.back().high = edge.high;
  } else {
    edges.push_back(edge);
  }
}

// Where `code` leads, and the last character that leads to the same place.
Edge edge_at(const std::vector<Edge>& edges, char32_t code) {
  const auto edge = std::partition_point(edges.begin(), edges.end(), [&](Edge each) { return each.high < code; });
  if (edge == edges.end()) return {code, kLastCode, kNoState};
  return edge->low <= code ? *edge : Edge{code, edge->low - 1, kNoState};
}

bool is_surrogate(char32_t code) { return code >= 0xD800 && code < 0xE000; }

}  // namespace

Word word_of(std::string_view utf8) {
  Word word;
  for (; !utf8.empty(); utf8.remove_prefix(valid_character_length(utf8))) word += char32_t{code_point(utf8)};
  return word;
}

Automaton Automaton::explore(const Name& start, const std::function<bool(const Name&, const Link&)>& visit,
                             Budget& budget) {
  std::map<Name, uint32_t> ids{{start, 0}};
  std::vector<const Name*> names{&ids.begin()->first};
  std::vector<Edge> edges;
  auto last = ids.begin();
  const Link link = [&](char32_t low, char32_t high, const Name& to) {
    budget.spend(2 + to.size());
    if (is_surrogate(low)) low = 0xE000;
    if (is_surrogate(high)) high = 0xD7FF;
    if (low > high) return;
    if (last->first != to) last = ids.try_emplace(to, static_cast<uint32_t>(names.size())).first;
    if (last->second == names.size()) names.push_back(&last->first);
    add_edge(edges, {low, high, last->second});
  };
  Automaton result;
  while (result.states_.size() < names.size()) {
    budget.spend(kStepsOfState);
    edges.clear();
    const bool accepts = visit(*names[result.states_.size()], link);
    result.states_.push_back({edges, accepts});
  }
  result.drop_dead_ends();
  if (!result.empty()) result.merge_equal_states();
  return result;
}

// Keeps the states that stand in for themselves, and drops the edges to those that have no stand-in.
void Automaton::keep(const std::vector<uint32_t>& stand_ins) {
  std::vector<uint32_t> ids(states_.size());
  uint32_t count = 0;
  for (uint32_t id = 0; id < ids.size(); ++id) ids[id] = stand_ins[id] == id ? count++ : kNoState;
  std::vector<State> kept(count);
  for (uint32_t id = 0; id < ids.size(); ++id) {
    if (ids[id] == kNoState) continue;
    State& state = kept[ids[id]];
    state.accepts = states_[id].accepts;
    state.edges.reserve(states_[id].edges.size());
    for (const auto& [low, high, to] : states_[id].edges) {
      if (stand_ins[to] != kNoState) add_edge(state.edges, {low, high, ids[stand_ins[to]]});
    }
  }
  states_ = std::move(kept);
}

void Automaton::drop_dead_ends() {
  std::vector<std::vector<uint32_t>> sources(states_.size());
  std::vector<uint32_t> live(states_.size(), kNoState);
  std::vector<uint32_t> pending;
  for (uint32_t id = 0; id < states_.size(); ++id) {
    for (const Edge& edge : states_[id].edges) {
      if (sources[edge.to].empty() || sources[edge.to].back() != id) sources[edge.to].push_back(id);
    }
    if (states_[id].accepts) pending.push_back(live[id] = id);
  }
  for (size_t next = 0; next < pending.size(); ++next) {
    for (const uint32_t source : sources[pending[next]]) {
      if (live[source] == kNoState) pending.push_back(live[source] = source);
    }
  }
  if (pending.size() != states_.size()) keep(live);
}

// One pass, from the ends back to the start. It finds every pair of equal states but for some in longer loops.
void Automaton::merge_equal_states() {
  std::vector<uint32_t> stand_ins(states_.size(), kNoState);
  std::map<Name, uint32_t> known;
  std::vector<std::pair<uint32_t, size_t>> path{{stand_ins[0] = 0, 0}};  // a state, and its next edge
  std::vector<Edge> edges;
  Name signature;
  while (!path.empty()) {
    const uint32_t id = path.back().first;
    const State& state = states_[id];
    if (const size_t next = path.back().second++; next < state.edges.size()) {
      const uint32_t to = state.edges[next].to;
      if (stand_ins[to] == kNoState) path.emplace_back(stand_ins[to] = to, 0);
      continue;
    }
    path.pop_back();
    edges.clear();
    for (const auto& [low, high, to] : state.edges) add_edge(edges, {low, high, to == id ? kNoState : stand_ins[to]});
    signature.assign(1, state.accepts ? 1 : 0);
    for (const auto& [low, high, to] : edges) signature.append({low, high, to});
    if (id != 0) stand_ins[id] = known.try_emplace(signature, id).first->second;
  }
  keep(stand_ins);
}

Automaton Automaton::any_text() {
  Automaton result;
  result.states_.push_back({{{0, kLastCode, 0}}, true});
  return result;
}

// A state is a run of the sorted words, and the length of the start that they share.
Automaton Automaton::of_words(std::vector<Word> words, Budget& budget) {
  std::sort(words.begin(), words.end());
  const auto visit = [&](const Name& name, const Link& link) {
    char32_t next = name[0];
    const char32_t depth = name[2];
    while (next < name[1] && words[next].size() == depth) ++next;
    const bool accepts = next != name[0];
    while (next < name[1]) {
      const char32_t first = next;
      const char32_t code = words[first][depth];
      while (next < name[1] && words[next][depth] == code) ++next;
      link(code, code, {first, next, depth + 1});
    }
    return accepts;
  };
  return explore({0, static_cast<char32_t>(words.size()), 0}, visit, budget);
}

// A state is the longest end of the text that starts `part`.
Automaton Automaton::without(const Word& part, Budget& budget) {
  const std::set<char32_t> codes(part.begin(), part.end());
  const auto visit = [&](const Name& seen, const Link& link) {
    char32_t low = 0;
    for (const char32_t code : codes) {
      if (low < code) link(low, code - 1, {});
      Name longer = seen + code;
      while (!part.starts_with(longer)) longer = longer.substr(1);
      if (longer != part) link(code, code, longer);
      low = code + 1;
    }
    link(low, kLastCode, {});
    return true;
  };
  return explore({}, visit, budget);
}

Automaton Automaton::combined(Operation operation, const Automaton& other, Budget& budget) const {
  const State none;
  const auto visit = [&](const Name& pair, const Link& link) {
    const State& left = pair[0] < states_.size() ? states_[pair[0]] : none;
    const State& right = pair[1] < other.states_.size() ? other.states_[pair[1]] : none;
    for (char32_t low = 0; low <= kLastCode;) {
      const Edge a = edge_at(left.edges, low);
      const Edge b = edge_at(right.edges, low);
      const char32_t high = std::min(a.high, b.high);
      const bool goes_on = operation == Operation::kOr
                               ? a.to != kNoState || b.to != kNoState
                               : a.to != kNoState && (b.to != kNoState || operation != Operation::kAnd);
      if (goes_on) link(low, high, {a.to, b.to});
      low = high + 1;
    }
    if (operation == Operation::kOr) return left.accepts || right.accepts;
    return left.accepts && right.accepts == (operation == Operation::kAnd);
  };
  return explore({0, 0}, visit, budget);
}

Automaton Automaton::with_length(Count length, Budget& budget) const {
  if (empty() || length == Count{}) return *this;
  std::set<uint32_t> level{0};  // the states that `depth` characters reach
  size_t total = 0;
  bool has_word = false;
  for (uint32_t depth = 0; depth < length.max && length.max != Count::kUnbounded; ++depth) {
    std::set<uint32_t> next;
    for (const uint32_t id : level) {
      budget.spend(4 + states_[id].edges.size());
      has_word = has_word || (states_[id].accepts && depth >= length.min);
      for (const Edge& edge : states_[id].edges) next.insert(edge.to);
    }
    total += level.size();
    if (has_word && total > kMostCountingStates) length.max = depth;
    if (next.empty()) length.max = Count::kUnbounded;  // no word is too long
    level = std::move(next);
  }
  const auto visit = [&](const Name& name, const Link& link) {
    const char32_t count = name[1];
    const char32_t next = length.max == Count::kUnbounded && count == length.min ? count : count + 1;
    for (const auto& [low, high, to] : states_[name[0]].edges) {
      if (count < length.max) link(low, high, {to, next});
    }
    return states_[name[0]].accepts && count >= length.min;
  };
  return explore({0, 0}, visit, budget);
}

bool Automaton::accepts(const Word& word) const {
  uint32_t id = empty() ? kNoState : 0;
  for (const char32_t code : word) id = id == kNoState ? id : edge_at(states_[id].edges, code).to;
  return id != kNoState && states_[id].accepts;
}

std::vector<Word> Automaton::first_words(size_t most, Budget& budget) const {
  std::vector<Word> words;
  std::vector<std::pair<Word, uint32_t>> level(empty() ? 0 : 1);
  while (!level.empty() && words.size() < most) {
    std::vector<std::pair<Word, uint32_t>> next;  // each leads to a word, so `most` are enough
    for (const auto& [word, id] : level) {
      if (states_[id].accepts && words.size() < most) words.push_back(word);
      for (const auto& [low, high, to] : states_[id].edges) {
        for (char32_t code = low; code <= high && next.size() < most; ++code) {
          budget.spend(4 + word.size() / 8);
          if (!is_surrogate(code)) next.emplace_back(word + code, to);
        }
      }
    }
    level = std::move(next);
  }
  return words;
}

Word Automaton::shortest_word() const {
  std::vector<std::pair<uint32_t, char32_t>> ways(states_.size(), {kNoState, 0});  // from which state, and by what
  std::vector<uint32_t> queue{0};
  size_t next = 0;
  for (; !states_[queue[next]].accepts; ++next) {
    for (const Edge& edge : states_[queue[next]].edges) {
      if (edge.to == 0 || ways[edge.to].first != kNoState) continue;
      ways[edge.to] = {queue[next], edge.low};
      queue.push_back(edge.to);
    }
  }
  Word word;
  for (uint32_t id = queue[next]; id != 0; id = ways[id].first) word += ways[id].second;
  std::reverse(word.begin(), word.end());
  return word;
}

}  // namespace nf::schema
