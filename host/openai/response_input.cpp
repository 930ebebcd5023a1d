// host/openai/response_input.cpp: the input items of Responses, rewritten as the messages of Chat Completions.
#include "host/openai/assistant_turn.h"

namespace nf::openai {
namespace {

// Several items, such as reasoning, a text and calls, make one message of the assistant's.
struct InputMessage {
  std::string role;
  std::optional<std::string> content{};
  std::string reasoning{};
  std::string call_id{};             // that it answers
  std::vector<std::string> calls{};  // as JSON
};

std::string joined_text(const Json& content) {
  if (!content.is_array()) return std::string(content.string());
  std::string text;
  for (const Json part : content) {
    if (!among({"input_text", "output_text", "reasoning_text"}, part["type"].string()))
      part["type"].fail("should be input_text or output_text, since models take only text");
    text += part["text"].string();
  }
  return text;
}

// The last message, if the item can be its next part, or else a new one.
InputMessage& assistant_message(std::vector<InputMessage>& messages, bool is_call) {
  const bool goes_on = !messages.empty() && messages.back().role == "assistant" &&
                       (is_call || (!messages.back().content && messages.back().calls.empty()));
  return goes_on ? messages.back() : messages.emplace_back(InputMessage{"assistant"});
}

void add_input_item(const Json& item, std::vector<InputMessage>& messages) {
  const std::string_view type = item["type"].string("message");
  if (type == "message") {
    const std::string role(item["role"].string());
    if (!among({"system", "developer", "user", "assistant"}, role))
      item["role"].fail("should be system, developer, user or assistant");
    (role == "assistant" ? assistant_message(messages, false) : messages.emplace_back(InputMessage{role})).content =
        joined_text(item["content"]);
  } else if (type == "reasoning") {
    if (item["content"].found()) assistant_message(messages, false).reasoning += joined_text(item["content"]);
  } else if (type == "function_call") {
    JsonWriter call;
    call.begin_object().member("id", item["call_id"].string()).member("type", "function").key("function");
    call.begin_object().member("name", item["name"].string()).member("arguments", item["arguments"].string());
    assistant_message(messages, true).calls.push_back(call.end_object().end_object().text());
  } else if (type == "function_call_output") {
    messages.push_back({"tool", joined_text(item["output"]), "", std::string(item["call_id"].string())});
  } else {
    item["type"].fail("should be message, reasoning, function_call or function_call_output");
  }
}

}  // namespace

Messages read_response_input(Fields& fields) {
  std::vector<InputMessage> messages;
  if (const std::string_view text = fields.take("instructions").string(""); !text.empty())
    messages.push_back({"system", std::string(text)});
  const Json input = fields.take("input");
  if (input.is_array()) {
    for (const Json item : input) add_input_item(item, messages);
  } else {
    messages.push_back({"user", std::string(input.string())});
  }
  if (messages.empty()) input.fail("is empty");

  JsonWriter json;
  json.begin_array();
  for (const InputMessage& message : messages) {
    json.begin_object().member("role", message.role);
    if (message.content || message.calls.empty()) json.member("content", message.content.value_or(""));
    json.member("reasoning_content", message.reasoning).member("tool_call_id", message.call_id);
    json.key("tool_calls").begin_array();
    for (const std::string& call : message.calls) json.raw(call);
    json.end_array().end_object();
  }
  return Messages::read(JsonDocument(json.end_array().text(), "the input as messages").root());
}

}  // namespace nf::openai
