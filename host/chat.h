// host/chat.h: conversations, from a JSON list of messages to the tokens in a context.
#pragma once

#include "host/json.h"
#include "host/session.h"
#include "tokenizer/chat.h"

namespace nf {

// [{"role": "user", "content": "Hello"}, ...], or an object whose "messages" is that. A content may also be a list of
// text parts.
class Messages {
 public:
  explicit Messages(const Json& json);
  std::vector<ChatMessage> list() const;  // their texts stay in this object

 private:
  std::vector<std::pair<ChatRole, std::string>> messages_;
};

// Each failure is an ApiError. The model must outlive this.
class Chat {
 public:
  // With no name, the format is the one that the model's template has.
  explicit Chat(const nf_model& model, std::string_view format = {}, bool thinking = true);

  // The messages, and then the opening of the assistant's turn.
  std::vector<Token> tokens(Span<const ChatMessage> messages, bool after_reply = false) const;
  // Evaluates them. A sequence that is not empty is taken to end with a reply, which is first closed in the format's
  // own way: so the model's end token goes, even if the evaluation then fails.
  void prompt(nf_context* context, Span<const ChatMessage> messages) const;

 private:
  const nf_model& model_;
  ChatFormat format_;
  bool thinking_;
};

}  // namespace nf
