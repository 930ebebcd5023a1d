// tokenizer/tokenizer.h: text to tokens and back, by the vocabulary of a GGUF file.
#pragma once

#include "tokenizer/vocabulary.h"

namespace nf {

struct EncodeOptions {
  bool add_special = true;     // put BOS first (never a second one) where the file asks, and an encoder's EOS last
  bool parse_special = false;  // the text of a control token counts as that token
  Poll poll{};
  bool stop_when_full = false;  // return the first tokens that fit, and skip the rest of the text
  bool continues = false;       // the text continues an earlier one, so it gets no BOS or space prefix
  bool add_eos = false;         // for a document, not a prompt: put EOS last, where the file asks for it
};

struct FrameOptions {
  bool truncate = false;       // cut the texts to fit, as Hugging Face's `longest_first` does
  bool parse_special = false;  // the text of a control token counts as that token
  Poll poll{};
};

struct Framed {
  size_t count = 0;         // of the tokens written
  size_t second_start = 0;  // tokens from here on have token type 1; it is `count` if none has
  size_t full_count = 0;    // before truncation
};

struct DecodeOptions {
  bool show_special = false;  // control tokens print their text
  bool whole_text = false;    // the tokens came from `encode`, so drop the space prefixes that it added
};

// Plan and load it as a Vocabulary, which also answers questions about single tokens.
class Tokenizer : public Vocabulary {
 public:
  // Enough scratch for any text whose longest piece (roughly a word) has this many bytes, and so for any text of that
  // size. It may have any alignment and need not be cleared; only what the text needs is touched. A fragment that NFC
  // changes also needs room for a copy, and the size for the whole text lets NFC lengthen a piece by 128 bytes.
  static uint64_t scratch_bytes(uint64_t piece_bytes);
  // Enough tokens for any text of this size.
  uint64_t max_tokens(uint64_t text_bytes) const;

  // Sets `count` to the number of tokens. If `out` is too short, `count` is still set and the error is kContextFull.
  // Too little scratch is kArenaTooSmall. A byte that has no token is kBadArgument, with its offset in `a`.
  Status encode(Text text, const EncodeOptions& options, Span<uint8_t> scratch, Span<Token> out, size_t& count) const;

  // An encoder's input: one text or a pair, with the special tokens that the file asks for. The size of `out` is the
  // length limit. Past it, `full_count` is set and the error is kContextFull, unless the options say to truncate.
  Status frame(Span<const Text> texts, const FrameOptions& options, Span<uint8_t> scratch, Span<Token> out,
               Framed& framed) const;

  // Sets `size` to the number of bytes. If `out` is too short, `size` is still set and the error is kArenaTooSmall.
  // The piece of one token is the decoding of that token alone, and may hold part of a character.
  Status decode(Span<const Token> tokens, const DecodeOptions& options, Span<char> out, size_t& size) const;
};

}  // namespace nf
