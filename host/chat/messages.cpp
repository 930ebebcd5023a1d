// host/chat/messages.cpp: messages as transformers hands them to a template.
#include "host/chat/messages.h"

#include <algorithm>

namespace nf {

using jinja::Value;

Message Message::of(Role role, std::string_view text) {
  return {role, jinja::decode(text, role == Role::kTool ? kFromResult : kFromMessage)};
}

Messages::Ending Messages::ending() const {
  const bool goes_on = !list.empty() && list.back().role == Role::kAssistant && list.back().calls.empty();
  return chosen_ending.value_or(goes_on ? Ending::kContinued : Ending::kNewTurn);
}

Value Messages::as_value(Dialect dialect) const {
  const Value roles[] = {U"system", U"user", U"assistant", U"tool"};
  const Value role_key = U"role";
  const Value content_key = U"content";
  jinja::Items items;
  for (const Message& message : list) {
    jinja::Entries entries;
    entries.reserve(message.fields.size() + 3);
    entries.emplace_back(role_key, roles[static_cast<size_t>(message.role)]);
    if (message.content || dialect.empty_content) entries.emplace_back(content_key, message.content.value_or(U""));
    entries.insert(entries.end(), message.fields.begin(), message.fields.end());
    if (!message.calls.empty())
      entries.emplace_back(U"tool_calls", dialect.spelled_calls ? message.spelled_calls : message.calls);
    items.emplace_back(std::move(entries));
  }
  return items;
}

bool Messages::differs_in(Dialect dialect) const {
  const auto lacks_content = [](const Message& message) { return !message.content; };
  const auto spells_calls = [](const Message& message) { return message.calls != message.spelled_calls; };
  return (!dialect.empty_content || std::ranges::any_of(list, lacks_content)) &&
         (!dialect.spelled_calls || std::ranges::any_of(list, spells_calls));
}

bool Messages::has(Source source) const {
  if (source == kFromTool) return tools.is_true();
  return std::any_of(list.begin(), list.end(), [source](const Message& message) {
    if (source == kFromCall) return !message.calls.empty();
    return message.role == Role::kTool && message.content && !jinja::strip(*message.content).empty();
  });
}

}  // namespace nf
