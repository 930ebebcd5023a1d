// host/schema/regex_search.cpp: a regular expression's automaton, by the subset construction.
#include <algorithm>

#include "host/schema/regex.h"

namespace nf::schema {
namespace {

// A nondeterministic automaton, built from the end of the expression to its start.
class Network {
 public:
  Network(const Json& keyword, Budget& budget) : keyword_(keyword), budget_(budget) {
    add({Step::kCharacter, {kMatched}, {{0, kLastCode}}});
  }

  Automaton search(const Regex& regex, Reading reading) {
    const uint32_t start = add({Step::kFork, {build(regex, kMatched, reading)}});
    const uint32_t skip = add({Step::kCharacter, {start}, {{0, kLastCode}}});
    nodes_[start].next.push_back(skip);
    return determinize(start, true);
  }

 private:
  enum class Step : uint8_t { kFork, kCharacter, kAtBegin, kPastBegin, kAtEnd };
  struct Node {
    Step step;
    std::vector<uint32_t> next{};
    Characters characters{};
    uint32_t seen[2] = {};  // the last closure to pass here, before and after an end anchor
  };
  static constexpr uint32_t kMatched = 0;  // any text may follow

  uint32_t add(Node node) {
    budget_.spend(20 + node.characters.size());
    nodes_.push_back(std::move(node));
    return static_cast<uint32_t>(nodes_.size() - 1);
  }

  // The node that matches `regex`, and then goes on to `next`.
  uint32_t build(const Regex& regex, uint32_t next, Reading reading) {
    budget_.spend(1);
    switch (regex.kind) {
      case Regex::Kind::kCharacter:
        return add({Step::kCharacter, {next}, reading == Reading::kNarrow ? regex.narrow : regex.wide});
      case Regex::Kind::kSequence:
        for (size_t i = regex.parts.size(); i-- != 0;) next = build(regex.parts[i], next, reading);
        return next;
      case Regex::Kind::kEither: {
        Node fork{Step::kFork};
        for (const Regex& part : regex.parts) fork.next.push_back(build(part, next, reading));
        return add(std::move(fork));
      }
      case Regex::Kind::kRepeat:
        return repeat(regex.parts[0], regex.repeats, next, reading);
      case Regex::Kind::kBegin:
        return add({Step::kAtBegin, {next}});
      case Regex::Kind::kEnd: {
        const uint32_t end = add({Step::kAtEnd, {next}});
        if (reading == Reading::kNarrow) return end;
        return add({Step::kFork, {end, add({Step::kCharacter, {end}, {{'\n', '\n'}}})}});
      }
      default:
        return look_ahead(regex, next, reading);
    }
  }

  uint32_t repeat(const Regex& part, Count count, uint32_t next, Reading reading) {
    uint32_t start = next;
    if (count.max == Count::kUnbounded) {
      start = add({Step::kFork, {next}});
      ++open_loops_;
      const uint32_t body = build(part, start, reading);
      --open_loops_;
      nodes_[start].next.push_back(body);
    } else {
      for (uint32_t i = count.min; i < count.max; ++i) start = add({Step::kFork, {next, build(part, start, reading)}});
    }
    for (uint32_t i = 0; i < count.min; ++i) start = build(part, start, reading);
    return start;
  }

  // The rest of the text must pass both `next` and the assertion, so their automata are combined.
  uint32_t look_ahead(const Regex& regex, uint32_t next, Reading reading) {
    if (open_loops_ != 0) refuse(keyword_, "cannot be enforced with a lookahead inside a repeat");
    const bool is_negative = regex.kind == Regex::Kind::kNotAhead;
    const uint32_t assertion = build(regex.parts[0], kMatched, is_negative ? opposite(reading) : reading);
    const auto operation = is_negative ? Automaton::Operation::kAndNot : Automaton::Operation::kAnd;
    Node fork{Step::kFork};
    for (const bool at_begin : {true, false}) {
      const Automaton rest = determinize(next, at_begin);
      const uint32_t both = embed(rest.combined(operation, determinize(assertion, at_begin), budget_));
      fork.next.push_back(add({at_begin ? Step::kAtBegin : Step::kPastBegin, {both}}));
    }
    return add(std::move(fork));
  }

  uint32_t embed(const Automaton& automaton) {
    const uint32_t end = add({Step::kAtEnd, {kMatched}});
    const uint32_t first = add({Step::kFork});
    for (size_t i = 1; i < automaton.states().size(); ++i) add({Step::kFork});
    uint32_t id = first;
    for (const Automaton::State& state : automaton.states()) {
      std::vector<uint32_t> next(state.accepts ? 1 : 0, end);
      for (const auto& [low, high, to] : state.edges)
        next.push_back(add({Step::kCharacter, {first + to}, {{low, high}}}));
      nodes_[id++].next = std::move(next);
    }
    return first;
  }

  // Whether the text may end here, and then each node that takes a character. It uses `pending_` up.
  Automaton::Name closure(bool at_begin) {
    ++closures_;
    Automaton::Name name(1, 0);
    while (!pending_.empty()) {
      const auto [id, ended] = pending_.back();
      pending_.pop_back();
      budget_.spend(1);
      Node& node = nodes_[id];
      if (std::exchange(node.seen[ended ? 1 : 0], closures_) == closures_) continue;
      if (id == kMatched) name[0] = 1;
      if (node.step == Step::kCharacter) {
        if (!ended) name += char32_t{id};
      } else if (node.step != (at_begin ? Step::kPastBegin : Step::kAtBegin)) {
        for (const uint32_t next : node.next) pending_.emplace_back(next, ended || node.step == Step::kAtEnd);
      }
    }
    std::sort(name.begin() + 1, name.end());
    if (name.size() > 1 && name[1] == kMatched) name.resize(2);
    return name;
  }

  bool visit(const Automaton::Name& name, const Automaton::Link& link) {
    for (char32_t low = 0; low <= kLastCode;) {
      char32_t high = kLastCode;
      budget_.spend(name.size());
      for (size_t i = 1; i < name.size(); ++i) {
        const Node& node = nodes_[name[i]];
        const auto range = std::partition_point(node.characters.begin(), node.characters.end(),
                                                [&](const auto& each) { return each.second < low; });
        if (range == node.characters.end()) continue;
        high = std::min<char32_t>(high, range->first <= low ? range->second : range->first - 1);
        if (range->first <= low) pending_.emplace_back(node.next[0], false);
      }
      if (!pending_.empty()) link(low, high, closure(false));
      low = high + 1;
    }
    return name[0] != 0;
  }

  Automaton determinize(uint32_t start, bool at_begin) {
    pending_.emplace_back(start, false);
    return Automaton::explore(
        closure(at_begin),
        [this](const Automaton::Name& name, const Automaton::Link& link) { return visit(name, link); }, budget_);
  }

  const Json& keyword_;
  Budget& budget_;
  std::vector<Node> nodes_;
  std::vector<std::pair<uint32_t, bool>> pending_;  // a node, and whether the text must end there
  uint32_t closures_ = 0;
  int open_loops_ = 0;
};

}  // namespace

Automaton Regex::search(Reading reading, const Json& keyword, Budget& budget) const {
  budget.blame(keyword);
  return Network(keyword, budget).search(*this, reading);
}

}  // namespace nf::schema
