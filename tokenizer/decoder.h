// tokenizer/decoder.h: turns tokens into text as they come, and never splits a character.
#pragma once

#include "tokenizer/tokenizer.h"

namespace nf {

class Decoder {
 public:
  Decoder() = default;
  explicit Decoder(const Tokenizer& tokenizer, DecodeOptions options = {})
      : tokenizer_(&tokenizer), options_(options) {}

  // Calls emit(Text) with the text that the token completes, in parts that are valid until emit returns. The start of
  // a character is held back until the rest comes. Bytes that can be no character pass as they are.
  template <class Emit>
  Status push(Token token, Emit&& emit) {
    NF_TRY(begin(token));
    for (Text part = next(); !part.empty(); part = next()) emit(part);
    return {};
  }

  // What is still held back at the end of the text: at most three bytes.
  Text finish();

 private:
  Status begin(Token token);
  Text next();
  void drop_released();

  const Tokenizer* tokenizer_ = nullptr;
  DecodeOptions options_;
  Text stored_;  // what is left of the token
  tokenizer::Spelling spelling_{};
  bool starts_fragment_ = true;
  char buffer_[64]{};
  size_t released_ = 0;  // buffer_ holds this many bytes that were last given out, and then those held back
  size_t size_ = 0;
};

}  // namespace nf
