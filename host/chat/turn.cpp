// host/chat/turn.cpp: reads a request's tools, and puts a turn together.
#include "host/chat/turn.h"

#include <algorithm>

#include "host/chat/json_value.h"
#include "host/chat/tools/tool_style.h"
#include "host/json/json_values.h"
#include "runtime/grammar/repeated_keys.h"

namespace nf {
namespace {

using Choice = TurnOptions::Choice;

constexpr size_t kMostTools = 512;
constexpr size_t kMostNameBytes = 128;

// Chat Completions has a "function" inside, and Responses has its fields beside "type".
Json function_of(const Json& tool) {
  if (tool["type"].string("function") != "function") tool["type"].fail(R"(is supported only as "function")");
  return tool["function"].found() ? tool["function"] : tool;
}

std::string_view tool_name(const Json& function) {
  const std::string_view name = function["name"].string();
  const auto is_plain = [](char c) {
    return (c >= '0' && c <= '9') || ((c | 0x20) >= 'a' && (c | 0x20) <= 'z') || c == '_' || c == '-' || c == '.';
  };
  if (name.empty() || name.size() > kMostNameBytes || !std::ranges::all_of(name, is_plain))
    function["name"].fail("should have 1 to 128 letters, digits, underscores, hyphens and dots");
  return name;
}

Json parameters_of(const Json& function) {
  static const JsonDocument none(R"({"type": "object", "properties": {}})", "parameters");
  const Json parameters = function["parameters"];
  if (parameters.found() && !parameters.is_object()) parameters.fail("should be a JSON schema");
  return parameters.size() != 0 ? parameters : none.root();
}

// In the form of Chat Completions, and with the fields that templates count on.
jinja::Value tool_for_template(const Json& function) {
  jinja::Entries entries = template_value(function, kFromTool).entries();
  std::erase_if(entries,
                [](const auto& entry) { return entry.first == jinja::Value(U"type") || entry.second.is_none(); });
  if (function["description"].string("").empty()) put(entries, U"description", U"");
  put(entries, U"parameters", template_value(parameters_of(function), kFromTool));
  return jinja::Entries{{U"type", U"function"}, {U"function", std::move(entries)}};
}

// Gives the messages every tool, and the form those that may be called.
void read_tools(const TurnOptions& options, Messages& messages, tools::ReplyForm& form) {
  if (options.tools.found() && !options.tools.is_array()) options.tools.fail("should be a list");
  if (options.tools.size() > kMostTools) options.tools.fail("has over 512 tools");
  jinja::Items listed;
  std::set<std::string_view> names;
  for (const Json tool : options.choice == Choice::kNone ? Json() : options.tools) {
    const Json function = function_of(tool);
    const std::string_view name = tool_name(function);
    if (!names.insert(name).second) function["name"].fail("is that of an earlier tool");
    listed.push_back(tool_for_template(function));
    if (options.name.empty() || options.name == name)
      form.tools.push_back({tools::symbols_of(name), parameters_of(function)});
  }
  form.must_call = options.choice == Choice::kRequired;
  if (form.must_call && form.tools.empty())
    throw Error(R"("tool_choice" asks for a tool that is not in "tools")", Code::kBadArgument);
  messages.tools = listed.empty() ? jinja::Value::none() : jinja::Value(std::move(listed));
}

void set_layout(const tools::CallLayout& layout, const TurnOptions& options, tools::ReplyForm& form) {
  form.layout = layout;
  form.first_heads = layout.other_heads;
  form.first_heads.push_back({layout.before, layout.open});
  if (layout.between && options.parallel && options.name.empty()) form.later_heads = {{*layout.between, layout.open}};
  form.calls_follow_content =
      layout.has_marker() && !form.must_call && !options.schema.found() && form.content_opening.empty();
  for (tools::ReplyForm::Tool& tool : form.tools) {
    if (layout.values == tools::CallLayout::Values::kRaw) tool.kept.emplace(to_text(tool.parameters), "parameters");
  }
}

void set_reasoning(const ReasoningMarkers& markers, tools::ReplyForm& form) {
  form.reasoning_opening = tools::symbols_of(markers.opening, *form.tokenizer);
  form.reasoning_closing = tools::symbols_of(markers.closing, *form.tokenizer);
  form.content_opening = tools::symbols_of(markers.content_opening, *form.tokenizer);
}

std::string grammar_of_choices(const std::vector<std::string>& choices) {
  std::string gbnf;
  for (const std::string& choice : choices)
    gbnf.append(gbnf.empty() ? "root ::= " : " | ")
        .append(choice.empty() ? R"("")" : tools::gbnf_of(tools::symbols_of(choice)));
  return gbnf;
}

}  // namespace

TurnOptions TurnOptions::read(const Json& request) {
  TurnOptions options{.tools = request["tools"], .parallel = request["parallel_tool_calls"].boolean(true)};
  const Json choice = request["tool_choice"];
  if (choice.is_object()) options.name = tool_name(function_of(choice));
  const std::string_view word = choice.is_object() ? "required" : choice.string("auto");
  if (word != "auto" && word != "none" && word != "required")
    choice.fail("should be auto, none, required, or an object that names a function");
  options.choice = word == "auto" ? Choice::kAuto : word == "none" ? Choice::kNone : Choice::kRequired;
  return options;
}

const tools::ToolStyle& Chat::tool_style() const {
  const auto render = [this](const Messages& messages) -> std::optional<jinja::String> {
    try {
      return run(messages, options_.thinking);
    } catch (const Error& error) {
      if (error.code() == Code::kCancelled) throw;
      return {};
    }
  };
  const std::lock_guard lock(learned_->mutex);
  if (!learned_->style) learned_->style = std::make_shared<tools::ToolStyle>(render, model_.tokenizer, reasoning_);
  return *learned_->style;
}

ReasoningMarkers Chat::reasoning_after(Span<const Token> prompt, Messages::Ending ending) const {
  const ReasoningMarkers markers = reasoning_.after(prompt, model_.tokenizer);
  // A message that goes on is past its markers, unless it has just opened its reasoning.
  return ending == Messages::Ending::kContinued && !markers.opening.empty() ? ReasoningMarkers{} : markers;
}

ConstraintSpec Chat::after_reasoning(ConstraintSpec constraint, Span<const Token> prompt,
                                     Messages::Ending ending) const {
  const ReasoningMarkers markers = constraint.empty() ? ReasoningMarkers{} : reasoning_after(prompt, ending);
  if (markers.closing.empty()) return constraint;
  if (markers.content_opening.empty() && !wants_distinct_keys(constraint.grammar)) {
    constraint.opening = tools::text_of(tools::leading_tag(tools::symbols_of(markers.opening)));
    constraint.start_after = markers.closing;
    constraint.start_gap = 2;
    return constraint;
  }
  // A lazy start can hold neither gpt-oss's run of control tokens, nor the new line that distinct keys need.
  const OwnedConstraint checked(model_, constraint);
  tools::ReplyForm form{.tokenizer = &model_.tokenizer};
  set_reasoning(markers, form);
  return {.grammar = reply_grammar_around(
              form, constraint.choices.empty() ? constraint.grammar : grammar_of_choices(constraint.choices))};
}

Turn Chat::turn(Messages messages, const TurnOptions& options) const {
  const auto form = std::make_shared<tools::ReplyForm>();
  form->tokenizer = &model_.tokenizer;
  read_tools(options, messages, *form);
  const auto has_tools_in_it = [](const Message& message) {
    return !message.calls.empty() || message.role == Role::kTool;
  };
  if (messages.has(kFromTool) || std::ranges::any_of(messages.list, has_tools_in_it))
    tool_style().adapt(messages, !tool_use_ || messages.has(kFromTool));
  std::vector<Token> prompt = tokens(messages);

  set_reasoning(reasoning_after(prompt, messages.ending()), *form);
  if (!form->tools.empty()) set_layout(tool_style().layout(), options, *form);
  const bool is_free = form->tools.empty() && !options.schema.found();
  return {std::move(prompt), is_free ? "" : reply_grammar(*form, options.schema), ReplyParser(form)};
}

}  // namespace nf
