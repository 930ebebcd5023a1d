// tokenizer/chat.h: applies a model's chat template to messages, and encodes the result.
#pragma once

#include "tokenizer/tokenizer.h"

namespace nf {

enum class ChatRole : uint8_t { kSystem, kUser, kAssistant };

struct ChatMessage {
  ChatRole role = ChatRole::kUser;
  Text content{};
};

struct ChatOptions {
  bool prompt_reply = true;  // end by opening the assistant's turn
  // The messages follow a reply that is already in the context, without its end token. The tokens then start by
  // closing that reply, and have no BOS or default system text.
  bool after_reply = false;
  bool thinking = true;  // false gives a model that reasons an empty <think> block
  Poll poll{};
};

// The Jinja template is matched to a built-in format, not run. The tokenizer must outlive this, and not move.
class ChatFormat {
 public:
  static constexpr const char* kNames = "chatml, llama3, gemma, deepseek2, deepseek3";

  // Takes the format that the file's template has, or the named one. An unknown template is kUnsupported.
  Status open(const Tokenizer& tokenizer, Text name = {}, Poll poll = {});
  Text name() const;

  // A bound on the size of the formatted conversation, which `encode` writes at the front of its scratch.
  uint64_t max_text_bytes(Span<const ChatMessage> messages) const;
  // Enough for `encode` on these messages. The scratch is as for Tokenizer::encode.
  uint64_t scratch_bytes(Span<const ChatMessage> messages) const;
  uint64_t max_tokens(Span<const ChatMessage> messages) const;

  // As Tokenizer::encode. No text of a message becomes a control token or one of the format's markers.
  Status encode(Span<const ChatMessage> messages, const ChatOptions& options, Span<uint8_t> scratch, Span<Token> out,
                size_t& count) const;

 private:
  struct Layout;
  class Writer;
  static constexpr size_t kMarkers = 3;

  static Span<const Layout> layouts();
  void read_template(Text source, tokenizer::Pacer& pacer);
  Status check_roles(Span<const ChatMessage> messages, const ChatOptions& options) const;

  const Tokenizer* tokenizer_ = nullptr;
  const Layout* layout_ = nullptr;
  Token markers_[kMarkers]{};
  Text default_system_;   // as the template spells it, with escapes
  Text system_preamble_;  // if there is one, there is always a system turn
  bool starts_with_bos_ = false;
  bool refuses_system_ = false;
  bool drops_reasoning_ = false;       // a past reply loses everything up to </think>
  bool keeps_last_reasoning_ = false;  // except a reply after the last user turn
  bool opens_reasoning_ = false;       // a reply is prompted with <think>
};

}  // namespace nf
