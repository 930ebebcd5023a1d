// host/chat/messages.cpp: reads roles and contents, and refuses by name whatever else could change a reply.
#include "host/chat/messages.h"

#include <algorithm>

#include "host/text/utf8.h"

namespace nf {
namespace {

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
      return key == "logprobs" && !value.boolean();
    case Json::Kind::kNumber:
      return key == "n" ? value.number() == "1"
                        : (key == "frequency_penalty" || key == "presence_penalty") && value.real().mantissa == 0;
    case Json::Kind::kString:
      return value.string().empty() || (key == "tool_choice" && (value.string() == "none" || value.string() == "auto"));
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

ChatRole role_of(const Json& role) {
  const std::string name = lower_case(role.string());
  if (name == "system" || name == "developer") return ChatRole::kSystem;
  if (name == "user") return ChatRole::kUser;
  if (name == "assistant") return ChatRole::kAssistant;
  role.fail("must be system, user or assistant");
}

std::string text_of(const Json& content) {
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

}  // namespace

Messages::Messages(const Json& json) {
  const Json list = json.is_object() ? member_named(json, "messages") : json;
  if (!list.is_array() || list.size() == 0) list.fail(R"(must be a list like [{"role": "user", "content": "Hello"}])");
  if (json.is_object()) {
    refuse_others(json, {"messages", "model", "id", "user", "metadata", "store", "stream", "stream_options"},
                  R"(is not supported beside "messages")");
  }
  for (const Json message : list) {
    const ChatRole role = role_of(member_named(message, "role"));
    refuse_others(message, {"role", "content", "id", "cache_control"}, "is not supported in a message");
    messages_.emplace_back(role, text_of(member_named(message, "content")));
  }
}

std::vector<ChatMessage> Messages::list() const {
  std::vector<ChatMessage> list;
  list.reserve(messages_.size());
  for (const auto& [role, content] : messages_) list.push_back({role, content});
  return list;
}

}  // namespace nf
