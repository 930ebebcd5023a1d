// runtime/stream.h: takes generated tokens to the caller's callbacks, through the decoder and the stop strings.
#pragma once

#include "runtime/nofloat.h"
#include "runtime/stop_strings.h"
#include "tokenizer/decoder.h"

namespace nf {

class Stream {
 public:
  Status start(const nf_model& model, const nf_generation& generation);
  Status push(Token token);
  void finish();

  // The first reason stands.
  void stop(int32_t reason) { reason_ = reason_ == NF_GOING ? reason : reason_; }
  int32_t reason() const { return reason_; }

 private:
  Span<const Token> stop_tokens() const { return {generation_.stop_tokens, generation_.stop_token_count}; }
  bool needs_text() const { return generation_.on_text != nullptr || generation_.stop_string_count != 0; }
  void filter(Text part);
  void emit(Text text);

  const nf_model* model_ = nullptr;
  nf_generation generation_{};
  Decoder decoder_;
  StopStrings stops_;
  int32_t reason_ = 0;
  bool declined_ = false;  // the caller wants no more text
};

}  // namespace nf
