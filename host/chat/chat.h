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
  // A final end token is dropped before the next turn, so that the format can close the reply in its own way.
  bool ends_with_end_token(Span<const Token> tokens) const {
    return !tokens.empty() && model_.ends_generation(tokens.back());
  }
  // Evaluates the messages. A sequence that is not empty is taken to end with a reply. A failure leaves it unchanged.
  void prompt(nf_context* context, Span<const ChatMessage> messages) const;

 private:
  const nf_model& model_;
  ChatFormat format_;
  bool thinking_;
};

}  // namespace nf
