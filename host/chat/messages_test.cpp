// host/chat/messages_test.cpp: the fields of a request, a message and a part.
#include "host/chat/messages.h"

#include <doctest/doctest.h>

#include "testing/files.h"

namespace nf {
namespace {

// The text of one message, with more members in the request, the message and its part.
std::string text_with(const std::string& request, const std::string& message = "", const std::string& part = "") {
  const std::string json =
      "{" + request + R"("Messages": [{)" + message + R"("Role": "user", "content": [{)" + part + R"("TEXT": "a"}]}]})";
  return jinja::encode(Messages::read(JsonDocument(json, "m.json").root()).list.at(0).content.value());
}

TEST_CASE("a field that could change the reply is refused by name") {
  CHECK_ERROR(R"("tool_choice" is not supported)", text_with(R"("tool_choice": "required",)"));
  CHECK_ERROR(R"("response_format" is not)", text_with(R"("response_format": {"type": "json_object"},)"));
  CHECK_ERROR("and give -n", text_with(R"("max_tokens": 5,)"));
  CHECK_ERROR("and give --temp", text_with(R"("temperature": 0,)"));
  CHECK_ERROR("and give --stop", text_with(R"("stop": ["x"],)"));
  CHECK_ERROR(R"("system" is not)", text_with(R"("system": "Be brief.",)"));
  CHECK_ERROR(R"("n" is not)", text_with(R"("n": 2,)"));
  CHECK_ERROR(R"("audio" is not supported in a message)", text_with("", R"("audio": {"id": "a"},)"));
  CHECK_ERROR(R"("image_url" is not supported in a part)", text_with("", "", R"("image_url": {"url": "x"},)"));
  CHECK_ERROR("appears twice", text_with("", R"("role": "system",)"));
}

TEST_CASE("tools, calls and variables of the wrong form are named") {
  CHECK_ERROR(R"("tools" should be a list)", text_with(R"("tools": {"a": 1},)"));
  CHECK_ERROR("should be an object", text_with(R"("tools": ["f"],)"));
  CHECK_ERROR(R"("a" appears twice)", text_with(R"("tools": [{"a": 1, "a": 2}],)"));
  CHECK_ERROR("belongs beside", text_with(R"("chat_template_kwargs": {"messages": []},)"));
  CHECK_ERROR("contradicts", text_with(R"("add_generation_prompt": true, "continue_final_message": true,)"));
  CHECK_ERROR("of the assistant's", text_with("", R"("tool_calls": [{"name": "f"}],)"));
  const JsonDocument call(R"([{"role": "assistant", "tool_calls": [{"name": "f", "arguments": "{a"}]}])", "m.json");
  CHECK_ERROR(R"("arguments" is not JSON)", Messages::read(call.root()));
}

TEST_CASE("a field that asks for nothing is accepted") {
  CHECK(text_with(R"("model": "m", "stream": true, "tools": [], "tool_choice": "auto", "n": 1, "stop": null,
                     "presence_penalty": 0.0, "logprobs": false, "response_format": {"type": "text"},)",
                  R"("refusal": null, "tool_calls": [], "reasoning_content": "",)",
                  R"("cache_control": {"type": "ephemeral"},)") == "a");
}

}  // namespace
}  // namespace nf
