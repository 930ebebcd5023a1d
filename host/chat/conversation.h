// host/chat/conversation.h: the tokens of a chat so far, from which each turn's request is made.
#pragma once

#include "host/chat/chat.h"
#include "host/serve/request.h"

namespace nf {

class Conversation {
 public:
  Conversation(const Chat& chat, Mode mode) : chat_(&chat), digest_(Sequence::first_digest(mode)) {}

  // `settings` with the whole conversation as its prompt: the turns so far, these messages, and the opening of a reply.
  Request request(Span<const ChatMessage> messages, Request settings) const {
    const size_t kept = tokens_.size() - (chat_->ends_with_end_token(tokens_) ? 1 : 0);
    const std::vector<Token> turn = chat_->tokens(messages, !tokens_.empty());
    settings.origins.assign(origins_.data(), origins_.data() + kept);
    settings.prompt.assign(tokens_.data(), tokens_.data() + kept);
    settings.prompt.insert(settings.prompt.end(), turn.begin(), turn.end());
    return settings;
  }
  // Goes on from what came of such a request.
  void accept(const Completion& completion) {
    const Sequence& sequence = completion.sequence();
    tokens_.assign(sequence.tokens().begin(), sequence.tokens().end());
    origins_.assign(sequence.origins().begin(), sequence.origins().end());
    digest_ = sequence.digest();
    replies_.emplace_back(completion.text);
  }

  const std::vector<Token>& tokens() const { return tokens_; }
  const std::vector<Origin>& origins() const { return origins_; }
  const Digest& digest() const { return digest_; }
  const std::vector<std::string>& replies() const { return replies_; }

 private:
  const Chat* chat_;
  std::vector<Token> tokens_;
  std::vector<Origin> origins_;
  Digest digest_;
  std::vector<std::string> replies_;
};

}  // namespace nf
