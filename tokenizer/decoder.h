// tokenizer/decoder.h: streaming detokenization, which never splits a UTF-8 character.
#pragma once

#include "tokenizer/tokenizer.h"

namespace nf {

class Decoder {
 public:
  Decoder() = default;
  explicit Decoder(const Tokenizer& tokenizer, DecodeOptions options = {})
      : tokenizer_(&tokenizer), options_(options) {}

  // Calls emit(Text) with the text that the token completes, in parts that are valid until emit returns. An incomplete
  // character is held back until the rest comes. Invalid UTF-8 passes through.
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
  Text stored_;  // the part of the token's stored text that is not yet decoded
  tokenizer::Spelling spelling_{};
  bool starts_fragment_ = true;
  char buffer_[64]{};
  size_t released_ = 0;  // buffer_[0, released_) was last emitted, and [released_, size_) is held back
  size_t size_ = 0;
};

}  // namespace nf
