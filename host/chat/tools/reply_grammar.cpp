// host/chat/tools/reply_grammar.cpp: one grammar for a whole reply: free reasoning, content, and calls that are valid.
#include <algorithm>

#include "host/chat/tools/reply_form.h"
#include "host/schema/value_rules.h"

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
    if (layout.values == Values::kJson) return;
    const Symbols stop(
        leading_tag(layout.values == Values::kRaw ? trim_start(layout.after_value) : SymbolView(layout.quote)));
    top.key_stops = U"{}()<>" + layout.after_key.substr(0, is_text(layout.after_key[0]) ? 1 : 0);
    if (layout.values == Values::kRaw) {
      top.strings = {{"", "", 0, stop}};
      inner.strings[0].stop = stop;
    } else if (layout.values == Values::kPython) {
      inner.strings.push_back({literal("'"), literal("'"), '\''});
      inner.python_words = true;
      top.strings = inner.strings;
    } else {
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
Automaton not_starting_with(const std::vector<Symbols>& heads, schema::Budget& budget) {
  constexpr char32_t kFree[] = {kFirstControl, 0};
  const auto visit = [&](const Symbols& start, const Automaton::Link& link) {
    std::map<char32_t, Symbols> next;
    budget.spend(heads.size());
    for (const char32_t blank : start.empty() ? kBlanks : U"") next[blank] = {};
    for (const Symbols& head : heads) {
      if (head == start) return false;
      if (head.starts_with(start)) next[head[start.size()]] = head.substr(0, start.size() + 1);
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

class ReplyRules {
 public:
  explicit ReplyRules(const ReplyForm& form) : form_(form) {}

  std::string text(const Json& schema) {
    const Id answer = rules_.add("answer");
    const Id calls = form_.tools.empty() ? rules_.add("none") : all_calls();
    rules_.add_option(answer, {kGap, calls});
    if (!form_.must_call) {
      const Id content = schema.found() ? valid_content(schema) : free_content();
      rules_.add_option(answer, {gbnf_of(form_.content_opening), content});
      if (form_.calls_follow_content) rules_.add_option(answer, {content, calls});
    }
    const Id reply = rules_.add("reply");
    if (form_.reasoning_closing.empty() || !form_.reasoning_opening.empty()) rules_.add_option(reply, {answer});
    if (!form_.reasoning_closing.empty()) {
      const SymbolView closing = form_.reasoning_closing;
      const Id thoughts = text_without(
          closing.substr(0, static_cast<size_t>(std::ranges::find_if_not(closing, is_text) - closing.begin())));
      const char* const gap = form_.content_opening.empty() ? kGap : "";
      rules_.add_option(reply, {form_.reasoning_opening.empty() ? "" : gap, gbnf_of(form_.reasoning_opening), thoughts,
                                gbnf_of(closing), gap, answer});
    }
    const std::vector<bool> productive = rules_.find_productive();
    for (const auto& [rule, place] : needed_) {
      if (!productive[static_cast<size_t>(rule)]) schema::refuse(place, "is a schema that no reply can keep to");
    }
    return rules_.text(reply);
  }

 private:
  Id texts_of(const Automaton& automaton) { return rules_.add("text", automaton, schema::character_class, ""); }

  // If a marker starts with a control token, no text can be taken for it.
  Id text_without(SymbolView part) {
    return texts_of(part.empty() ? Automaton::any_text() : Automaton::without(Symbols(part), budget_));
  }

  Id free_content() {
    if (form_.calls_follow_content) return text_without(leading_tag(form_.layout->before));
    std::vector<Symbols> heads;
    for (const ReplyForm::Tool& tool : form_.tools) {
      if (!form_.layout->has_marker()) heads.push_back(form_.head(tool, true));
    }
    return texts_of(not_starting_with(heads, budget_));
  }

  Id valid_content(const Json& schema) {
    schema::Shapes shapes(schema, budget_);
    return needed_.emplace_back(schema::ValueRules(shapes, rules_, budget_).any_valid(schema, Notation::json()), schema)
        .first;
  }

  Id all_calls() {
    const CallLayout& layout = *form_.layout;
    const Notations notations(layout);
    const Id call = rules_.add("call");
    for (const ReplyForm::Tool& tool : form_.tools) {
      schema::Shapes shapes(tool.parameters, budget_);
      const Id arguments = schema::ValueRules(shapes, rules_, budget_).valid_objects(tool.parameters, notations.top);
      if (layout.values == Values::kRaw) refuse_unclear_strings(tool.parameters, shapes);
      needed_.emplace_back(arguments, tool.parameters);
      rules_.add_option(call, {gbnf_of(tool.name + layout.open), arguments});
    }
    const Id more = layout.between ? rules_.add("more", {gbnf_of(*layout.between), call}) : rules_.add("none");
    const Id lead = rules_.add("lead", {gbnf_of(form_.optional_lead)});
    return rules_.add("calls", {{lead, {0, 1}}, gbnf_of(layout.before), call, {more, {}}, gbnf_of(layout.after)});
  }

  const ReplyForm& form_;
  schema::Budget budget_;
  schema::Rules rules_{budget_};
  std::vector<std::pair<Id, Json>> needed_;  // rules that must match something, and their schemas
};

}  // namespace

std::string reply_grammar(const ReplyForm& form, const Json& schema) { return ReplyRules(form).text(schema); }

}  // namespace nf::tools
