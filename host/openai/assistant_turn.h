// host/openai/assistant_turn.h: what Chat Completions and Responses share: a conversation's prompt, and its reply.
#pragma once

#include "host/chat/reply_parser.h"
#include "host/openai/generation.h"

namespace nf::openai {

// What the two endpoints spell in their own ways, each with the request's field that holds it.
struct TurnFields {
  Json effort;
  const char* effort_field;
  Json schema;  // of the content, or null
  const char* schema_field;
  Messages messages;
  const char* messages_field;
};

// Reads the tools and the template's fields too, and gives the generation its prompt and constraint.
ReplyParser prepare_turn(Call& call, Generation& generation, TurnFields turn);

// One choice, split into reasoning, content and calls as it comes.
class ReplyReader {
 public:
  ReplyReader(const nf_model& model, ReplyParser parser) : model_(model), parser_(std::move(parser)) {}

  Outcome read(Generation& generation, const std::function<void(const ReplyDelta&)>& take);

  const Reply& reply() const { return parser_.reply(); }
  size_t reasoning_tokens() const { return reasoning_tokens_; }
  // Those of the tokens since the last call, less an end token.
  std::vector<TokenLogprobs> take_logprobs() { return std::exchange(logprobs_, {}); }

 private:
  const nf_model& model_;
  ReplyParser parser_;
  size_t reasoning_tokens_ = 0;
  std::vector<TokenLogprobs> logprobs_;
};

// The `instructions` and `input` of a request to Responses.
Messages read_response_input(Fields& fields);

}  // namespace nf::openai
