// host/chat/turn_test.cpp: prompts with tools, the grammar of a reply, and its parts.
#include "host/chat/turn.h"

#include "host/schema/shapes.h"
#include "runtime/grammar/repeated_keys.h"
#include "testing/chat.h"
#include "testing/grammar.h"
#include "testing/outside.h"
#include "testing/session.h"

namespace nf {
namespace {

constexpr const char* kTwoTools = R"("tools": [
  {"type": "function", "function": {"name": "get", "description": "Gets", "parameters": {"type": "object", "properties": {
    "city": {"type": "string"}, "days": {"type": "integer", "minimum": 1, "maximum": 7}, "note": {"type": ["string", "null"]},
    "tags": {"type": "array", "items": {"type": "object", "additionalProperties": {"type": ["boolean", "string"]}}}}, "required": ["city"]}}},
  {"type": "function", "name": "get_all"}])";
constexpr const char* kOneQuestion = R"([{"role": "user", "content": "Q"}])";
constexpr const char* kRoundTrip =
    R"([{"role": "user", "content": "Q"}, {"role": "assistant", "content": null, "parsed": {"a": 1},
  "tool_calls": [{"id": "call_1", "index": 0, "type": "function", "function": {"name": "get", "arguments": "{\"city\": \"Oslo\"}",
  "parsed_arguments": {"city": "Oslo"}}}]}, {"role": "tool", "tool_call_id": "call_1", "content": "Snow"}])";

// A template that lists tools, and writes a message's calls with `calls`.
std::string with_calls(const std::string& calls, const std::string& ending = "") {
  return std::string(
             "{{ tools|tojson if tools }}{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content or '' }}{% if "
             "m.tool_calls %}")
      .append(calls)
      .append("{% endif %}<|im_end|>\n{% endfor %}{% if add_generation_prompt %}<|im_start|>assistant\n")
      .append(ending)
      .append("{% endif %}");
}
std::string each_call(const std::string& call, const std::string& joint = "") {
  return std::string("{% for t in m.tool_calls %}{% set c = t.function %}")
      .append(call)
      .append("{{ '")
      .append(joint)
      .append("' if not loop.last }}{% endfor %}");
}
const std::string kTaggedJson =
    with_calls(each_call(R"(<call>{"name": "{{ c.name }}", "arguments": {{ c.arguments|tojson }}}</call>)", "\\n"));

// A vocabulary of single bytes and markers, with no weights.
class Caller {
 public:
  explicit Caller(const std::string& source, const std::vector<std::string>& controls = {})
      : disk_(file_of(source, controls)) {}

  void ask(const std::string& fields, const std::string& messages = kOneQuestion) {
    const JsonDocument request(std::string("{").append(fields).append("}"), "r");
    TurnOptions options = TurnOptions::read(request.root());
    options.schema = request.root()["schema"];
    turn_.emplace(chat_.turn(Messages::read(JsonDocument(messages, "m").root()), options));
    constraint_.reset();
    if (!turn_->grammar.empty()) constraint_.emplace(model_.handle().tokenizer, turn_->grammar);
  }
  void offer_tools(const std::string& more = "", const std::string& messages = kOneQuestion) {
    ask(kTwoTools + more, messages);
  }

  std::string prompt() const { return detokenize(model_.handle(), turn_->prompt, NF_NO_BOS | NF_SPECIAL); }
  Reasoning reasoning() const { return chat_.reasoning(turn_->prompt); }
  bool allows(const std::string& text) { return !constraint_ || constraint_->accepts(text); }

  // The parts of a whole reply, which the grammar must allow.
  std::string parts(const std::string& text) {
    CHECK_MESSAGE(allows(text), text);
    return parts_so_far(text);
  }
  std::string parts_so_far(const std::string& text) const {
    const Tokens tokens = tokenize(model_.handle(), text, NF_NO_BOS | NF_SPECIAL);
    std::string streamed = summary(parse(tokens, 1));
    for (const size_t lag : {size_t{3}, tokens.size()}) CHECK(summary(parse(tokens, lag)) == streamed);
    return streamed;
  }

  // It leans toward the tokens that close things. Nothing if it has not ended in time.
  std::optional<Reply> random_reply(std::mt19937& random) {
    constraint_->reset();
    Tokens reply;
    while (!constraint_->may_end()) {
      Tokens allowed = constraint_->allowed();
      if (repeats_key(constraint_->tokenizer(), reply, '"')) std::erase(allowed, '"');
      if (reply.size() == 300) return {};
      const Token liked = random() % 8 == 0 ? allowed.back() : "\"\"'':]}<\\,1\n"[random() % 12];
      reply.push_back(std::ranges::binary_search(allowed, liked) ? liked : allowed[random() % allowed.size()]);
      check(constraint_->advance(reply.back()));
    }
    return parse(reply, 1);
  }

 private:
  static FileBytes file_of(const std::string& source, const std::vector<std::string>& controls) {
    MadeUpVocabulary vocabulary = MadeUpVocabulary::bpe();
    vocabulary.texts["tokenizer.chat_template"] = source;
    vocabulary.ids["eos_token_id"] = static_cast<uint32_t>(vocabulary.add("</s>", TokenKind::kControl));
    vocabulary.ids["bos_token_id"] = static_cast<uint32_t>(vocabulary.add("<s>", TokenKind::kControl));
    for (const char* marker : {"<|im_start|>", "<|im_end|>"}) vocabulary.add(marker, TokenKind::kControl);
    for (const std::string& marker : controls) vocabulary.add(marker, TokenKind::kControl);
    const std::string bytes = vocabulary.file();
    return {bytes.begin(), bytes.end()};
  }

  static std::string summary(const Reply& reply) {
    std::string text = std::string(reply.reasoning).append("|").append(reply.content);
    for (const ToolCall& call : reply.calls) text.append("|").append(call.name).append(call.arguments);
    return text;
  }

  // The reply as its deltas give it, when text comes only after every `lag` tokens.
  Reply parse(const Tokens& tokens, size_t lag) const {
    ReplyParser parser = turn_->parser;
    Reply sum;
    const auto add = [&](const ReplyParser::Deltas& deltas) {
      for (const auto& [kind, text, call] : deltas) {
        using Kind = ReplyDelta::Kind;
        if (kind == Kind::kCall) sum.calls.emplace_back();
        (kind == Kind::kReasoning ? sum.reasoning
         : kind == Kind::kContent ? sum.content
         : kind == Kind::kCall    ? sum.calls.at(call).name
                                  : sum.calls.at(call).arguments) += text;
      }
    };
    Decoder decoder(model_.handle().tokenizer);
    std::string text;
    for (size_t i = 0; i < tokens.size(); ++i) {
      add(parser.add_token(tokens[i]));
      check(decoder.push(tokens[i], [&](Text part) { text += view(part); }));
      if ((i + 1) % lag == 0 || i + 1 == tokens.size()) add(parser.add_text(std::exchange(text, {})));
    }
    add(parser.finish());
    CHECK(summary(sum) == summary(parser.reply()));
    return sum;
  }

  ModelOnDisk disk_;
  LoadedModel model_{disk_.path()};
  Chat chat_{model_.handle()};
  std::optional<Turn> turn_;
  std::optional<TestConstraint> constraint_;
};

// Forces calls from a model that picks at random. Those that end must parse, and keep to their schemas.
void check_random_calls(Caller& caller, int count) {
  caller.offer_tools(R"(, "tool_choice": {"type": "function", "name": "get"})");
  const JsonDocument tools(std::string("{").append(kTwoTools).append("}"), "tools");
  const Json parameters = tools.root()["tools"].at(0)["function"]["parameters"];
  std::mt19937 random(1);
  for (int i = 0; i < count; ++i) {
    const std::optional<Reply> reply = caller.random_reply(random);
    if (!reply) continue;
    REQUIRE(reply->calls.size() == 1);
    INFO(reply->calls[0].arguments);
    schema::Budget budget;
    CHECK(schema::Shapes(parameters, budget)
              .admits({parameters}, JsonDocument(reply->calls[0].arguments, "a").root(), schema::Reading::kNarrow));
  }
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
  CHECK((optional.reasoning().opening == "<think>" && optional.reasoning().closing == "</think>"));
  CHECK(optional.parts("<think>\na </b>\n</think>\n\nb\n") == "a </b>|b\n");
  CHECK(optional.parts(" <thin>a") == "| <thin>a");
  optional.ask(R"("schema": {"const": 1})");
  CHECK(optional.parts("<think>2</think>\n\n1") == "2|1");
  CHECK((optional.allows("1") && !optional.allows(" 1") && !optional.allows("<think>1") &&
         !optional.allows("<think></think>   1")));

  Caller opened(with_calls("", "[THINK]\n"), {"[THINK]", "[/THINK]"});
  opened.offer_tools(R"(, "tool_choice": "required")");
  CHECK((opened.reasoning().opening.empty() && opened.reasoning().closing == "[/THINK]"));
  CHECK(opened.parts("<tool_call>?[/THINK]\n<tool_call>\n{\"name\": \"get_all\", \"arguments\": {}}\n</tool_call>") ==
        "<tool_call>?||get_all{}");

  Caller closed(with_calls("", "<think>\n\n</think>\n\n"));
  closed.ask("");
  CHECK(closed.reasoning().closing.empty());
  CHECK(closed.parts("<think>a") == "|<think>a");
}

TEST_CASE("each family's own template gives its layout" *
          doctest::skip(lacks_file(kTestData, "templates/Qwen3.5-4B.jinja"))) {
  struct Family {
    const char* file;
    std::vector<std::string> controls;
    std::string reply;  // JSON stands for the arguments
  };
  const std::string hermes = "<tool_call>\n{\"name\": \"get\", \"arguments\": JSON}\n</tool_call>";
  const std::string xml =
      "<tool_call>\n<function=get>\n<parameter=city>\nOslo\n</parameter>\n<parameter=days>\n2\n</parameter>\n</"
      "function>\n</tool_call>";
  const std::string python = R"(<|tool_call_start|>[get(city="Oslo", days=2)]<|tool_call_end|>)";
  const std::vector<std::string> mistral{"[TOOL_CALLS]", "[ARGS]", "[CALL_ID]", "[THINK]", "[/THINK]"};
  const std::vector<std::string> lfm{"<|tool_call_start|>", "<|tool_call_end|>"};
  const std::vector<std::string> deepseek{"<｜end▁of▁sentence｜>"};
  const Family families[] = {
      {"meta-llama-Llama-3.1-8B-Instruct", {"<|eot_id|>"}, R"({"name": "get", "parameters": JSON})"},
      {"meta-llama-Llama-3.2-3B-Instruct", {"<|eot_id|>"}, R"({"name": "get", "parameters": JSON})"},
      {"mistralai-Mistral-Nemo-Instruct-2407", mistral,
       R"([TOOL_CALLS][{"name": "get", "arguments": JSON, "id": "a1b2c3d4e"}])"},
      {"Mistral-Small-3.2-24B-Instruct-2506", mistral, "[TOOL_CALLS]get[CALL_ID]a1b2c3d4e[ARGS]JSON"},
      {"mistralai-Ministral-3-14B-Reasoning-2512", mistral, "[THINK]Hm[/THINK][TOOL_CALLS]get[ARGS]JSON"},
      {"HuggingFaceTB-SmolLM3-3B", {}, "<think>Hm</think>\n" + hermes},
      {"Qwen-Qwen2.5-7B-Instruct", {}, hermes},
      {"Qwen-Qwen3-0.6B", {}, "<think>\nHm\n</think>\n\n" + hermes},
      {"Qwen3-Coder", {}, xml},
      {"Qwen3.5-4B", {}, "Hm\n</think>\n\n" + xml},
      {"deepseek-ai-DeepSeek-V3.1", deepseek,
       "<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>get<｜tool▁sep｜>JSON<｜tool▁call▁end｜><｜tool▁calls▁end｜>"},
      {"deepseek-ai-DeepSeek-R1-Distill-Qwen-32B", deepseek,
       "<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>function<｜tool▁sep｜>get\n```json\nJSON\n```<｜tool▁call▁end｜><"
       "｜tool▁calls▁end｜>"},
      {"moonshotai-Kimi-K2",
       {},
       "<|tool_calls_section_begin|><|tool_call_begin|>functions.get:12<|tool_call_argument_begin|>JSON<|tool_call_end|"
       "><|tool_calls_section_end|>"},
      {"GLM-4.7-Flash",
       {},
       "Hm</think><tool_call>get<arg_key>city</arg_key><arg_value>Oslo</arg_value><arg_key>days</arg_key><arg_value>2</"
       "arg_value></tool_call>"},
      {"google-gemma-4-31B-it",
       {"<turn|>", "<|tool_response>", "<|tool_call>", "<tool_call|>", "<|\"|>"},
       R"(<|tool_call>call:get{city:<|"|>Oslo<|"|>,days:2}<tool_call|>)"},
      {"google-gemma-2-2b-it", {"<end_of_turn>"}, hermes},
      {"LFM2-8B-A1B", lfm, python},
      {"LFM2.5-Instruct", lfm, python},
      {"LFM2.5-8B-A1B", lfm, "<think>Hm</think>" + python},
      {"openai-gpt-oss-120b",
       {"<|start|>", "<|channel|>", "<|message|>", "<|constrain|>", "<|end|>", "<|call|>", "<|return|>"},
       "<|channel|>analysis<|message|>Hm<|end|><|start|>assistant<|channel|>commentary to=functions.get "
       "<|constrain|>json<|message|>JSON"},
      {"ibm-granite-granite-3.3-2B-Instruct",
       {"<|tool_call|>", "<|end_of_text|>"},
       R"(<|tool_call|>[{"name": "get", "arguments": JSON}])"},
      {"ibm-granite-granite-4.0", {"<|end_of_text|>"}, hermes},
      {"microsoft-Phi-3.5-mini-instruct", {"<|end|>"}, hermes},
  };
  const std::string json = R"({"city": "Oslo", "days": 2})";
  for (const Family& family : families) {
    INFO(std::string(family.file));
    Caller caller(read_file(outside_file(kTestData, std::string("templates/").append(family.file).append(".jinja"))),
                  family.controls);
    std::string reply = family.reply;
    if (const size_t at = reply.find("JSON"); at != std::string::npos)
      reply = reply.substr(0, at).append(json).append(reply.substr(at + 4));
    REQUIRE(error_of([&] { caller.offer_tools("", kRoundTrip); }) == "no error");
    for (const char* part : {"get_all", "Oslo", "Snow"}) CHECK(caller.prompt().find(part) != std::string::npos);
    caller.offer_tools();
    CHECK(caller.parts(reply) ==
          std::string(reply.find("Hm") != std::string::npos ? "Hm" : "").append("||get").append(json));
    if (reply.starts_with("<|channel|>"))
      CHECK(caller.parts("<|channel|>analysis<|message|>a<|end|><|start|>assistant<|channel|>final<|message|>b") ==
            "a|b");
  }
}

}  // namespace
}  // namespace nf
