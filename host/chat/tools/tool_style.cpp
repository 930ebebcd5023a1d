// host/chat/tools/tool_style.cpp: probes a template, and fills its gaps.
#include "host/chat/tools/tool_style.h"

#include <algorithm>
#include <map>

namespace nf::tools {
namespace {

using jinja::String;
using jinja::Value;

// For templates that write no calls, or cannot, by a token that tells the model's family.
struct KnownCalls {
  std::string_view token, source;
};
constexpr KnownCalls kKnownCalls[] = {
    {"<|tool_call_start|>",  // LFM2
     "<|tool_call_start|>[{% for c in calls %}{{ c.name }}({% for k, v in c.arguments.items() %}{{ k }}={{ v|tojson }}"
     "{{ ', ' if not loop.last }}{% endfor %}){{ ', ' if not loop.last }}{% endfor %}]<|tool_call_end|>"},
    {"<|tool_call|>",  // Granite 3
     R"(<|tool_call|>[{% for c in calls %}{"name": "{{ c.name }}", "arguments": {{ c.arguments|tojson }}})"
     "{{ ', ' if not loop.last }}{% endfor %}]"},
    {"<|tool_calls_section_begin|>",  // Kimi K2
     "<|tool_calls_section_begin|>{% for c in calls %}<|tool_call_begin|>functions.{{ c.name }}:{{ loop.index0 }}"
     "<|tool_call_argument_begin|>{{ c.arguments|tojson }}<|tool_call_end|>{% endfor %}<|tool_calls_section_end|>"},
    {"<｜tool▁calls▁begin｜>",  // the first DeepSeek V3 and R1
     "<｜tool▁calls▁begin｜>{% for c in calls %}<｜tool▁call▁begin｜>function<｜tool▁sep｜>{{ c.name }}\n```json\n"
     "{{ c.arguments|tojson }}\n```<｜tool▁call▁end｜>{{ '\\n' if not loop.last }}{% endfor %}<｜tool▁calls▁end｜>"},
};
// gpt-oss mostly writes the parts of a call in another order than its template does.
constexpr std::string_view kHarmonyCalls =
    "<|channel|>commentary to=functions.{{ calls[0].name }} <|constrain|>json<|message|>{{ calls[0].arguments|tojson "
    "}}";
// The form that most models have met.
constexpr std::string_view kUsualCalls =
    "{% for c in calls %}<tool_call>\n"
    R"({"name": "{{ c.name }}", "arguments": {{ c.arguments|tojson }}})"
    "\n</tool_call>{{ '\\n' if not loop.last }}{% endfor %}";

constexpr const char* kProbeQuestion = R"({"role": "user", "content": "QUESTION"})";
constexpr const char* kProbeResult = R"({"role": "assistant", "tool_calls": [{"id": "123456780", "type": "function",
  "function": {"name": "TOOL_NAME", "arguments": {}}}]}, {"role": "tool", "tool_call_id": "123456780", "content": "RESULT"})";

Messages probe_messages(const std::string& first, const std::string& rest, bool has_tools = true) {
  std::string json = R"({"add_generation_prompt": false, "messages": [)";
  json.append(first).append(rest.empty() ? "" : ", ").append(rest).append(R"(], "tools": )");
  return Messages::read(
      JsonDocument(json.append(has_tools ? CallLayout::probe_tools() : "null").append("}"), "probe").root());
}

bool shows(const std::optional<String>& text, jinja::View part) { return text && text->find(part) != String::npos; }

jinja::Entries function_in(const Value& call) {
  const Value* const inner = find(call.entries(), U"function");
  return (inner != nullptr && inner->is_dict() ? *inner : call).entries();
}

String write_calls(const jinja::Template& source, const jinja::Items& calls) {
  jinja::Items functions;
  for (const Value& call : calls) {
    jinja::Entries function = function_in(call);
    if (const Value* const arguments = find(function, U"arguments"); arguments == nullptr || arguments->is_none())
      put(function, U"arguments", jinja::Entries{});
    functions.emplace_back(std::move(function));
  }
  return source.render({{U"calls", std::move(functions)}});
}

std::optional<CallLayout> learn_from(const jinja::Template& source, const Tokenizer& tokenizer) {
  const auto render = [&](const std::string& message) {
    const jinja::Items calls = probe_messages(message, "").list[0].calls;
    return calls.empty() ? "" : jinja::encode(write_calls(source, calls));
  };
  return CallLayout::learn(render, tokenizer, {});
}

// The other ways in which gpt-oss and Llama 3 begin a call.
std::vector<CallLayout::Head> other_heads(const CallLayout& layout, bool is_harmony, const Tokenizer& tokenizer) {
  const auto spell = [&](std::string_view text) { return symbols_of(text, tokenizer); };
  if (is_harmony) {
    std::vector<CallLayout::Head> heads;
    for (const char* type : {" <|constrain|>json", " <|constrain|> json", " json"}) {
      const Symbols open = spell(type) + spell("<|message|>");
      if (open != layout.open) heads.push_back({layout.before, open});
      heads.push_back({U"to=functions.", spell("<|channel|>commentary") + open});
    }
    return heads;
  }
  if (layout.before != UR"({"name": ")" || !tokenizer.is_special(tokenizer.find("<|python_tag|>"))) return {};
  const Symbols typed = UR"({"type": "function", "name": ")";
  const Symbols tag = spell("<|python_tag|>");
  return {{typed, layout.open}, {tag + layout.before, layout.open}, {tag + typed, layout.open}};
}

std::string text_in(const jinja::Entries& entries, const Value& key) {
  const Value* const text = find(entries, key);
  return text != nullptr && text->is_string() ? jinja::encode(text->string()) : "";
}

// A template that writes one call to a message would refuse or drop the others. Each gets a message, and then its
// result.
void separate_calls(Messages& messages) {
  std::vector<Message> list;
  for (auto next = messages.list.begin(); next != messages.list.end();) {
    Message message = std::move(*next++);
    std::multimap<std::string, Message> results;
    for (; message.calls.size() > 1 && next != messages.list.end() && next->role == Role::kTool; ++next)
      results.emplace(text_in(next->fields, U"tool_call_id"), *next);
    const jinja::Items calls = std::exchange(message.calls, {});
    const jinja::Items spelled_calls = std::exchange(message.spelled_calls, {});
    if (calls.empty()) list.push_back(message);
    for (size_t i = 0; i < calls.size(); ++i) {
      list.push_back(i == 0 ? message : Message{Role::kAssistant});
      list.back().calls = {calls[i]};
      list.back().spelled_calls = {spelled_calls[i]};
      const std::string id = text_in(calls[i].entries(), U"id");
      if (results.contains(id)) list.push_back(std::move(results.extract(results.lower_bound(id)).mapped()));
    }
    for (auto& [id, result] : results) list.push_back(std::move(result));
  }
  messages.list = std::move(list);
}

// Gives calls and their results the ids that the model knows: Kimi's "functions.NAME:0", or else Mistral's nine letters
// and digits, without which its templates refuse.
void renumber_calls(Messages& messages, bool by_name) {
  std::map<std::string, String> ids;
  size_t count = 0;
  for (Message& message : messages.list) {
    for (size_t i = 0; i < message.calls.size(); ++i) {
      const std::string fresh = by_name
                                    ? std::string("functions.")
                                          .append(text_in(function_in(message.calls[i]), U"name"))
                                          .append(":")
                                          .append(std::to_string(i))
                                    : std::string("call").append(std::to_string(100'001 + count++ % 99'999).substr(1));
      const String& id = ids[text_in(message.calls[i].entries(), U"id")] = jinja::decode(fresh, kFromCall);
      for (Value* each : {&message.calls[i], &message.spelled_calls[i]}) {
        jinja::Entries entries = each->entries();
        put(entries, U"id", id);
        *each = std::move(entries);
      }
    }
    const auto known = ids.find(text_in(message.fields, U"tool_call_id"));
    if (message.role == Role::kTool && known != ids.end()) put(message.fields, U"tool_call_id", known->second);
  }
}

// Results become the user's words. Some templates insist that turns alternate, so those that meet are joined.
void results_as_text(Messages& messages) {
  std::vector<Message> list;
  bool after_result = false;
  for (Message& message : messages.list) {
    const bool is_result = message.role == Role::kTool;
    if (is_result)
      message = {Role::kUser,
                 String(U"<tool_response>\n").append(message.content.value_or(U"")).append(U"\n</tool_response>")};
    if (after_result && message.role == Role::kUser) {
      list.back().content->append(U"\n").append(message.content.value_or(U""));
    } else {
      list.push_back(std::move(message));
    }
    after_result = is_result;
  }
  messages.list = std::move(list);
}

}  // namespace

ToolStyle::ToolStyle(const Render& render, const Tokenizer& tokenizer, const ReasoningMarkers& reasoning)
    : calls_(kUsualCalls, "the tool calls") {
  const auto render_reply = [&](const std::string& message) -> std::optional<std::string> {
    const std::optional<String> text = render(probe_messages(kProbeQuestion, message));
    return text ? std::optional(jinja::encode(*text)) : std::nullopt;
  };
  const bool is_harmony = !reasoning.content_opening.empty();
  std::optional<CallLayout> layout =
      is_harmony ? learn_from(jinja::Template(kHarmonyCalls, ""), tokenizer)
                 : CallLayout::learn(render_reply, tokenizer, symbols_of(reasoning.closing, tokenizer));
  takes_calls_ = layout.has_value();
  for (const auto& [token, source] : kKnownCalls) {
    if (layout || !tokenizer.is_special(tokenizer.find(token))) continue;
    jinja::Template known(source, "the tool calls");
    layout = learn_from(known, tokenizer);
    if (layout) calls_ = std::move(known);
  }
  takes_tools_ = layout && shows(render(probe_messages(kProbeQuestion, "")), U"TOOL_NAME");
  takes_results_ = layout && shows(render(probe_messages(kProbeQuestion, kProbeResult)), U"RESULT");
  takes_system_ = shows(
      render(probe_messages(R"({"role": "system", "content": "SYSTEM_TEXT"})", kProbeQuestion, false)), U"SYSTEM_TEXT");
  if (!layout) layout = learn_from(calls_, tokenizer);
  if (!layout) throw Error("this vocabulary cannot spell a tool call", Code::kUnsupported);
  layout_ = std::move(*layout);
  layout_.other_heads = other_heads(layout_, is_harmony, tokenizer);
}

void ToolStyle::describe_tools(Messages& messages) const {
  String text =
      jinja::Template("You can call these tools:\n{% for tool in tools %}{{ tool.function|tojson }}\n{% endfor %}",
                      "the tools")
          .render({{U"tools", std::exchange(messages.tools, Value::none())}});
  text.append(U"\nTo call one, reply in this form, with its name and its arguments:\n")
      .append(jinja::decode(layout_.example));
  Message& first = messages.list.front();
  if (first.role == Role::kSystem) {
    first.content = first.content.value_or(U"").append(U"\n\n").append(text);
  } else if (takes_system_ || first.role != Role::kUser) {
    messages.list.insert(messages.list.begin(), {Role::kSystem, std::move(text)});
  } else {
    first.content = text.append(U"\n\n").append(first.content.value_or(U""));
  }
}

void ToolStyle::adapt(Messages& messages, bool knows_calls) const {
  messages.chosen_ending = messages.ending();
  if (!layout_.between) separate_calls(messages);
  if (layout_.has(kCallId) || layout_.has(kCallIndex)) renumber_calls(messages, layout_.has(kCallIndex));
  for (Message& message : messages.list) {
    if (message.calls.empty() || (takes_calls_ && knows_calls)) continue;
    const String said = message.content.value_or(U"");
    message.content = String(said).append(said.empty() ? U"" : U"\n").append(write_calls(calls_, message.calls));
    message.calls = message.spelled_calls = {};
  }
  if (!takes_results_ || !knows_calls) results_as_text(messages);
  if (!takes_tools_ && messages.has(kFromTool) && !messages.list.empty()) describe_tools(messages);
}

}  // namespace nf::tools
