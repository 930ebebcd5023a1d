// host/messages.cpp: reads roles and contents.
#include "host/messages.h"

#include <algorithm>
#include <cctype>

namespace nf {
namespace {

ChatRole role_of(const Json& role) {
  std::string name(role.string());
  std::transform(name.begin(), name.end(), name.begin(), [](unsigned char c) { return std::tolower(c); });
  if (name == "system" || name == "developer") return ChatRole::kSystem;
  if (name == "user") return ChatRole::kUser;
  if (name == "assistant") return ChatRole::kAssistant;
  role.fail("must be system, user or assistant");
}

std::string text_of(const Json& content) {
  if (!content.is_array()) return std::string(content.string());
  std::string text;
  for (const Json part : content) {
    if (part["type"].string("text") != "text") part["type"].fail("must be text");
    text += part["text"].string();
  }
  return text;
}

}  // namespace

Messages::Messages(const Json& json) {
  const Json list = json.is_object() ? json["messages"] : json;
  if (!list.is_array() || list.size() == 0) list.fail(R"(must be a list like [{"role": "user", "content": "Hello"}])");
  for (const Json message : list) {
    if (message["tool_calls"].size() != 0) message["tool_calls"].fail("cannot be laid out: only text can");
    const ChatRole role = role_of(message["role"]);
    messages_.emplace_back(role, text_of(message["content"]));
  }
}

std::vector<ChatMessage> Messages::list() const {
  std::vector<ChatMessage> list;
  list.reserve(messages_.size());
  for (const auto& [role, content] : messages_) list.push_back({role, content});
  return list;
}

}  // namespace nf
