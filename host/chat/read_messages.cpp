// host/chat/read_messages.cpp: reads a conversation's JSON, and refuses by name whatever else could change a reply.
#include <algorithm>

#include "host/chat/json_value.h"
#include "host/chat/messages.h"
#include "host/text/utf8.h"

namespace nf {
namespace {

using jinja::Value;
using Keys = std::initializer_list<std::string_view>;

// The fields of a request that a flag can give.
constexpr std::pair<std::string_view, const char*> kFlags[] = {{"max_tokens", "-n"},
                                                               {"max_completion_tokens", "-n"},
                                                               {"n_predict", "-n"},
                                                               {"temperature", "--temp"},
                                                               {"top_k", "--top-k"},
                                                               {"top_p", "--top-p"},
                                                               {"min_p", "--min-p"},
                                                               {"repeat_penalty", "--repeat-penalty"},
                                                               {"seed", "-s"},
                                                               {"stop", "--stop"},
                                                               {"ignore_eos", "--ignore-eos"}};

// Clients write out fields that they do not use.
bool asks_nothing(const std::string& key, const Json& value) {
  switch (value.kind()) {
    case Json::Kind::kNull:
      return true;
    case Json::Kind::kBool:
      return value.boolean() ? key == "parallel_tool_calls" : key == "logprobs";
    case Json::Kind::kNumber:
      return key == "n" ? value.number() == "1"
                        : (key == "frequency_penalty" || key == "presence_penalty") && value.real().mantissa == 0;
    case Json::Kind::kString:
      return value.string().empty() || (key == "tool_choice" && value.string() == "auto");
    default:
      return value.size() == 0 ||
             (key == "response_format" && value.is_object() && value.size() == 1 && value["type"].string("") == "text");
  }
}

// A member by its key in either letter case.
Json member_named(const Json& object, std::string_view key) {
  Json result = object[key];
  bool seen = false;
  for (const Json member : object) {
    if (lower_case(member.key()) != key) continue;
    if (std::exchange(seen, true)) member.fail("appears twice");
    result = member;
  }
  return result;
}

// `known` are those that are read, and those that cannot change a reply.
void refuse_others(const Json& object, Keys known, const std::string& complaint) {
  for (const Json member : object) {
    const std::string key = lower_case(member.key());
    if (std::find(known.begin(), known.end(), key) != known.end() || asks_nothing(key, member)) continue;
    std::string remedy = ": remove it";
    for (const auto& [field, flag] : kFlags) {
      if (field == key) remedy.append(", and give ").append(flag);
    }
    member.fail(complaint + remedy);
  }
}

Role role_of(const Json& role) {
  const std::string name = lower_case(role.string());
  if (name == "system" || name == "developer") return Role::kSystem;
  if (name == "user") return Role::kUser;
  if (name == "assistant") return Role::kAssistant;
  if (name == "tool") return Role::kTool;
  role.fail("must be system, user, assistant or tool");
}

std::string content_text(const Json& content) {
  if (!content.is_array()) return std::string(content.string());
  std::string text;
  for (const Json part : content) {
    if (const Json type = member_named(part, "type"); lower_case(type.string("text")) != "text")
      type.fail("must be text");
    refuse_others(part, {"type", "text", "cache_control"}, "is not supported in a part of a message");
    text += member_named(part, "text").string();
  }
  return text;
}

// A list of objects, or null.
Json objects_named(const Json& object, std::string_view key) {
  Json list = member_named(object, key);
  if (list.found() && !list.is_array()) list.fail("should be a list");
  for (const Json element : list) {
    if (!element.is_object()) element.fail("should be an object");
  }
  return list;
}

// OpenAI's API gives a call's arguments as JSON text, and templates expect what that text holds. Its client sends a
// call back with notes of its own, which a template that prints the whole call must not see.
Value call_of(const Json& call, bool parses_arguments) {
  jinja::Entries entries = template_value(call, kFromCall).entries();
  std::erase_if(entries, [](const auto& entry) {
    return entry.first == Value(U"index") || entry.first == Value(U"parsed_arguments");
  });
  if (const Json function = call["function"]; function.is_object()) {
    put(entries, U"function", call_of(function, parses_arguments));
  } else if (call["name"].string().empty()) {
    call["name"].fail("is empty");
  } else if (const Json arguments = call["arguments"]; parses_arguments && arguments.is_string()) {
    try {
      const std::string_view text = arguments.string();
      put(entries, U"arguments",
          template_value(JsonDocument(std::string(text.empty() ? "{}" : text), "it").root(), kFromCall));
    } catch (const Error& error) {
      arguments.fail(std::string("is not JSON: ") + error.what());
    }
  }
  return entries;
}

Message message_of(const Json& json) {
  const Role role = role_of(member_named(json, "role"));
  refuse_others(json,
                {"role", "content", "name", "tool_calls", "tool_call_id", "reasoning_content", "reasoning", "thinking",
                 "id", "cache_control", "parsed"},
                "is not supported in a message");
  Message message{role};
  const auto add = [&](std::string_view key, const Json& text) {
    if (!text.string("").empty()) put(message.fields, jinja::decode(key), template_value(text, kFromMessage));
  };
  for (const char* key : {"name", "tool_call_id", "reasoning"}) add(key, member_named(json, key));
  for (const char* key : {"reasoning", "thinking", "reasoning_content"}) {  // templates read it by either name
    for (const char* alias : {"reasoning_content", "thinking"}) add(alias, member_named(json, key));
  }
  const Json calls = objects_named(json, "tool_calls");
  if (calls.size() != 0 && role != Role::kAssistant) calls.fail("belongs in a message of the assistant's");
  for (const Json call : calls) {
    message.calls.push_back(call_of(call, true));
    message.spelled_calls.push_back(call_of(call, false));
  }
  const Json content = member_named(json, "content");
  const bool needs_content = message.calls.empty() && find(message.fields, U"reasoning_content") == nullptr;
  if (content.found() || needs_content) message.content = Message::of(role, content_text(content)).content;
  return message;
}

void read_chat_request(const Json& request, Messages& messages) {
  const bool wants_no_tools =
      member_named(request, "tool_choice").is_string() && member_named(request, "tool_choice").string() == "none";
  refuse_others(
      request,
      {"messages", "tools", wants_no_tools ? "tool_choice" : "tools", "chat_template_kwargs", "add_generation_prompt",
       "continue_final_message", "model", "id", "user", "metadata", "store", "stream", "stream_options"},
      R"(is not supported beside "messages")");
  if (const Json tools = objects_named(request, "tools"); tools.size() != 0 && !wants_no_tools)
    messages.tools = template_value(tools, kFromTool);
  messages.variables = read_template_variables(member_named(request, "chat_template_kwargs"));
  messages.chosen_ending = read_ending(request);
}

}  // namespace

Messages Messages::read(const Json& json) {
  const Json list = json.is_object() ? member_named(json, "messages") : json;
  if (!list.is_array() || list.size() == 0) list.fail(R"(must be a list like [{"role": "user", "content": "Hello"}])");
  Messages messages;
  if (json.is_object()) read_chat_request(json, messages);
  for (const Json message : list) messages.list.push_back(message_of(message));
  return messages;
}

std::optional<Messages::Ending> read_ending(const Json& request) {
  const Json opens = member_named(request, "add_generation_prompt");
  const Json continues = member_named(request, "continue_final_message");
  if (opens.boolean(false) && continues.boolean(false)) continues.fail(R"(contradicts "add_generation_prompt")");
  if (continues.boolean(false)) return Messages::Ending::kContinued;
  if (!opens.found() && !continues.found()) return {};
  return opens.boolean(true) ? Messages::Ending::kNewTurn : Messages::Ending::kClosed;
}

jinja::Entries read_template_variables(const Json& object) {
  if (!object.found()) return {};
  if (!object.is_object()) object.fail(R"(should be an object like {"enable_thinking": false})");
  for (const char* key : {"messages", "tools", "add_generation_prompt"}) {
    if (!object[key].absent()) object[key].fail(R"(belongs beside "chat_template_kwargs", not in it)");
  }
  return template_value(object, kFromMessage).entries();
}

}  // namespace nf
