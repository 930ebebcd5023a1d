// host/chat/turn_test.cpp: prompts with tools, the grammar of a reply, and its parts.
#include "host/chat/turn.h"

#include "host/schema/schema.h"
#include "testing/chat.h"
#include "testing/turn.h"

namespace nf {
namespace {

constexpr const char* kTwoTools = R"("tools": [
  {"type": "function", "function": {"name": "get", "description": "Gets", "parameters": {"type": "object", "properties": {
    "city": {"type": "string"}, "days": {"type": "integer", "minimum": 1, "maximum": 7}, "note": {"type": ["string", "null"]},
    "tags": {"type": "array", "items": {"type": "object", "additionalProperties": {"type": ["boolean", "string"]}}}}, "required": ["city"]}}},
  {"type": "function", "name": "get_all"}])";
constexpr const char* kRoundTrip =
    R"([{"role": "user", "content": "Q"}, {"role": "assistant", "content": null, "parsed": {"a": 1},
  "tool_calls": [{"id": "call_1", "index": 0, "type": "function", "function": {"name": "get", "arguments": "{\"city\": \"Oslo\"}",
  "parsed_arguments": {"city": "Oslo"}}}]}, {"role": "tool", "tool_call_id": "call_1", "content": "Snow"}])";

const std::string kTaggedJson =
    with_calls(each_call(R"(<call>{"name": "{{ c.name }}", "arguments": {{ c.arguments|tojson }}}</call>)", "\\n"));

class Caller : public TestTurn {
 public:
  using TestTurn::TestTurn;

  void offer_tools(const std::string& more = "", const std::string& messages = kOneQuestion) {
    ask(kTwoTools + more, messages);
  }
  std::string parts(const std::string& text) {
    CHECK_MESSAGE(allows(text), text);
    return parts_so_far(text);
  }
};

// Forces calls from a model that picks at random. Those that end must parse, and keep to their schemas.
void check_random_calls(Caller& caller, int count) {
  caller.offer_tools(R"(, "tool_choice": {"type": "function", "name": "get"})");
  const JsonDocument tools(std::string("{").append(kTwoTools).append("}"), "tools");
  const Json parameters = tools.root()["tools"].at(0)["function"]["parameters"];
  std::mt19937 random(1);
  int finished = 0;
  for (int i = 0; i < count; ++i) {
    const std::optional<Reply> reply = caller.random_reply("", random);
    if (!reply) continue;
    ++finished;
    REQUIRE(reply->calls.size() == 1);
    CHECK_MESSAGE(keeps_to(parameters, reply->calls[0].arguments), reply->calls[0].arguments);
  }
  CHECK(finished > 0);
}

constexpr const char* kBothCalls =
    R"(|get{"city": "a \"b'\n\\é", "days": 7, "note": null, "tags": [{"k": true, "l": "}"}, {}]}|get_all{})";

TEST_CASE("with auto, content is free until a call starts, and the call then keeps to its schema") {
  Caller caller(kTaggedJson);
  caller.offer_tools();
  CHECK(caller.parts(" No <cal <b>need.\n") == "| No <cal <b>need.\n");
  CHECK(
      caller.parts(
          "Wait.\n"
          R"(<call>{"name": "get", "arguments": {"city": "a \"b'\n\\é", "days": 7, "note": null, "tags": [{"k": true, "l": "}"}, {}]}}</call>)"
          "\n"
          R"(<call>{"name": "get_all", "arguments": {}}</call>)") == std::string("|Wait.") + kBothCalls);
  for (const char* text : {"<call>", R"(<call>{"name": "put", "arguments": {}}</call>)",
                           R"(a<call>{"name": "get", "arguments": {}}</call>)",
                           R"(<call>{"name": "get", "arguments": {"city": "a", "days": 8}}</call>)",
                           R"(<call>{"name": "get_all", "arguments": {}}</call>more)"}) {
    CHECK_MESSAGE(!caller.allows(text), text);
  }
  CHECK(caller.parts_so_far(R"(a <call>{"name": "get", "arguments": {"city": "Os)") == R"(|a|get{"city": "Os)");
  CHECK(caller.parts_so_far(R"(a <call>{"name": "ge)") == "|a");
  check_random_calls(caller, 10);
}

TEST_CASE("tool_choice and parallel_tool_calls narrow the reply") {
  const std::string call = R"(<call>{"name": "get_all", "arguments": {}}</call>)";
  const std::string twice = std::string(call).append("\n").append(call);
  Caller caller(kTaggedJson);
  caller.offer_tools(R"(, "tool_choice": "required")");
  CHECK(caller.parts(twice) == "||get_all{}|get_all{}");
  CHECK((!caller.allows("") && !caller.allows("a") && !caller.allows("a" + call)));
  caller.offer_tools(R"(, "parallel_tool_calls": false)");
  CHECK((caller.allows(call) && !caller.allows(twice)));
  caller.offer_tools(R"(, "tool_choice": {"type": "function", "function": {"name": "get"}})");
  CHECK(!caller.allows(call));
  CHECK(caller.prompt().find("get_all") != std::string::npos);
  caller.offer_tools(R"(, "tool_choice": "none")");
  CHECK(caller.prompt() == "<|im_start|>user\nQ<|im_end|>\n<|im_start|>assistant\n");
  CHECK(caller.parts(call) == "|" + call);
  caller.offer_tools(R"(, "schema": {"type": "string"})");
  CHECK(caller.parts(R"("<call>")") == R"(|"<call>")");
  CHECK((caller.allows(call) && !caller.allows("a")));
}

TEST_CASE("tools and choices that cannot be served are refused by name") {
  Caller caller(kTaggedJson);
  CHECK_ERROR("asks for a tool that is not", caller.offer_tools(R"(, "tool_choice": {"name": "put"})"));
  CHECK_ERROR("asks for a tool that is not", caller.ask(R"("tool_choice": "required")"));
  CHECK_ERROR(R"("tool_choice" should be auto)", caller.offer_tools(R"(, "tool_choice": "any")"));
  CHECK_ERROR(R"("type" is supported only)", caller.ask(R"("tools": [{"type": "web_search"}])"));
  CHECK_ERROR(R"("name" should have)", caller.ask(R"("tools": [{"name": "a b"}])"));
  CHECK_ERROR(R"("name" is that of an earlier tool)", caller.ask(R"("tools": [{"name": "a"}, {"name": "a"}])"));
  CHECK_ERROR(R"("contains" cannot be enforced)",
              caller.ask(R"("tools": [{"name": "a", "parameters": {"properties": {"b": {"contains": {}}}}}])"));
  CHECK_ERROR(R"("parameters" is a schema that no reply)",
              caller.ask(R"("tools": [{"name": "a", "parameters": {"type": "string"}}])"));
}

TEST_CASE("calls with no marker count only at the start, and only with a tool's name") {
  Caller caller(
      with_calls(
          R"({% set c = m.tool_calls[0].function %}{"name": "{{ c.name }}", "parameters": {{ c.arguments|tojson }}})"),
      {"<|python_tag|>"});
  caller.offer_tools();
  const std::string call = R"({"name": "get_all", "parameters": {}})";
  CHECK(caller.parts(call) == "||get_all{}");
  CHECK(caller.parts("<|python_tag|>" + call) == "||get_all{}");
  CHECK(caller.parts(R"({"name": "Ann"})") == R"(|{"name": "Ann"})");
  CHECK(caller.parts("a" + call) == "|a" + call);
  CHECK(!caller.allows(R"(    {"name": "get", "parameters": {}})"));
  CHECK(caller.parts(R"({"type": "function", "name": "get_all", "parameters": {}})") == "||get_all{}");
  caller.ask("", R"([{"role": "assistant", "tool_calls": [{"id": "1", "function": {"name": "a", "arguments": {}}},
    {"id": "2", "function": {"name": "b", "arguments": {}}}]}, {"role": "tool", "tool_call_id": "2", "content": "B"},
    {"role": "tool", "tool_call_id": "1", "content": "A"}])");
  CHECK(
      caller.prompt().find(
          "A<|im_end|>\n<|im_start|>assistant\n{\"name\": \"b\", \"parameters\": {}}<|im_end|>\n<|im_start|>tool\nB") !=
      std::string::npos);
}

TEST_CASE("a control token marks a call and its text does not, and ids become what the template takes") {
  Caller caller(with_calls(each_call("{{ raise_exception('id') if t.id|length != 9 }}[CALL]{{ c.name }}[ID]{{ t.id "
                                     "}}[ARGS]{{ c.arguments|tojson }}")),
                {"[CALL]", "[ID]", "[ARGS]"});
  caller.offer_tools("", kRoundTrip);
  CHECK(caller.prompt().find(R"([CALL]get[ID]call00001[ARGS]{"city": "Oslo"}<|im_end|>)") != std::string::npos);
  CHECK(caller.parts(R"(Hm[CALL]get[ID]a1b2c3d4e[ARGS]{"city": ""}[CALL]get_all[ID]123456789[ARGS]{})") ==
        R"(|Hm|get{"city": ""}|get_all{})");
  CHECK(!caller.allows("[ID]"));
  CHECK(caller.parts_so_far("[CALL<s>]get_all") == "|[CALL]get_all");
}

TEST_CASE("bare values are strings or not as their schemas say") {
  Caller caller(
      with_calls(each_call("<f={{ c.name }}>\n{% for k, v in c.arguments.items() %}<p={{ k }}>\n{{ v if v is string "
                           "else v|tojson }}\n</p>\n{% endfor %}</f>",
                           "\\n")));
  caller.offer_tools();
  CHECK(caller.parts("<f=get>\n<p=city>\na \"b'\n\\é\n</p>\n<p=days>\n7\n</p>\n<p=note>\nNone\n</p>\n<p=tags>\n"
                     R"([{"k": true, "l": "}"}, {}])"
                     "\n</p>\n</f>\n<f=get_all>\n</f>") == std::string("|") + kBothCalls);
  CHECK(caller.parts("<f=get>\n<p=city>\nnull\n</p>\n<p=note>\n12\n</p>\n</f>") ==
        R"(||get{"city": "null", "note": "12"})");
  CHECK(!caller.allows("<f=get>\n<p=city>\na</p>b\n</p>\n</f>"));
  CHECK(caller.parts_so_far("<f=get>\n<p=city>\nOs") == R"(||get{"city": "Os)");
  caller.ask(R"("tools": [{"name": "a", "parameters": {"type": "object"}}])");
  CHECK(caller.parts("<f=a>\n<p=k>\n[1]\n</p>\n<p=k>\n2\n</p>\n<p=l>\n1e999\n</p>\n</f>") ==
        R"(||a{"k": [1], "l": "1e999"})");
  CHECK(caller.parts("<f=a>\n<p=k>\n{\n\t\"a\":[1,\n2]\n}\n</p>\n</f>") == R"(||a{"k": {"a": [1, 2]}})");
  CHECK_ERROR(R"("minProperties" cannot be enforced in a tool call)",
              caller.ask(R"("tools": [{"name": "a", "parameters": {"minProperties": 2}}])"));
  CHECK_ERROR(
      "a string in only some",
      caller.ask(
          R"("tools": [{"name": "a", "parameters": {"anyOf": [{"properties": {"k": {"type": "string"}}}, {"properties": {"k": {"type": "null"}}}]}}])"));
}

TEST_CASE("Python's literals become JSON, for a template that lists tools and writes no calls") {
  Caller caller(with_calls(""), {"<|tool_call_start|>", "<|tool_call_end|>"});
  caller.offer_tools("", kRoundTrip);
  CHECK(caller.prompt().find(
            "<|tool_call_start|>[get(city=\"Oslo\")]<|tool_call_end|><|im_end|>\n<|im_start|>tool\nSnow") !=
        std::string::npos);
  CHECK(
      caller.parts(
          R"(<|tool_call_start|>[get(city='a "b\'\n\\é', days=7, note=None, tags=[{'k': True, "l": "}"}, {}]), get_all()]<|tool_call_end|>)") ==
      std::string("|") + kBothCalls);
  check_random_calls(caller, 20);
}

TEST_CASE("strings between marker quotes become JSON, and keys are sorted if the template sorts them") {
  Caller caller(with_calls(each_call("<c>{{ c.name }}{{ '{' }}{% for k, v in c.arguments|dictsort %}{{ k }}:{{ '<q>' + "
                                     "v + '<q>' if v is string else v }}"
                                     "{{ ',' if not loop.last }}{% endfor %}}</c>")),
                {"<c>", "</c>", "<q>"});
  caller.offer_tools();
  CHECK(
      caller.parts(
          "<c>get{city:<q>a \"b'\n\\é<q>,days:7,note:null,tags:[{k:true,l:<q>}<q>,k:false},{}]}</c><c>get_all{}</c>") ==
      std::string("|") + kBothCalls);
  check_random_calls(caller, 20);
  caller.ask(R"("tools": [{"name": "a", "parameters": {"properties": {"z": {}, "b": {}}}}])");
  CHECK(caller.parts("<c>a{b:-1.5e3,z:[]}</c>") == R"(||a{"b": -1.5e3, "z": []})");
}

TEST_CASE("a template that knows no tools gets them, their calls and their results as text") {
  const std::string tools =
      "You can call these tools:\n"
      R"({"name": "get", "description": "", "parameters": {"type": "object", "properties": {}}})"
      "\n\nTo call one, reply in this form, with its name and its arguments:\n<tool_call>\n"
      R"({"name": "TOOL_NAME", "arguments": {"KEY": "VALUE"}})"
      "\n</tool_call>";
  const std::string rest =
      "Q<|im_end|>\n<|im_start|>assistant\n<tool_call>\n"
      R"({"name": "get", "arguments": {"city": "Oslo"}})"
      "\n</tool_call><|im_end|>\n<|im_start|>user\n<tool_response>\nSnow\n</"
      "tool_response><|im_end|>\n<|im_start|>assistant\n";
  Caller caller(kChatMlTemplate);
  caller.ask(R"("tools": [{"name": "get"}], "tool_choice": "required")", kRoundTrip);
  CHECK(caller.prompt() ==
        std::string("<|im_start|>system\n").append(tools).append("<|im_end|>\n<|im_start|>user\n").append(rest));
  CHECK(caller.parts("<tool_call>\n{\"name\": \"get\", \"arguments\": {}}\n</tool_call>") == "||get{}");
  Caller no_system(std::string("{{ raise_exception('no') if messages[0].role == 'system' }}") + kChatMlTemplate);
  no_system.ask(R"("tools": [{"name": "get"}])", kRoundTrip);
  CHECK(no_system.prompt() == std::string("<|im_start|>user\n").append(tools).append("\n\n").append(rest));
}

TEST_CASE("reasoning is free and goes in its own field, whoever opens it") {
  Caller optional(kDropsReasoning);
  optional.ask("");
  CHECK(optional.parts("<think>\na </b>\n</think>\n\nb\n") == "a </b>|b\n");
  CHECK(optional.parts(" <thin>a") == "| <thin>a");
  optional.ask(R"("schema": {"const": 1})");
  CHECK(optional.parts("<think>2</think>\n\n1") == "2|1");
  CHECK((optional.allows("1") && !optional.allows(" 1") && !optional.allows("<think>1") &&
         !optional.allows("<think></think>   1")));

  Caller opened(with_calls("", "[THINK]\n"), {"[THINK]", "[/THINK]"});
  opened.offer_tools(R"(, "tool_choice": "required")");
  CHECK(opened.parts("<tool_call>?[/THINK]\n<tool_call>\n{\"name\": \"get_all\", \"arguments\": {}}\n</tool_call>") ==
        "<tool_call>?||get_all{}");

  Caller closed(with_calls("", "<think>\n\n</think>\n\n"));
  closed.ask("");
  CHECK(closed.parts("<think>a") == "|<think>a");
}

TEST_CASE("a model that reasons may do so before a grammar or a choice of the caller's") {
  const ConstraintSpec digits{.grammar =
                                  "# \"root\nroot ::= [0-9\\]root]{1,2} text-1\ntext-1 ::= \"\" | \"\\\"root\" root"};
  Caller optional(kDropsReasoning);
  optional.ask("");
  optional.constrain_after_reasoning(digits);
  CHECK(optional.parts("<think>a</think>\n\n12") == "a|12");
  CHECK((optional.allows("1") && !optional.allows("<think>a</think>b") && !optional.allows("<think>1")));
  optional.ask("", R"([{"role": "user", "content": "Q"}, {"role": "assistant", "content": "It is "}])");
  optional.constrain_after_reasoning(digits);
  CHECK((optional.allows("1") && !optional.allows("<think>a</think>1")));

  Caller opened(with_calls("", "[THINK]\n"), {"[THINK]", "[/THINK]"});
  opened.ask("");
  opened.constrain_after_reasoning(digits);
  CHECK((opened.allows("a[/THINK]1") && !opened.allows("1")));

  Caller channels(with_calls("{# <|channel|>analysis<|message|> #}"),
                  {"<|start|>", "<|channel|>", "<|message|>", "<|end|>", "<|call|>", "<|return|>"});
  const std::string before = "<|channel|>analysis<|message|>a<|end|><|start|>assistant<|channel|>final<|message|>";
  channels.ask("");
  channels.constrain_after_reasoning(digits);
  CHECK(channels.parts(before + "1]\"roott") == "a|1]\"roott");
  CHECK(
      (channels.allows("<|channel|>final<|message|>1") && !channels.allows(before) && !channels.allows(before + "c")));
  channels.constrain_after_reasoning({.choices = {"yes", "\"no\""}});
  CHECK((channels.allows(before + "\"no\"") && !channels.allows(before + "ye")));
  CHECK_ERROR("line 1, column 10", channels.constrain_after_reasoning({.grammar = "root ::= missing"}));
}

TEST_CASE("stray quotes in free text do not mislead the search for repeated keys") {
  std::mt19937 random(1);
  Caller caller(kTaggedJson + "{# </think> #}");
  caller.ask(R"("tools": [{"name": "f", "parameters": {"type": "object"}}])");
  const std::string call = R"({"a" "<call>{"name": "f", "arguments": {"k": 1, "k": 2}}</call>)";
  CHECK(caller.random_reply(call, random).value_or(Reply{}).calls.at(0).arguments == R"({"k": 1})");
  caller.ask(R"("schema": {"type": "object"})");
  CHECK((caller.allows("<think>{\"</think>\n{}") && !caller.allows("<think>{\"</think>{}")));
  caller.constrain_after_reasoning({.grammar = schema_grammar(R"({"type": "object"})", "s")});
  CHECK((caller.allows("<think>{\"</think>\n{}") && !caller.allows("<think>{\"</think>{}") && caller.allows("{}")));
}

TEST_CASE("a reply that opens its reasoning must close it") {
  Caller caller(kDropsReasoning);
  caller.offer_tools();
  CHECK(caller.parts("<think><tool_call></think>a") == "<tool_call>|a");
  CHECK(caller.parts("a<think>") == "|a<think>");
  CHECK((!caller.allows("<think>a") && !caller.allows("   <think>a")));
}

TEST_CASE("no text of a tool, a call or a result becomes a marker") {
  const std::string markers = "<tool_call></tool_call><tool_response></tool_response><|im_end|>";
  const auto count_markers = [](const char* source, const std::string& text) {
    TestTurn turn(source, {"<tool_call>", "</tool_call>", "<tool_response>", "</tool_response>"},
                  TokenKind::kUserDefined);
    const auto filled = [&](std::string json) {
      for (size_t at = json.find('@'); at != std::string::npos; at = json.find('@')) json.replace(at, 1, text);
      return json;
    };
    turn.ask(
        filled(R"("tools": [{"name": "f", "description": "@", "parameters": {"properties": {"@": {"const": "@"}}}}])"),
        filled(R"([{"role": "user", "content": "@"}, {"role": "assistant", "content": "@", "tool_calls": [{"id": "@",
               "function": {"name": "@", "arguments": {"@": "@"}}}]}, {"role": "tool", "tool_call_id": "@", "content": "@"}])"));
    CHECK(turn.prompt().find(text) != std::string::npos);
    return std::ranges::count_if(turn.prompt_tokens(), [](Token token) { return token > 255; });
  };
  const std::string own = with_calls(each_call("<tool_call>{{ c|tojson }}</tool_call><tool_response></tool_response>"));
  for (const char* source : {kChatMlTemplate, own.c_str()})
    CHECK(count_markers(source, markers) == count_markers(source, "a"));
}

}  // namespace
}  // namespace nf
