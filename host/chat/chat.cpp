// host/chat/chat.cpp: gives the chat formats their memory.
#include "host/chat/chat.h"

namespace nf {

Chat::Chat(const nf_model& model, std::string_view format, bool thinking) : model_(model), thinking_(thinking) {
  check_api(model.tokenizer_status);
  check_api(format_.open(model.tokenizer, format));
}

std::vector<Token> Chat::tokens(Span<const ChatMessage> messages, bool after_reply) const {
  const uint64_t scratch_size = format_.scratch_bytes(messages);
  const Memory scratch = allocate(scratch_size);
  std::vector<Token> tokens(static_cast<size_t>(format_.max_tokens(messages)));
  size_t count = 0;
  check_api(format_.encode(messages, {.after_reply = after_reply, .thinking = thinking_, .poll = model_.poll},
                           {scratch.get(), static_cast<size_t>(scratch_size)}, tokens, count));
  tokens.resize(count);
  return tokens;
}

void Chat::prompt(nf_context* context, Span<const ChatMessage> messages) const {
  Sequence& sequence = context->sequence;
  const std::vector<Token> turn = tokens(messages, sequence.size() != 0);
  const bool ended = ends_with_end_token(sequence.tokens());
  const auto evaluate = [&] { return ended ? sequence.replace_last(turn) : sequence.evaluate(turn, Origin::kPrompt); };
  if (nf_error error; change(context, &error, evaluate) != NF_OK) throw ApiError(error);
}

}  // namespace nf
