// fuzz/reply.cpp: replies with reasoning and tool calls. The parser takes any text, and gives the same parts however it
// is cut. If the grammar allows the text, each call keeps to its schema.
#include <list>

#include "fuzz/targets.h"
#include "testing/turn.h"

namespace nf::fuzz {
namespace {

struct ReplyStyle {
  std::string calls;  // template text
  std::vector<std::string> markers;
  std::string reply;
};

std::vector<ReplyStyle> reply_styles() {
  const std::string json = R"({"a": "x\"é", "b": [1.5, {"k": null}], "c": true})";
  const std::string bare = "{% for k, v in c.arguments|dictsort %}";
  return {
      {each_call(R"(<call>{"name": "{{ c.name }}", "arguments": {{ c.arguments|tojson }}}</call>{# </think> #})",
                 "\\n"),
       {},
       R"(<think>Hm</think> So: <call>{"name": "f", "arguments": )" + json +
           "}</call>\n<call>{\"name\": \"f2\", \"arguments\": {}}</call>"},
      {R"({% set c = m.tool_calls[0].function %}{"name": "{{ c.name }}", "parameters": {{ c.arguments|tojson }}}{# </think> #})",
       {"<|python_tag|>"},
       R"(<think></think><|python_tag|>{"name": "f", "parameters": )" + json + "}"},
      {each_call("[CALL]{{ c.name }}[ID]{{ t.id }}[ARGS]{{ c.arguments|tojson }}{# [THINK] #}"),
       {"[CALL]", "[ID]", "[ARGS]", "[THINK]", "[/THINK]"},
       "[THINK]Hm[/THINK]So[CALL]f[ID]a1b2c3d4e[ARGS]" + json},
      {each_call(
           "<f={{ c.name }}>\n" + bare + "<p={{ k }}>\n{{ v if v is string else v|tojson }}\n</p>\n{% endfor %}</f>",
           "\\n"),
       {},
       "<f=f>\n<p=a>\nx\n</p>\n<p=b>\n[1.5, {\"k\": null}]\n</p>\n<p=c>\nTrue\n</p>\n</f>\n<f=f2>\n</f>"},
      {"",
       {"<|tool_call_start|>", "<|tool_call_end|>"},
       R"(<|tool_call_start|>[f(a='x\'', b=[1.5, {'k': None}], c=True), f2()]<|tool_call_end|>)"},
      {each_call("<c>{{ c.name }}{{ '{' }}" + bare +
                 "{{ k }}:{{ '<q>' + v + '<q>' if v is string else v }}{{ ',' if not loop.last }}{% endfor %}}</c>"),
       {"<c>", "</c>", "<q>"},
       "<c>f{a:<q>x<q>,b:[1.5,{k:null}],c:true}</c><c>f2{}</c>"},
      {"{# <|channel|>analysis<|message|> #}",
       {"<|start|>", "<|channel|>", "<|message|>", "<|constrain|>", "<|end|>", "<|call|>", "<|return|>"},
       "<|channel|>analysis<|message|>Hm<|end|><|start|>assistant to=functions.f<|channel|>commentary json<|message|>" +
           json}};
}

// An input is a digit for the style, the parameters of the tool `f`, and a reply.
Inputs reply_seeds() {
  Inputs inputs;
  for (const ReplyStyle& style : reply_styles()) {
    inputs.push_back(
        std::to_string(inputs.size())
            .append(kSeparator)
            .append(R"({"properties": {"a": {"type": "string"}, "b": {}, "c": {"type": ["boolean", "string"]}}, )")
            .append(R"("additionalProperties": {"maxLength": 2}, "required": ["a"]})")
            .append(kSeparator)
            .append(style.reply));
  }
  return inputs;
}

TestTurn& turn_of_style(size_t number) {
  static std::list<TestTurn> turns = [] {
    std::list<TestTurn> all;
    for (const ReplyStyle& style : reply_styles()) all.emplace_back(with_calls(style.calls), style.markers);
    return all;
  }();
  return *std::next(turns.begin(), static_cast<ptrdiff_t>(number % turns.size()));
}

void run_reply(const std::string& input) {
  Inputs parts = parts_of(input);
  parts.resize(3);
  TestTurn& turn = turn_of_style(static_cast<uint8_t>(parts[0][0] - '0'));
  const JsonDocument parameters(parts[1], "parameters");
  turn.ask(R"("tools": [{"name": "f2"}, {"name": "f", "parameters": )" + parts[1] + "}]");
  turn.parse(turn.tokens_of(parts[2]));

  std::mt19937 random(static_cast<uint32_t>(input.size()));
  for (const auto& [name, arguments] : turn.random_reply(parts[2], random).value_or(Reply{}).calls) {
    const bool has_parameters = name == "f" && parameters.root().size() != 0;
    expect(has_parameters ? keeps_to(parameters.root(), arguments) : arguments == "{}",
           "a call is valid: " + arguments);
  }
}

}  // namespace

const Target kReply{"reply", reply_seeds, run_reply};

}  // namespace nf::fuzz
