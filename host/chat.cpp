// host/chat.cpp: reads messages, and gives the chat formats their memory.
#include "host/chat.h"

#include <algorithm>
#include <cctype>

namespace nf {
namespace {

void check_as_api(const Status& status) {
  if (nf_error error; report(status, &error) != NF_OK) throw ApiError(error);
}

ChatRole role_of(const Json& role) {
  std::string name(role.string());
  std::transform(name.begin(), name.end(), name.begin(), [](unsigned char c) { return std::tolower(c); });
  if (name == "system" || name == "developer") return ChatRole::kSystem;
  if (name == "user") return ChatRole::kUser;
  if (name == "assistant") return ChatRole::kAssistant;
  role.fail("must be system, user or assistant");
}

std::string text_of(const Json& content) {
  if (!content.is_array()) return std::string(content.string());
  std::string text;
  for (const Json part : content) {
    if (part["type"].string("text") != "text") part["type"].fail("must be text");
    text += part["text"].string();
  }
  return text;
}

}  // namespace

Messages::Messages(const Json& json) {
  const Json list = json.is_object() ? json["messages"] : json;
  if (!list.is_array() || list.size() == 0) list.fail(R"(must be a list like [{"role": "user", "content": "Hello"}])");
  for (const Json message : list) {
    if (message["tool_calls"].size() != 0) message["tool_calls"].fail("cannot be laid out: only text can");
    const ChatRole role = role_of(message["role"]);
    messages_.emplace_back(role, text_of(message["content"]));
  }
}

std::vector<ChatMessage> Messages::list() const {
  std::vector<ChatMessage> list;
  list.reserve(messages_.size());
  for (const auto& [role, content] : messages_) list.push_back({role, content});
  return list;
}

Chat::Chat(const nf_model& model, std::string_view format, bool thinking) : model_(model), thinking_(thinking) {
  check_as_api(model.tokenizer_status);
  check_as_api(format_.open(model.tokenizer, format));
}

std::vector<Token> Chat::tokens(Span<const ChatMessage> messages, bool after_reply) const {
  const uint64_t scratch_size = format_.scratch_bytes(messages);
  const Memory scratch = allocate(scratch_size);
  std::vector<Token> tokens(static_cast<size_t>(format_.max_tokens(messages)));
  size_t count = 0;
  check_as_api(format_.encode(messages, {.after_reply = after_reply, .thinking = thinking_, .poll = model_.poll},
                              {scratch.get(), static_cast<size_t>(scratch_size)}, tokens, count));
  tokens.resize(count);
  return tokens;
}

void Chat::prompt(nf_context* context, Span<const ChatMessage> messages) const {
  const Context& sequence = context->sequence;
  const std::vector<Token> turn = tokens(messages, sequence.size() != 0);
  if (sequence.size() != 0 && model_.ends_generation(sequence.tokens().back())) {
    call_api(nf_rewind, context, sequence.size() - 1);
  }
  call_api(nf_evaluate, context, turn.data(), turn.size(), NF_PROMPT, nullptr, size_t{0});
}

}  // namespace nf
