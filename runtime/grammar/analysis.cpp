// runtime/grammar/analysis.cpp: finds the rules that match the empty text, that match nothing, or that recurse
// leftward.
#include "runtime/grammar/rules.h"

namespace nf::grammar {

// Marks each rule that matches the empty text or, `through_terminals`, any text. An alternative runs until it calls a
// rule that is not yet marked, and then waits in that rule's list.
void Rules::mark_rules(bool through_terminals) {
  for (Rule& rule : rules()) rule.marked = false, rule.link = kEnd;
  uint32_t ready = kEnd;
  const auto move_to = [this](uint32_t& list, uint32_t index) {
    alternatives_[index].waiting = list;
    list = index;
  };
  for (uint32_t index = 0; index < alternative_count_; ++index) {
    alternatives_[index].cursor = alternatives_[index].first;
    move_to(ready, index);
  }
  while (ready != kEnd) {
    const uint32_t index = ready;
    Alternative& running = alternatives_[index];
    ready = running.waiting;
    for (; running.cursor != kEnd; running.cursor = nodes_[running.cursor].next) {
      const Node& node = nodes_[running.cursor];
      if (node.kind != Node::kCall) {
        if (!through_terminals || (node.kind == Node::kCharacters && node.low == node.high)) break;
      } else if (node.low != 0 && !rules_[node.rule].marked) {
        move_to(rules_[node.rule].link, index);
        break;
      }
    }
    if (running.cursor != kEnd) continue;
    Rule& rule = rules_[running.rule];
    rule.marked = true;
    while (rule.link != kEnd) {
      const uint32_t woken = rule.link;
      rule.link = alternatives_[woken].waiting;
      move_to(ready, woken);
    }
  }
}

void Rules::find_nullable() {
  mark_rules(false);
  for (Rule& rule : rules()) rule.nullable = rule.marked;
  // Empty runs can make up any count, so the matcher need not count them.
  for (Node& node : nodes()) {
    if (node.kind == Node::kCall && rules_[node.rule].nullable) node.low = 0;
  }
}

// The next rule with no rank that this one can call before it has read anything, or kEnd.
uint32_t Rules::next_unranked_call(Rule& rule) {
  for (; rule.cursor != kEnd; rule.cursor = alternatives_[rule.cursor].sibling) {
    for (uint32_t& at = alternatives_[rule.cursor].cursor; at != kEnd && nodes_[at].kind == Node::kCall;) {
      const Node& call = nodes_[at];
      if (call.high != 0 && rules_[call.rule].rank == 0) return call.rule;
      at = call.low == 0 ? call.next : kEnd;
    }
  }
  return kEnd;
}

// A depth-first search, in which `link` leads back to the caller. A group has one caller and a later index than its
// named rule, so the search enters any cycle at a named rule.
uint32_t Rules::rank_rules() {
  for (Rule& rule : rules()) rule.marked = false, rule.link = kEnd, rule.cursor = rule.alternatives;
  for (Alternative& each : alternatives_.first(alternative_count_)) each.cursor = each.first;
  uint32_t ranked = 0;
  for (uint32_t first = 0; first < rule_count_; ++first) {
    for (uint32_t at = first; at != kEnd && rules_[at].rank == 0;) {
      rules_[at].marked = true;
      const uint32_t callee = next_unranked_call(rules_[at]);
      if (callee == kEnd) {
        rules_[at].rank = ++ranked;
        at = rules_[at].link;
        continue;
      }
      if (rules_[callee].marked) return callee;
      rules_[callee].link = at;
      at = callee;
    }
  }
  return kEnd;
}

void Rules::prune() {
  mark_rules(true);
  for (Rule& rule : rules()) {
    for (Link link = &rule.alternatives; *link != kEnd;) {
      Alternative& each = alternatives_[*link];
      if (each.cursor == kEnd) {
        link = &each.sibling;
      } else {
        *link = each.sibling;
      }
    }
  }
}

}  // namespace nf::grammar
