// host/chat/messages.h: the messages of a conversation, from JSON.
#pragma once

#include <string>
#include <utility>
#include <vector>

#include "host/json/json.h"
#include "tokenizer/chat.h"

namespace nf {

// [{"role": "user", "content": "Hello"}, ...], or an object whose "messages" is that. A content may also be a list of
// text parts. Any other field that could change the reply is an Error that names it.
class Messages {
 public:
  explicit Messages(const Json& json);
  std::vector<ChatMessage> list() const;  // their texts stay in this object

 private:
  std::vector<std::pair<ChatRole, std::string>> messages_;
};

}  // namespace nf
