// runtime/generate/stream.h: takes generated tokens to the caller's callbacks, through the decoder and the stop
// strings.
//
// Text that is held back has no buffer: it is decoded again from the sequence. So it outlasts the call that generated
// it, and a generation that is cut into many calls gives the text and the stop of one whole call.
#pragma once

#include "runtime/generate/stop_strings.h"
#include "runtime/nofloat.h"
#include "runtime/sequence/sequence.h"

namespace nf {

class Stream {
 public:
  // Goes on with the last generation's text, unless that came to its end or the sequence has changed since.
  Status start(const nf_model& model, const Sequence& sequence, const nf_generation& generation);
  // Takes the token that was just added to the sequence.
  void push();
  // Delivers the text that was held back as the start of a stop string.
  void flush();

  // The first reason stands.
  void stop(int32_t reason) { reason_ = reason_ == NF_GOING ? reason : reason_; }
  int32_t reason() const { return reason_; }

  // Whether `flush` also delivers the bytes of an unfinished character, for a caller that will not go on.
  bool flushes_bytes = false;

 private:
  Span<const Token> stop_tokens() const { return {generation_.stop_tokens, generation_.stop_token_count}; }
  bool needs_text() const { return generation_.on_text != nullptr || generation_.stop_string_count != 0; }
  bool is_end(Token token) const;
  bool is_intact() const;
  void restart(uint32_t position);
  template <class Visit>
  void visit_text(uint32_t position, Visit visit) const;
  void deliver(size_t limit);
  void emit(Text text);

  const nf_model* model_ = nullptr;
  const Sequence* sequence_ = nullptr;
  nf_generation generation_{};
  StopStrings stops_;
  int32_t reason_ = 0;
  bool declined_ = false;  // the caller wants no more text in this call
  bool ended_ = true;      // by an end token or a stop string

  // The tokens whose text is not yet all released. The two counts are bytes of that text.
  uint32_t begin_ = 0;
  uint32_t end_ = 0;
  size_t released_ = 0;  // sure to come before any stop string
  size_t delivered_ = 0;
  Digest digest_{};  // of the sequence up to `end_`
};

}  // namespace nf
