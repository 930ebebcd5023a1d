// host/chat/tools/published_templates_test.cpp: each family's own template writes calls, and we must read them back.
#include "testing/outside.h"
#include "testing/turn.h"

namespace nf {
namespace {

// The keys are in alphabetical order, since some templates sort them.
constexpr const char* kForecastTools = R"("tools": [
  {"type": "function", "function": {"name": "get", "description": "Gets", "parameters": {"type": "object", "properties": {
    "city": {"type": "string", "description": "a"}, "days": {"type": "integer", "description": "a", "maximum": 7},
    "fast": {"type": "boolean", "description": "a"}, "limits": {"type": "object", "description": "a", "properties": {
      "low": {"type": "number", "description": "a"}, "unit": {"type": "string", "description": "a"}}},
    "tags": {"type": "array", "description": "a", "items": {"type": "string"}}}, "required": ["city"]}}},
  {"type": "function", "function": {"name": "get_all", "description": "Gets all", "parameters": {"type": "object", "properties": {}}}}])";
constexpr const char* kForecastArguments =
    R"({"city": "Tromsø, N", "days": 7, "fast": true, "limits": {"low": -1.5, "unit": "C"}, "tags": ["a", "12"]})";

// Whatever looks like <|this|>, <｜this｜>, <|this>, <this|> or [THIS], and the tags of reasoning.
std::vector<std::string> markers_in(std::string_view source) {
  std::vector<std::string> markers;
  if (source.find("</think>") != std::string_view::npos) markers = {"<think>", "</think>"};
  for (size_t at = 0; (at = source.find_first_of("<[", at)) != std::string_view::npos; ++at) {
    const size_t end = source.find_first_of("<>[] \n'{", at + 1);
    if (end == std::string_view::npos || source[end] != (source[at] == '<' ? '>' : ']')) continue;
    const std::string_view name = source.substr(at + 1, end - at - 1);
    const bool is_marker =
        source[at] == '<'
            ? name.find('|') != std::string_view::npos || name.starts_with("｜")
            : name.size() > 3 && name.find_first_not_of("/_ABCDEFGHIJKLMNOPQRSTUVWXYZ") == std::string_view::npos;
    if (is_marker) markers.emplace_back(source.substr(at, end + 1 - at));
  }
  return markers;
}

std::string forecast_conversation(bool has_two_calls, bool has_results) {
  std::string json = R"([{"role": "user", "content": "Q"}, {"role": "assistant", "tool_calls": [)";
  json.append(R"({"id": "a1b2c3d4e", "type": "function", "function": {"name": "get", "arguments": )")
      .append(kForecastArguments);
  json += has_two_calls
              ? R"(}}, {"id": "f1g2h3i4j", "type": "function", "function": {"name": "get_all", "arguments": {}}}]})"
              : "}}]}";
  if (has_results)
    json +=
        R"(, {"role": "tool", "tool_call_id": "a1b2c3d4e", "content": "Snow"}, {"role": "tool", "tool_call_id": "f1g2h3i4j", "content": "Rain"})";
  return json += ']';
}

// What the template writes for the calls, from the end of the prompt to the end of the reply.
std::string own_rendering(const TestTurn& turn, bool has_two_calls) {
  const auto render = [&](const std::string& messages, const char* opens_turn) {
    std::string request =
        std::string(R"({"add_generation_prompt": )").append(opens_turn).append(", ").append(kForecastTools);
    request.append(R"(, "messages": )").append(messages) += '}';
    return turn.chat().encode(turn.chat().render(Messages::read(JsonDocument(request, "r").root())).text);
  };
  const Tokens whole = render(forecast_conversation(has_two_calls, false), "false");
  const Tokens prompt = render(kOneQuestion, "true");
  const auto start = std::ranges::mismatch(whole, prompt).in1;
  const auto ends = [&](Token token) { return turn.tokenizer().ends_generation(token); };
  std::string text = turn.text_of({start, std::find_if(start, whole.end(), ends)});
  if (text.ends_with("<|message_sep|>\n\n")) text.resize(text.rfind('<'));  // GigaChat's
  // A template may open the reasoning in a prompt, and leave it out of a message that has none.
  const ConstraintSpec lazy = turn.chat().after_reasoning({.choices = {"a"}}, prompt, Messages::Ending::kNewTurn);
  const bool is_open = lazy.opening.empty() && text.find(lazy.start_after) == std::string::npos;
  return is_open ? lazy.start_after + text : text;
}

struct PublishedTemplate {
  const char* name;
  size_t own_calls;        // the most that it writes in one message, up to two
  const char* reply = "";  // one that its models write, if the template does not; JSON stands for the arguments
  std::vector<std::string> markers{};  // of the vocabulary, beyond those in the template
};

void check_reply(TestTurn& turn, const std::string& reply, const std::string& parts) {
  CHECK_MESSAGE(turn.allows(reply), reply);
  CHECK(turn.parts_so_far(reply) == parts);
}

void check_template(const PublishedTemplate& published, TokenKind kind) {
  INFO(std::string(published.name));
  const std::string source =
      read_file(outside_file(kTestData, std::string("templates/").append(published.name).append(".jinja")));
  std::vector<std::string> markers = markers_in(source);
  markers.insert(markers.end(), published.markers.begin(), published.markers.end());
  TestTurn turn(source, markers, kind);
  REQUIRE(error_of([&] { turn.ask(kForecastTools, forecast_conversation(true, true)); }) == "no error");
  for (const char* part : {"Gets all", "Tromsø", "Snow", "Rain"})
    CHECK_MESSAGE(turn.prompt().find(part) != std::string::npos, std::string(part));

  turn.ask(kForecastTools);
  const std::string call = std::string("||get") + kForecastArguments;
  if (published.own_calls >= 1) check_reply(turn, own_rendering(turn, false), call);
  if (published.own_calls >= 2) check_reply(turn, own_rendering(turn, true), call + "|get_all{}");
  std::string reply = published.reply;
  if (const size_t at = reply.find("JSON"); at != std::string::npos) reply.replace(at, 4, kForecastArguments);
  if (!reply.empty()) check_reply(turn, reply, std::string(reply.find("Hm") != std::string::npos ? "Hm" : "") + call);
}

TEST_CASE("the calls that each family's template writes keep to our grammar, and parse to what was called" *
          doctest::skip(lacks_file(kTestData, "templates/Qwen3.5-4B.jinja"))) {
  const char* const usual = "<tool_call>\n{\"name\": \"get\", \"arguments\": JSON}\n</tool_call>";
  const char* const python =
      R"(<|tool_call_start|>[get(city="Tromsø, N", days=7, fast=True, limits={"low": -1.5, "unit": "C"}, tags=["a", "12"])]<|tool_call_end|>)";
  const char* const kimi =
      "<|tool_calls_section_begin|><|tool_call_begin|>functions.get:12<|tool_call_argument_begin|>JSON<|tool_call_end|>"
      "<|tool_calls_section_end|>";
  const char* const deepseek =
      "Hm</"
      "think><｜tool▁calls▁begin｜><｜tool▁call▁begin｜>function<｜tool▁sep｜>get\n```json\nJSON\n```<"
      "｜tool▁call▁end｜><｜tool▁calls▁end｜>";
  const std::vector<std::string> lfm{"<|tool_call_start|>", "<|tool_call_end|>"};
  const PublishedTemplate templates[] = {
      {"meta-llama-Llama-3.1-8B-Instruct", 1, R"(<|python_tag|>{"name": "get", "parameters": JSON})"},
      {"meta-llama-Llama-3.2-3B-Instruct", 1},
      {"meta-llama-Llama-3.3-70B-Instruct", 1},
      {"NousResearch-Hermes-3-Llama-3.1-8B-tool_use", 2},
      {"meetkai-functionary-medium-v3.1", 2},
      {"openbmb-MiniCPM5-1B", 2},
      {"Bielik-11B-v3.0-Instruct", 2},
      {"mistralai-Mistral-Nemo-Instruct-2407", 2},
      {"Mistral-Small-3.2-24B-Instruct-2506", 2},
      {"unsloth-mistral-Devstral-Small-2507", 2},
      {"mistralai-Ministral-3-14B-Reasoning-2512", 2, "[THINK]Hm[/THINK][TOOL_CALLS]get[ARGS]JSON"},
      {"HuggingFaceTB-SmolLM3-3B", 0, usual},
      {"Qwen-Qwen2.5-7B-Instruct", 2},
      {"Qwen-QwQ-32B", 2},
      {"Qwen-Qwen3-0.6B", 2,
       "<think>\nHm\n</think>\n\n<tool_call>\n{\"name\": \"get\", \"arguments\": JSON}\n</tool_call>"},
      {"Qwen3-Coder", 2},
      {"Qwen3.5-4B", 2},
      {"deepseek-ai-DeepSeek-V3.1", 2},
      {"deepseek-ai-DeepSeek-R1-Distill-Qwen-32B", 2},
      {"deepseek-ai-DeepSeek-R1-Distill-Llama-8B", 0, deepseek},
      {"moonshotai-Kimi-K2", 0, kimi},
      {"Kimi-K2-Instruct", 0, kimi},
      {"Kimi-K2-Thinking", 0, kimi},
      {"GLM-4.7-Flash", 2},
      {"GigaChat3-10B-A1.8B", 1},
      {"GigaChat3.1-10B-A1.8B", 1},
      {"google-gemma-2-2b-it", 0, usual},
      {"google-gemma-4-31B-it", 2},
      {"LFM2-8B-A1B", 0, python, lfm},
      {"LFM2.5-Instruct", 0, python, lfm},
      {"LFM2.5-8B-A1B", 2, python},
      {"LFM2.5-VL", 2},
      {"openai-gpt-oss-120b",
       1,
       "<|channel|>analysis<|message|>Hm<|end|><|start|>assistant<|channel|>commentary to=functions.get "
       "<|constrain|>json<|message|>JSON",
       {"<|constrain|>"}},
      {"llm-jp-llm-jp-4.1-8b-thinking", 1},
      {"ibm-granite-granite-3.3-2B-Instruct", 0, R"(<|tool_call|>[{"name": "get", "arguments": JSON}])"},
      {"ibm-granite-granite-4.0", 2},
      {"ibm-granite-granite-4.1", 2},
      {"microsoft-Phi-3.5-mini-instruct", 0, usual},
  };
  // Files differ on whether a marker is a control token or has text.
  for (const PublishedTemplate& published : templates) {
    for (const TokenKind kind : {TokenKind::kControl, TokenKind::kUserDefined}) check_template(published, kind);
  }
}

}  // namespace
}  // namespace nf
