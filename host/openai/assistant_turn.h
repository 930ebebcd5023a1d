// host/openai/assistant_turn.h: what Chat Completions and Responses share: a conversation's prompt, and its reply.
#pragma once

#include "host/openai/generation.h"

namespace nf::openai {

struct ToolCall {
  std::string name, arguments;
};
struct Reply {
  std::string reasoning, content;
  std::vector<ToolCall> calls;
};
struct ReplyDelta {
  enum class Kind : uint8_t { kReasoning, kContent, kCall, kArguments };
  Kind kind;
  std::string text;
  size_t call = 0;
};

// Takes the whole of a reply as its content.
class ReplyParser {
 public:
  std::vector<ReplyDelta> add_text(std::string_view text) {
    reply_.content += text;
    return {{ReplyDelta::Kind::kContent, std::string(text)}};
  }
  const Reply& reply() const { return reply_; }

 private:
  Reply reply_;
};

// False for "none". No other effort can be asked of a model.
bool read_effort(const Json& effort);

// Reads the tools and the template's fields, and gives the generation its prompt and constraint. `field` held the
// messages, and `schema` is that of the content, or null.
ReplyParser prepare_turn(Call& call, Generation& generation, Messages messages, const char* field, const Json& schema,
                         bool thinking);

// One choice, split into reasoning, content and calls as it comes.
class ReplyReader {
 public:
  explicit ReplyReader(ReplyParser parser) : parser_(std::move(parser)) {}

  Outcome read(Generation& generation, const std::function<void(const ReplyDelta&)>& take);

  const Reply& reply() const { return parser_.reply(); }
  size_t reasoning_tokens() const { return reasoning_tokens_; }

 private:
  ReplyParser parser_;
  size_t reasoning_tokens_ = 0;
};

// The `instructions` and `input` of a request to Responses.
Messages read_response_input(Fields& fields);

}  // namespace nf::openai
