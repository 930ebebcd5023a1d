// runtime/grammar/rules.cpp: builds a grammar's rules.
#include "runtime/grammar/rules.h"

#include "runtime/grammar/heap.h"

namespace nf::grammar {

void Rules::plan(Arena& arena) {
  const Rules counted = *this;
  *this = {};
  rules_ = arena.take<Rule>(counted.rule_count_);
  alternatives_ = arena.take<Alternative>(counted.alternative_count_);
  ranges_ = arena.take<Range>(counted.range_count_);
  nodes_ = arena.take<Node>(counted.node_count_);  // last, so that it is empty unless all of them fit
  if (!counting()) nodes_[kAcceptNode] = {Node::kAccept, kEnd, 0, 0, 0};
}

uint32_t Rules::add_rule(uint32_t name) {
  if (!counting()) rules_[rule_count_] = {kEnd, name, 0, kEnd, kEnd, false, false};
  return rule_count_++;
}

Rules::Link Rules::add_alternative(uint32_t rule) {
  const uint32_t index = alternative_count_++;
  if (counting()) return &unused_link_;
  alternatives_[index] = {kEnd, rules_[rule].alternatives, rule, kEnd, kEnd};
  rules_[rule].alternatives = index;
  return &alternatives_[index].first;
}

void Rules::add_node(Link& link, Node node) {
  const uint32_t index = node_count_++;
  open_ranges_ = range_count_;
  if (counting()) return;
  nodes_[index] = node;
  *link = index;
  link = &nodes_[index].next;
}

void Rules::add_call(Link& link, uint32_t rule, uint32_t low, uint32_t high, Node::Kind kind) {
  add_node(link, {kind, kEnd, rule, low, high});
}

void Rules::repeat(Link start, Link& link, uint32_t low, uint32_t high) {
  const uint32_t body = add_rule();
  *add_alternative(body) = *start;
  link = start;
  add_call(link, body, low, high);
}

void Rules::add_range(Range range) {
  if (range.empty()) return;
  if (!counting()) ranges_[range_count_] = range;
  ++range_count_;
}

void Rules::merge_ranges() {
  const Span<Range> given = ranges_.slice(open_ranges_, range_count_ - open_ranges_);
  heap_sort(given);
  range_count_ = open_ranges_;
  for (const Range range : given) {
    if (range_count_ != open_ranges_ && range.first <= uint64_t{ranges_[range_count_ - 1].last} + 1) {
      ranges_[range_count_ - 1].last = max(ranges_[range_count_ - 1].last, range.last);
    } else {
      add_range(range);
    }
  }
}

void Rules::add_characters(Link& link, bool negated) {
  if (counting()) {
    range_count_ += negated ? 1 : 0;
    return add_node(link, {});
  }
  merge_ranges();
  // No range starts or ends at a surrogate, so each holds a character that can be written.
  const auto keep = [this](uint32_t first, uint32_t last) {
    const auto is_surrogate = [](uint32_t code) { return code >= kFirstSurrogate && code <= kLastSurrogate; };
    add_range({is_surrogate(first) ? kLastSurrogate + 1 : first,
               is_surrogate(last) ? kFirstSurrogate - 1 : min(last, kLastCode)});
  };
  const Span<Range> merged = ranges_.slice(open_ranges_, range_count_ - open_ranges_);
  range_count_ = open_ranges_;
  uint32_t gap = 0;
  for (const Range range : merged) {
    if (!negated) keep(range.first, range.last);
    if (negated && range.first != 0) keep(gap, range.first - 1);
    gap = min(range.last, kLastCode) + 1;
  }
  if (negated) keep(gap, kLastCode);
  add_node(link, {Node::kCharacters, kEnd, 0, open_ranges_, range_count_});
}

void Rules::add_tokens(Link& link, bool negated) {
  has_tokens_ = true;
  if (!counting()) merge_ranges();
  add_node(link, {negated ? Node::kOtherTokens : Node::kTokens, kEnd, 0, open_ranges_, range_count_});
}

void Rules::add_text(Link& link, Text utf8) {
  while (!utf8.empty()) {
    const unicode::Character character = unicode::first_character(utf8);
    add_range({character.code, character.code});
    add_characters(link);
    utf8 = utf8.from(character.size);
  }
}

}  // namespace nf::grammar
