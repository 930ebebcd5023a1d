// runtime/grammar/compile.cpp: joins a grammar or a list of choices with the free text that may come before it.
#include "runtime/grammar/compile.h"

#include "runtime/grammar/choices.h"
#include "runtime/grammar/gbnf.h"

namespace nf::grammar {
namespace {

Text or_empty(const char* terminated) { return terminated != nullptr ? Text(terminated) : Text(); }

Status check_source(const nf_constraint_options& options) {
  const bool has_choices = options.choices != nullptr || options.choice_count != 0;
  if ((options.grammar != nullptr) == has_choices)
    return {Code::kBadArgument, "a constraint needs either a grammar or choices"};
  uint64_t bytes = has_choices ? 0 : options.grammar_size;
  if (has_choices) NF_TRY(check_choices({options.choices, options.choice_count}));
  for (const char* choice : ChoiceList(options.choices, options.choice_count)) bytes += Text(choice).size() + 1;
  if (bytes <= kMaxGrammarBytes) return {};
  return {.code = Code::kUnsupported,
          .what = "the constraint has {a} bytes of text, above the limit of {b}",
          .a = bytes,
          .b = kMaxGrammarBytes};
}

Status check_marker(const char* option, Text marker, const Vocabulary& vocabulary) {
  if (marker.size() > kMaxMarkerBytes || !is_utf8(marker)) {
    return {.code = Code::kBadArgument,
            .what = "`{name}` must be UTF-8 of at most {a} bytes",
            .name = option,
            .a = kMaxMarkerBytes};
  }
  if (!vocabulary.ends_generation(vocabulary.find(marker))) return {};
  return {Code::kBadArgument, "`{name}` is a token that ends generation", option};
}

Status check_lazy_start(const nf_constraint_options& options, const Vocabulary& vocabulary) {
  NF_TRY(check_marker("start_after", or_empty(options.start_after), vocabulary));
  NF_TRY(check_marker("opening", or_empty(options.opening), vocabulary));
  const bool needs_marker = !or_empty(options.opening).empty() || options.start_gap != 0 || options.start_optional != 0;
  if (!needs_marker || !or_empty(options.start_after).empty()) return {};
  return {Code::kBadArgument, "`opening`, `start_gap` and `start_optional` need `start_after`"};
}

// A marker that spells a control token stands for that token.
void add_marker(Rules& rules, Rules::Link& link, Text marker, const Vocabulary& vocabulary) {
  const Token token = vocabulary.find(marker);
  if (!vocabulary.is_control(token)) return rules.add_text(link, marker);
  rules.add_range({static_cast<uint32_t>(token), static_cast<uint32_t>(token)});
  rules.add_tokens(link);
}

// How much of the marker the text ends with, if it ended with `matched` bytes of it before this character.
uint32_t matched_after(Text marker, uint32_t matched, Text character) {
  for (uint32_t kept = matched + 1; kept-- != 0;) {
    if (marker.first(matched).ends_with(marker.first(kept)) && marker.from(kept).starts_with(character))
      return kept + static_cast<uint32_t>(character.size());
  }
  return 0;
}

// Rule `first + n` is free text that so far ends with n bytes of the marker. Only the marker's characters lead anywhere
// but to `first`.
void add_search_step(Rules& rules, uint32_t first, Text marker, uint32_t matched) {
  const auto for_each_exit = [&](auto visit) {
    for (uint32_t at = 0; at <= matched; ++at) {
      if (unicode::is_continuation(marker[at])) continue;
      const unicode::Character character = unicode::first_character(marker.from(at));
      const uint32_t end = at + character.size;
      if (matched_after(marker, matched, marker.slice(at, character.size)) == end) visit(character.code, end);
    }
  };
  for_each_exit([&](uint32_t code, uint32_t end) {
    Rules::Link link = rules.add_alternative(first + matched);
    rules.add_range({code, code});
    rules.add_characters(link);
    rules.add_call(link, first + end);
  });
  Rules::Link link = rules.add_alternative(first + matched);
  for_each_exit([&](uint32_t code, uint32_t) { rules.add_range({code, code}); });
  rules.add_characters(link, true);
  rules.add_call(link, first);
}

// Returns a rule for any text up to the first `start_after`, the gap, and then `root`.
uint32_t add_free_text(Rules& rules, const nf_constraint_options& options, const Vocabulary& vocabulary,
                       uint32_t root) {
  const Text marker = options.start_after;
  const bool is_token = vocabulary.is_control(vocabulary.find(marker));
  const uint32_t steps = is_token ? 1 : static_cast<uint32_t>(marker.size());
  const uint32_t first = rules.rule_count();
  for (uint32_t matched = 0; matched <= steps; ++matched) rules.add_rule();
  for (uint32_t matched = 0; matched < steps; ++matched) {
    if (options.start_optional != 0) rules.add_alternative(first + matched);
    if (!is_token && !unicode::is_continuation(marker[matched])) add_search_step(rules, first, marker, matched);
  }
  if (is_token) {
    Rules::Link link = rules.add_alternative(first);
    rules.add_characters(link, true);
    rules.add_call(link, first);
    link = rules.add_alternative(first);
    add_marker(rules, link, marker, vocabulary);
    rules.add_call(link, first + 1);
  }
  const Rules::Link gap = rules.add_alternative(first + steps);
  Rules::Link link = gap;
  static constexpr Range kBlanks[] = {{'\t', '\n'}, {'\r', '\r'}, {' ', ' '}};
  for (const Range blank : kBlanks) rules.add_range(blank);
  rules.add_characters(link);
  rules.repeat(gap, link, 0, options.start_gap);
  rules.add_call(link, root);
  return first;
}

Status build(const nf_constraint_options& options, const Vocabulary& vocabulary, Span<Definition> scratch, Rules& rules,
             uint32_t& root) {
  if (options.grammar != nullptr) {
    NF_TRY(read_gbnf({options.grammar, options.grammar_size}, vocabulary, rules, scratch, root));
  } else {
    root = rules.add_rule();
    for (const char* choice : ChoiceList(options.choices, options.choice_count)) {
      Rules::Link link = rules.add_alternative(root);
      rules.add_text(link, choice);
    }
  }
  uint32_t reply = root;
  if (!or_empty(options.start_after).empty()) reply = add_free_text(rules, options, vocabulary, root);
  if (!or_empty(options.opening).empty()) {
    const uint32_t either = rules.add_rule();
    Rules::Link link = rules.add_alternative(either);
    rules.add_call(link, root);
    link = rules.add_alternative(either);
    add_marker(rules, link, options.opening, vocabulary);
    rules.add_call(link, reply);
    reply = either;
  }
  Rules::Link link = rules.add_alternative(rules.add_rule());
  rules.add_call(link, reply);
  return {};
}

}  // namespace

Status compile(const nf_constraint_options& options, const Vocabulary& vocabulary, Arena& arena, Rules& counted,
               Rules& rules) {
  NF_TRY(check_source(options));
  NF_TRY(check_lazy_start(options, vocabulary));
  uint32_t root = 0;
  NF_TRY(build(options, vocabulary, {}, counted, root));
  const Span<Definition> scratch = arena.take<Definition>(counted.rule_count());
  rules = counted;
  rules.plan(arena);
  if (rules.counting()) return {};

  NF_TRY(build(options, vocabulary, scratch, rules, root));
  const Text text(options.grammar, options.grammar_size);
  rules.find_nullable();
  if (const uint32_t rule = rules.rank_rules(); rule != kEnd)
    return blame_name(text, rules.rule(rule).name, Code::kUnsupported, "there is left recursion in the rule");
  rules.prune();
  if (rules.rule(root).alternatives != kEnd) return {};
  return blame_name(text, rules.rule(root).name, Code::kMalformed, "no text matches the rule");
}

}  // namespace nf::grammar
