// runtime/generate/stream.h: detokenizes generated tokens, applies stop strings, and calls the caller's callbacks.
//
// Text that may start a stop string is held back. It has no buffer, and is decoded again from the sequence's tokens. So
// a generation that is split over many calls gives the same text and stop as one call.
#pragma once

#include "fixedpoint/function_ref.h"
#include "runtime/generate/stop_strings.h"
#include "runtime/nofloat.h"
#include "runtime/sequence/sequence.h"

namespace nf {

class Stream {
 public:
  // Resumes the last generation's text, unless that ended or the sequence has changed since.
  Status start(const nf_model& model, const Sequence& sequence, const nf_generation& generation);
  // Takes the token that was just added to the sequence, and the row that it was picked from. `is_last` says that it
  // ends the reply, though it is no end token: then the reason is NF_STOP_EOS, unless a stop string cuts the text.
  void push(const int32_t* row, bool is_last);
  // Delivers the text that was held back as the start of a stop string.
  void flush();

  bool is_end(Token token) const;
  // Only the first reason is kept.
  void stop(int32_t reason) { reason_ = reason_ == NF_GOING ? reason : reason_; }
  int32_t reason() const { return reason_; }

  // Whether `flush` also delivers an incomplete UTF-8 character, for a caller that will not resume.
  bool flushes_bytes = false;

 private:
  Span<const Token> stop_tokens() const { return {generation_.stop_tokens, generation_.stop_token_count}; }
  bool needs_text() const { return generation_.on_text != nullptr || generation_.stop_string_count != 0; }
  bool is_intact() const;
  void restart(uint32_t position);
  void visit_text(uint32_t position, FunctionRef<Text, bool> visit) const;
  void deliver(size_t limit);
  void emit(Text text);

  const nf_model* model_ = nullptr;
  const Sequence* sequence_ = nullptr;
  nf_generation generation_{};
  StopStrings stops_;
  int32_t reason_ = 0;
  bool declined_ = false;  // on_text asked to stop, so it gets no more text in this call
  bool ended_ = true;      // by an end token or a stop string

  // Positions [begin_, end_) hold the tokens whose text is not all delivered. The two counts are bytes of that text.
  uint32_t begin_ = 0;
  uint32_t end_ = 0;
  size_t released_ = 0;  // known not to be part of a stop string
  size_t delivered_ = 0;
  Digest digest_{};  // of the sequence up to `end_`, to detect a rewind or an edit
};

}  // namespace nf
