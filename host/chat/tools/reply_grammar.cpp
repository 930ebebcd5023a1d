// host/chat/tools/reply_grammar.cpp: one grammar for a whole reply: free reasoning, content, and calls that are valid.
#include <algorithm>

#include "host/chat/tools/reply_form.h"
#include "host/schema/value_rules.h"
#include "runtime/grammar/repeated_keys.h"

namespace nf::tools {
namespace {

using schema::Automaton;
using schema::literal;
using schema::Notation;
using Id = schema::Rules::Id;
using Values = CallLayout::Values;

constexpr const char* kGap = R"([ \n]{0,2})";

// The notations of a call's arguments, and of the arrays and objects inside them.
struct Notations {
  explicit Notations(const CallLayout& layout) {
    inner.sorted_keys = top.sorted_keys = layout.sorted_keys;
    inner.keys_may_repeat = top.keys_may_repeat = true;
    if (layout.values == Values::kJson) return;
    const Symbols stop(
        leading_tag(layout.values == Values::kRaw ? trim_start(layout.after_value) : SymbolView(layout.quote)));
    top.key_stops = U"{}()<>" + layout.after_key.substr(0, is_text(layout.after_key[0]) ? 1 : 0);
    if (layout.values != Values::kQuoted) {
      // Some templates with bare values print lists and dicts as Python does.
      inner.strings.push_back({literal("'"), literal("'"), '\''});
      inner.python_words = true;
      top.strings = inner.strings;
    }
    if (layout.values == Values::kRaw) {
      top.strings = {{"", "", 0, stop}};
      for (Notation::Quotes& quotes : inner.strings) quotes.stop = stop;
    } else if (layout.values == Values::kQuoted) {
      top.strings = inner.strings = {{gbnf_of(layout.quote), gbnf_of(layout.quote), 0, stop}};
      inner.comma = inner.item_comma = literal(",");
      inner.after_key = literal(":");
      inner.key_stops = U"{}<:";
    }
    top.open = top.close = "";
    top.comma = gbnf_of(layout.comma);
    top.before_key = gbnf_of(layout.before_key);
    top.after_key = gbnf_of(layout.after_key);
    top.after_value = gbnf_of(layout.after_value);
    top.python_words = layout.values != Values::kQuoted;
    top.nested = &inner;
  }
  Notations(const Notations&) = delete;
  Notations& operator=(const Notations&) = delete;

  Notation top = Notation::json();
  Notation inner = Notation::json();
};

// Texts that do not start with one of the heads, even after white space. A state is the start so far, or kFree.
Automaton not_starting_with(std::vector<Symbols> heads, schema::Budget& budget) {
  std::erase_if(heads, [](const Symbols& head) { return !std::ranges::all_of(head, is_text); });
  std::sort(heads.begin(), heads.end());
  constexpr char32_t kFree[] = {kFirstControl, 0};
  const auto visit = [&](const Symbols& start, const Automaton::Link& link) {
    std::map<char32_t, Symbols> next;
    for (const char32_t blank : start.empty() ? kBlanks : U"") next[blank] = {};
    for (auto head = std::ranges::lower_bound(heads, start); head != heads.end() && head->starts_with(start); ++head) {
      budget.spend(1);
      if (*head == start) return false;
      next[(*head)[start.size()]] = head->substr(0, start.size() + 1);
    }
    char32_t low = 0;
    for (const auto& [code, longer] : next) {
      if (low < code) link(low, code - 1, kFree);
      link(code, code, longer);
      low = code + 1;
    }
    link(low, schema::kLastCode, kFree);
    return true;
  };
  return Automaton::explore({}, visit, budget);
}

// The parser reads each bare value by its own key's schema, whichever branch of a union the call follows.
void refuse_unclear_strings(const Json& parameters, schema::Shapes& shapes) {
  std::map<Symbols, schema::Identity> schemas;
  for (const schema::Shape& shape : shapes.of({parameters})) {
    for (const Symbols& key : shape.keys) {
      const schema::Identity own = schema::identity_of(shapes.property(shape, key));
      if (schemas.try_emplace(key, own).first->second != own && raw_value_of(parameters, key) == RawValue::kEither)
        schema::refuse(parameters,
                       "cannot be enforced for this model, as a key is a string in only some of its branches");
    }
  }
}

// The grammar with `prefix` before each name of a rule that `is_renamed` picks.
std::string with_prefix(std::string_view gbnf, std::string_view prefix, bool (*is_renamed)(std::string_view)) {
  constexpr std::string_view kNameBytes = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_";
  constexpr std::string_view kOpeners = "\"[<{#";
  constexpr std::string_view kClosers = "\"]>}\n";
  std::string out;
  while (!gbnf.empty()) {
    size_t size = std::min(gbnf.find_first_not_of(kNameBytes), gbnf.size());
    if (size != 0 && is_renamed(gbnf.substr(0, size))) out += prefix;
    if (const size_t kind = kOpeners.find(gbnf[0]); kind != std::string_view::npos) {
      const bool has_escapes = kind < 2;
      for (size = 1; size < gbnf.size() && gbnf[size] != kClosers[kind];)
        size += has_escapes && gbnf[size] == '\\' ? 2U : 1U;
      ++size;
    }
    size = std::clamp<size_t>(size, 1, gbnf.size());
    out += gbnf.substr(0, size);
    gbnf.remove_prefix(size);
  }
  return out;
}

class ReplyRules {
 public:
  explicit ReplyRules(const ReplyForm& form) : form_(form) {}

  std::string text(const Json& schema) {
    return text(schema.found() && !form_.must_call ? valid_content(schema) : Id::kNone);
  }
  std::string text_around(const char* content_rule, bool distinct_keys) {
    if (distinct_keys) rules_.ask_for_distinct_keys();
    return text(rules_.add("content", {content_rule}));
  }

 private:
  // `valid` is the content's rule, unless that is free.
  std::string text(Id valid) {
    const Id calls = form_.tools.empty() ? rules_.add("none") : all_calls();
    const Id reply = rules_.add("reply");
    if (form_.reasoning_closing.empty() || !form_.reasoning_opening.empty())
      rules_.add_option(reply, {answer(calls, valid, form_.reasoning_opening)});
    if (!form_.reasoning_closing.empty()) {
      const SymbolView closing = form_.reasoning_closing;
      const Id thoughts = texts_of(without({closing.begin(), std::ranges::find_if_not(closing, is_text)}));
      const char* const gap = form_.content_opening.empty() ? kGap : "";
      // The search for repeated keys starts anew after a line or a control token, so stray quotes cannot mislead it.
      const bool needs_new_line = rules_.asks_for_distinct_keys() && *gap != 0 && is_text(closing.back());
      rules_.add_option(reply, {form_.reasoning_opening.empty() ? "" : gap, gbnf_of(form_.reasoning_opening), thoughts,
                                gbnf_of(closing), needs_new_line ? R"("\n" [ \n]?)" : gap, answer(calls, valid, {})});
    }
    const std::vector<bool> productive = rules_.find_productive();
    for (const auto& [rule, place] : needed_) {
      if (!productive[static_cast<size_t>(rule)]) schema::refuse(place, "is a schema that no reply can keep to");
    }
    return rules_.text(reply);
  }

  Id texts_of(const Automaton& automaton) { return rules_.add("text", automaton, schema::character_class, ""); }

  // If a marker starts with a control token, no text can be taken for it.
  Automaton without(SymbolView part) {
    return part.empty() ? Automaton::any_text() : Automaton::without(Symbols(part), budget_);
  }

  // All that follows the reasoning. Free content does not start with
  // `opening`, which the parser would take for reasoning.
  Id answer(Id calls, Id valid, const Symbols& opening) {
    const Id rule = rules_.add("answer", {kGap, calls});
    if (form_.must_call) return rule;
    const Id content = valid != Id::kNone ? valid : free_content(opening);
    rules_.add_option(rule,
                      {gbnf_of(form_.content_opening), content, {calls, {0, form_.calls_follow_content ? 1U : 0U}}});
    return rule;
  }

  Id free_content(const Symbols& opening) {
    std::vector<Symbols> starts(opening.empty() ? 0 : 1, opening);
    for (const CallLayout::Head& head : form_.first_heads) {
      if (form_.layout->has_marker()) break;
      for (const ReplyForm::Tool& tool : form_.tools) starts.push_back(head.around(tool.name));
    }
    const Automaton texts = without(form_.calls_follow_content ? leading_tag(form_.layout->before) : U"");
    return texts_of(texts.combined(Automaton::Operation::kAnd, not_starting_with(starts, budget_), budget_));
  }

  Id valid_content(const Json& schema) {
    schema::Shapes shapes(schema, budget_);
    return needed_.emplace_back(schema::ValueRules(shapes, rules_, budget_).any_valid(schema, Notation::json()), schema)
        .first;
  }

  Id all_calls() {
    const CallLayout& layout = *form_.layout;
    const Notations notations(layout);
    std::vector<Id> arguments;
    for (const ReplyForm::Tool& tool : form_.tools) {
      schema::Shapes shapes(tool.parameters, budget_);
      arguments.push_back(schema::ValueRules(shapes, rules_, budget_).valid_objects(tool.parameters, notations.top));
      if (layout.values == Values::kRaw) refuse_unclear_strings(tool.parameters, shapes);
      needed_.emplace_back(arguments.back(), tool.parameters);
    }
    const Id first = call(form_.first_heads, arguments);
    return rules_.add("calls", {first, {call(form_.later_heads, arguments), {}}, gbnf_of(layout.after)});
  }

  Id call(const std::vector<CallLayout::Head>& heads, const std::vector<Id>& arguments) {
    const Id rule = rules_.add("call");
    for (const CallLayout::Head& head : heads) {
      const Id named = rules_.add("named");
      for (size_t i = 0; i < arguments.size(); ++i)
        rules_.add_option(named, {gbnf_of(form_.tools[i].name + head.open), arguments[i]});
      rules_.add_option(rule, {gbnf_of(head.before), named});
    }
    return rule;
  }

  const ReplyForm& form_;
  schema::Budget budget_;
  schema::Rules rules_{budget_};
  std::vector<std::pair<Id, Json>> needed_;  // rules that must match something, and their schemas
};

}  // namespace

std::string reply_grammar(const ReplyForm& form, const Json& schema) { return ReplyRules(form).text(schema); }

// The content's rules come first, so that an error in them keeps its line.
std::string reply_grammar_around(const ReplyForm& form, std::string_view gbnf) {
  const auto is_root = [](std::string_view name) { return name == "root"; };
  const auto is_inner = [](std::string_view name) { return !name.ends_with("root"); };
  return with_prefix(gbnf, "content-", is_root)
      .append("\n")
      .append(with_prefix(ReplyRules(form).text_around("content-root", wants_distinct_keys(gbnf)), "reply-", is_inner));
}

}  // namespace nf::tools
