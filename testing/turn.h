// testing/turn.h: a chat template over single bytes and markers, with no weights, for turns with tools.
#pragma once

#include <random>

#include "host/chat/turn.h"
#include "testing/grammar.h"
#include "testing/session.h"

namespace nf {

inline constexpr const char* kOneQuestion = R"([{"role": "user", "content": "Q"}])";

// A ChatML template that lists tools, writes the calls of a message `m` with `calls`, and ends a prompt with `ending`.
std::string with_calls(const std::string& calls, const std::string& ending = "");
// Template text that writes `call` for each call `t`, whose function is `c`.
std::string each_call(const std::string& call, const std::string& joint = "");
bool keeps_to(const Json& schema, const std::string& json);

// A parser that breaks one of its promises throws std::logic_error.
class TestTurn {
 public:
  // Those of the markers that are known to end a reply are control tokens in any case.
  explicit TestTurn(const std::string& source, const std::vector<std::string>& markers = {},
                    TokenKind kind = TokenKind::kControl);

  // `fields` are members of a request, and one named "schema" is that of the content.
  void ask(const std::string& fields, const std::string& messages = kOneQuestion);

  // In place of the turn's own grammar.
  void constrain_after_reasoning(const ConstraintSpec& constraint);

  const Chat& chat() const { return chat_; }
  const Tokenizer& tokenizer() const { return model_.handle().tokenizer; }
  Tokens tokens_of(const std::string& text) const { return tokenize(model_.handle(), text, NF_NO_BOS | NF_SPECIAL); }
  std::string text_of(const Tokens& tokens) const {
    return detokenize(model_.handle(), tokens, NF_NO_BOS | NF_SPECIAL);
  }
  const Tokens& prompt_tokens() const { return turn_->prompt; }
  std::string prompt() const { return text_of(turn_->prompt); }

  bool allows(const std::string& text) { return !constraint_ || constraint_->accepts(text); }
  // It is parsed three times, with the text lagging behind the tokens by different amounts.
  Reply parse(const Tokens& tokens) const;
  // As "reasoning|content|name{arguments}|name{arguments}".
  std::string parts_so_far(const std::string& text) const;
  // A walk through the grammar that takes each token of `wish` if it can, and then leans toward those that close
  // things. Nothing if it has not ended in time.
  std::optional<Reply> random_reply(const std::string& wish, std::mt19937& random);

 private:
  Reply parse(const Tokens& tokens, size_t lag) const;

  ModelOnDisk disk_;
  LoadedModel model_{disk_.path()};
  Chat chat_{model_.handle()};
  std::optional<Turn> turn_;
  std::optional<TestConstraint> constraint_;
  Messages::Ending ending_{};
  bool distinct_keys_ = false;
};

}  // namespace nf
