// host/chat/conversation.h: the messages of a chat so far, from which each turn's request is made.
#pragma once

#include <algorithm>

#include "host/chat/chat.h"
#include "host/serve/request.h"

namespace nf {

class Conversation {
 public:
  Conversation(const Chat& chat, Mode mode, Messages opening)
      : chat_(&chat), mode_(mode), messages_(std::move(opening)), digest_(Sequence::first_digest(mode)) {}

  const Messages& messages() const { return messages_; }
  Messages with(std::string_view user_text) const {
    Messages more = messages_;
    more.list.push_back(Message::of(Role::kUser, user_text));
    more.chosen_ending = {};
    return more;
  }

  // `settings` with what the template gives for `messages` as its prompt. Tokens that are as they were generated keep
  // that origin, so that they need not run again; but not in hybrid, where an origin changes the logits.
  Request request(const Messages& messages, Request settings) const {
    settings.prompt = chat_->tokens(messages);
    if (settings.prompt.empty()) throw Error("the chat template gives no text", Code::kUnsupported);
    settings.constraint = chat_->after_reasoning(std::move(settings.constraint), settings.prompt, messages.ending());
    const auto shared = std::ranges::mismatch(tokens_, settings.prompt).in1 - tokens_.begin();
    if (mode_ != Mode::kHybrid) settings.origins.assign(origins_.begin(), origins_.begin() + shared);
    return settings;
  }
  // Goes on from what came of such a request.
  void accept(Messages messages, const Completion& completion) {
    const Message reply = Message::of(Role::kAssistant, completion.text);
    if (messages.ending() == Messages::Ending::kContinued) {
      std::optional<jinja::String>& start = messages.list.back().content;
      start = start.value_or(U"") + *reply.content;
    } else {
      messages.list.push_back(reply);
    }
    messages_ = std::move(messages);
    const Sequence& sequence = completion.sequence();
    tokens_.assign(sequence.tokens().begin(), sequence.tokens().end());
    origins_.assign(sequence.origins().begin(), sequence.origins().end());
    digest_ = sequence.digest();
    replies_.emplace_back(completion.text);
  }

  // Of the last turn's context.
  const std::vector<Token>& tokens() const { return tokens_; }
  const std::vector<Origin>& origins() const { return origins_; }
  const Digest& digest() const { return digest_; }
  const std::vector<std::string>& replies() const { return replies_; }

 private:
  const Chat* chat_;
  Mode mode_;
  Messages messages_;
  std::vector<Token> tokens_;
  std::vector<Origin> origins_;
  Digest digest_;
  std::vector<std::string> replies_;
};

}  // namespace nf
