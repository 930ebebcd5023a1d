// tokenizer/decoder.h: turns tokens into text as they come, and never splits a character.
#pragma once

#include "tokenizer/tokenizer.h"

namespace nf {

class Decoder {
 public:
  explicit Decoder(const Tokenizer& tokenizer, DecodeOptions options = {});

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
};

}  // namespace nf
