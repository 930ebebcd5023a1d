// host/chat/chat.h: conversations, from messages to the tokens in a context.
#pragma once

#include "host/chat/messages.h"
#include "host/session.h"
#include "tokenizer/chat.h"

namespace nf {

// Each failure is an ApiError. The model must outlive this.
class Chat {
 public:
  // With no name, the format is the one that the model's template has.
  explicit Chat(const nf_model& model, std::string_view format = {}, bool thinking = true);

  // The messages, and then the opening of the assistant's turn.
  std::vector<Token> tokens(Span<const ChatMessage> messages, bool after_reply = false) const;
  // Evaluates them. A sequence that is not empty is taken to end with a reply, which is first closed in the format's
  // own way: so the model's end token goes. After a failure the sequence is as it was.
  void prompt(nf_context* context, Span<const ChatMessage> messages) const;

 private:
  const nf_model& model_;
  ChatFormat format_;
  bool thinking_;
};

}  // namespace nf
