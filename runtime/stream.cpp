// runtime/stream.cpp: decides when a token or its text ends generation.
#include "runtime/stream.h"

#include "runtime/handles.h"

namespace nf {

Status Stream::start(const nf_model& model, const nf_generation& generation) {
  model_ = &model;
  generation_ = generation;
  decoder_ = Decoder(model.tokenizer);
  stops_ = StopStrings({generation.stop_strings, generation.stop_string_count});
  reason_ = NF_GOING;
  declined_ = false;
  NF_TRY(require(generation_.stop_strings != nullptr || generation_.stop_string_count == 0, "stop_strings"));
  NF_TRY(require(generation_.stop_tokens != nullptr || generation_.stop_token_count == 0, "stop_tokens"));
  for (const Token token : stop_tokens()) {
    if (static_cast<uint32_t>(token) < model_->vocabulary()) continue;
    return {.code = Code::kBadArgument,
            .what = "the stop id {a} is outside the vocabulary of {b}",
            .a = static_cast<uint32_t>(token),
            .b = model_->vocabulary()};
  }
  if (needs_text()) NF_TRY(model_->tokenizer_status);
  return stops_.check();
}

Status Stream::push(Token token) {
  if (generation_.on_token != nullptr && generation_.on_token(generation_.user, token) != 0) stop(NF_STOP_CALLER);
  bool ends = model_->ends_generation(token);
  for (const Token other : stop_tokens()) ends = ends || token == other;
  if (ends) stop(NF_STOP_EOS);
  // An embedding may be padded with rows that have no text.
  if (ends || !needs_text() || !model_->tokenizer.contains(token)) return {};
  return decoder_.push(token, [this](Text part) { filter(part); });
}

void Stream::finish() {
  if (!needs_text()) return;
  filter(decoder_.finish());
  emit(stops_.held());
}

void Stream::filter(Text part) {
  stops_.push(part, [this](Text released) { emit(released); });
  if (stops_.found()) stop(NF_STOP_STRING);
}

void Stream::emit(Text text) {
  if (text.empty() || generation_.on_text == nullptr || declined_) return;
  declined_ = generation_.on_text(generation_.user, text.data(), text.size()) != 0;
  if (declined_) stop(NF_STOP_CALLER);
}

}  // namespace nf
