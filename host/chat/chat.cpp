// host/chat/chat.cpp: encodes messages on the heap, and evaluates them in a context.
#include "host/chat/chat.h"

namespace nf {

Chat::Chat(const nf_model& model, std::string_view format, bool thinking) : model_(model), thinking_(thinking) {
  check_api(model.tokenizer_status);
  check_api(format_.open(model.tokenizer, format));
}

std::vector<Token> Chat::tokens(Span<const ChatMessage> messages, bool after_reply) const {
  const ChatOptions options{.after_reply = after_reply, .thinking = thinking_, .poll = model_.poll};
  const auto encode = [&](Span<uint8_t> scratch, Span<Token> out, size_t& count) {
    return format_.encode(messages, options, scratch, out, count);
  };
  const uint64_t text_bytes = format_.max_text_bytes(messages);  // the format writes its text into the scratch
  return encode_with_retries(model_.tokenizer, text_bytes, text_bytes, UINT64_MAX, encode);
}

void Chat::prompt(nf_context* context, Span<const ChatMessage> messages) const {
  Sequence& sequence = context->sequence;
  const std::vector<Token> turn = tokens(messages, sequence.size() != 0);
  const bool ended = ends_with_end_token(sequence.tokens());
  const auto evaluate = [&] { return ended ? sequence.replace_last(turn) : sequence.evaluate(turn, Origin::kPrompt); };
  if (nf_error error; change(context, &error, evaluate) != NF_OK) throw ApiError(error);
}

}  // namespace nf
