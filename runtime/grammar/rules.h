// runtime/grammar/rules.h: a grammar as rules, alternatives and chains of nodes, and the means to build one.
#pragma once

#include "fixedpoint/arena.h"
#include "runtime/grammar/characters.h"

namespace nf::grammar {

inline constexpr uint32_t kEnd = UINT32_MAX;  // of any chain of indexes
inline constexpr uint32_t kUnbounded = UINT32_MAX;

// One step of an alternative. A repeat is a call with bounds, so its size does not depend on them.
struct Node {
  enum Kind : uint8_t { kAccept, kCharacters, kTokens, kOtherTokens, kCall, kCallByName };

  Kind kind;
  uint32_t next;  // always a larger index, or kEnd
  uint32_t rule;  // of a call; for kCallByName, where the name starts in the text
  // A call runs from `low` to `high` times. A terminal has the ranges from `low` up to `high`, sorted and disjoint.
  // Those of kOtherTokens are the ones that it does not match.
  uint32_t low;
  uint32_t high;
};

struct Alternative {
  uint32_t first;    // node, or kEnd for the empty text
  uint32_t sibling;  // the rule's next alternative
  uint32_t rule;
  uint32_t cursor;   // scratch of the analysis: the node that it has reached,
  uint32_t waiting;  // and the next alternative in the same list
};

struct Rule {
  uint32_t alternatives;  // the first
  uint32_t name;          // where its definition starts in the text, or kEnd for a group or a repeat
  uint32_t rank;          // above that of each rule that it can call before it has read anything
  uint32_t link;          // scratch of the analysis,
  uint32_t cursor;        // as are these two
  bool marked;
  bool nullable;  // it matches the empty text
};

// A grammar is built twice: with no memory, which only counts, and again after `plan`.
class Rules {
 public:
  using Link = uint32_t*;  // where the index of an alternative's next node goes
  static constexpr uint32_t kAcceptNode = 0;

  // Takes room for what has been counted, and starts again.
  void plan(Arena& arena);
  bool counting() const { return nodes_.empty(); }

  uint32_t add_rule(uint32_t name = kEnd);
  Link add_alternative(uint32_t rule);
  void add_call(Link& link, uint32_t rule, uint32_t low = 1, uint32_t high = 1, Node::Kind kind = Node::kCall);
  // Repeats the nodes that were added since the link was `start`.
  void repeat(Link start, Link& link, uint32_t low, uint32_t high);
  // A terminal is its ranges, in any order, and then one of the two calls below.
  void add_range(Range range);
  void add_characters(Link& link, bool negated = false);
  void add_tokens(Link& link, bool negated = false);
  void add_text(Link& link, Text utf8);

  // The analysis, in this order. It takes linear time, and no stack.
  void find_nullable();
  // Returns a named rule that can call itself before it has read anything, or kEnd.
  uint32_t rank_rules();
  // Drops each alternative that matches no text, so that whatever is begun can be finished.
  void prune();

  Span<Node> nodes() const { return nodes_.first(node_count_); }
  Span<Rule> rules() const { return rules_.first(rule_count_); }
  const Node& node(uint32_t index) const { return nodes_[index]; }
  const Rule& rule(uint32_t index) const { return rules_[index]; }
  const Alternative& alternative(uint32_t index) const { return alternatives_[index]; }
  Span<const Range> ranges(const Node& terminal) const {
    return ranges_.slice(terminal.low, terminal.high - terminal.low);
  }

  uint32_t node_count() const { return node_count_; }
  uint32_t rule_count() const { return rule_count_; }
  uint32_t alternative_count() const { return alternative_count_; }
  uint32_t range_count() const { return range_count_; }
  bool has_tokens() const { return has_tokens_; }

 private:
  void add_node(Link& link, Node node);
  void merge_ranges();
  void mark_rules(bool through_terminals);
  uint32_t next_unranked_call(Rule& rule);

  Span<Node> nodes_;
  Span<Rule> rules_;
  Span<Alternative> alternatives_;
  Span<Range> ranges_;
  uint32_t node_count_ = 1;
  uint32_t rule_count_ = 0;
  uint32_t alternative_count_ = 0;
  uint32_t range_count_ = 0;
  uint32_t open_ranges_ = 0;  // the first of the terminal that is being built
  uint32_t unused_link_ = kEnd;
  bool has_tokens_ = false;
};

}  // namespace nf::grammar
