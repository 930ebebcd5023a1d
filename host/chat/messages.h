// host/chat/messages.h: a conversation, as the values that a chat template is given.
#pragma once

#include "host/chat/jinja/value.h"
#include "host/json/json.h"

namespace nf {

// The mark on each character of a prompt. Only the template's own can become a marker. Roles count as its own, since
// there are only four, and templates spell markers with them.
enum Source : jinja::Mark { kFromTemplate, kFromMessage, kFromTool, kFromCall, kFromResult, kSources };

enum class Role : uint8_t { kSystem, kUser, kAssistant, kTool };

struct Message {
  Role role = Role::kUser;
  std::optional<jinja::String> content{};
  jinja::Entries fields{};       // the others, such as `reasoning_content` and `tool_call_id`
  jinja::Items calls{};          // in OpenAI's form, with their arguments as a dict
  jinja::Items spelled_calls{};  // the same as they were given, perhaps with their arguments as JSON text

  static Message of(Role role, std::string_view text);
};

struct Messages {
  enum class Ending : uint8_t {
    kNewTurn,    // the assistant's turn is opened
    kContinued,  // the last message goes on
    kClosed,     // nothing follows the last message
  };
  // Templates disagree on how a message with tool calls is written.
  struct Dialect {
    bool empty_content = false;  // a message with no content has ""
    bool spelled_calls = false;
  };

  // [{"role": "user", "content": "Hello"}, ...], or a request whose "messages" is that, as docs/chat.md describes. Any
  // field that could change the reply and is not read is an Error that names it.
  static Messages read(const Json& json);

  // By default, a last message of the assistant's goes on, unless it calls a tool.
  Ending ending() const;
  jinja::Value as_value(Dialect dialect) const;
  // Whether each thing that the dialect does changes a message.
  bool differs_in(Dialect dialect) const;
  // Whether it has any text of kFromTool, kFromCall or kFromResult.
  bool has(Source source) const;

  std::vector<Message> list{};
  jinja::Value tools = jinja::Value::none();
  jinja::Entries variables{};
  std::optional<Ending> chosen_ending{};
};

// From a request's `add_generation_prompt` and `continue_final_message`.
std::optional<Messages::Ending> read_ending(const Json& request);
// The members of `chat_template_kwargs`.
jinja::Entries read_template_variables(const Json& object);

}  // namespace nf
