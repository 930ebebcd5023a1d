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
  return std::string(view(Messages(JsonDocument(json, "m.json").root()).list().at(0).content));
}

TEST_CASE("a field that could change the reply is refused by name") {
  CHECK_ERROR(R"("tools" is not supported)", text_with(R"("tools": [{}],)"));
  CHECK_ERROR(R"("response_format" is not)", text_with(R"("response_format": {"type": "json_object"},)"));
  CHECK_ERROR("and give -n", text_with(R"("max_tokens": 5,)"));
  CHECK_ERROR("and give --temp", text_with(R"("temperature": 0,)"));
  CHECK_ERROR("and give --stop", text_with(R"("stop": ["x"],)"));
  CHECK_ERROR(R"("system" is not)", text_with(R"("system": "Be brief.",)"));
  CHECK_ERROR(R"("n" is not)", text_with(R"("n": 2,)"));
  CHECK_ERROR(R"("add_generation_prompt" is not)", text_with(R"("add_generation_prompt": false,)"));
  CHECK_ERROR(R"("name" is not supported in a message)", text_with("", R"("name": "Ann",)"));
  CHECK_ERROR(R"("reasoning_content" is not)", text_with("", R"("reasoning_content": "so",)"));
  CHECK_ERROR(R"("image_url" is not supported in a part)", text_with("", "", R"("image_url": {"url": "x"},)"));
  CHECK_ERROR("appears twice", text_with("", R"("role": "system",)"));
}

TEST_CASE("a field that asks for nothing is accepted") {
  CHECK(text_with(R"("model": "m", "stream": true, "tools": [], "tool_choice": "auto", "n": 1, "stop": null,
                     "presence_penalty": 0.0, "logprobs": false, "response_format": {"type": "text"},)",
                  R"("refusal": null, "tool_calls": [], "reasoning_content": "",)",
                  R"("cache_control": {"type": "ephemeral"},)") == "a");
}

}  // namespace
}  // namespace nf
