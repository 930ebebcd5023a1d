// tokenizer/tokenizer.h: text to tokens and back, by the vocabulary of a GGUF file.
#pragma once

#include "fixedpoint/arena.h"
#include "gguf/reader.h"
#include "tokenizer/token.h"

namespace nf {

struct EncodeOptions {
  bool add_special = true;     // put BOS first and EOS last, where the file asks for them
  bool parse_special = false;  // the text of a control token counts as that token
  Poll poll{};
};

struct DecodeOptions {
  bool show_special = false;  // control tokens print their text
  bool whole_text = false;    // the tokens came from `encode`, so drop the spaces that it put in front
};

// Once loaded it never changes, so any number of threads may use it. The file's bytes must outlive it.
class Tokenizer {
 public:
  // Reads the file's settings and takes memory, without walking the vocabulary.
  Status plan(const gguf::File& file, Arena& arena);
  // Builds the indexes, after `plan` has carved.
  Status load(const Executor& executor);

  // These are known after `plan`. An id that the file lacks is kNoToken.
  uint32_t size() const;
  Text model_name() const;  // "gpt2", "llama" or "rwkv"
  Text rule_name() const;   // the pre-tokenizer of a "gpt2" model, or empty
  Token bos() const;
  Token eos() const;
  bool adds_bos() const;
  bool adds_eos() const;
  bool contains(Token token) const;

  // False for an id outside the vocabulary.
  bool ends_generation(Token token) const;
  bool is_control(Token token) const;
  // The token with this text as the file stores it, or kNoToken.
  Token find(Text stored) const;

  // Enough scratch for any text whose longest piece (roughly a word) has this many bytes, and so for any text of that
  // size. It may have any alignment and need not be cleared; only what the text needs is touched.
  static uint64_t scratch_bytes(uint64_t piece_bytes);
  // Enough tokens for any text of this size.
  uint64_t max_tokens(uint64_t text_bytes) const;

  // Sets `count` to the number of tokens. If `out` is too short, `count` is still set and the error is kContextFull.
  // Too little scratch is kArenaTooSmall. A byte that has no token is kBadArgument, with its offset in `a`.
  Status encode(Text text, const EncodeOptions& options, Span<uint8_t> scratch, Span<Token> out, size_t& count) const;

  // Sets `size` to the number of bytes. If `out` is too short, `size` is still set and the error is kArenaTooSmall.
  // The piece of one token is the decoding of that token alone, and may hold part of a character.
  Status decode(Span<const Token> tokens, const DecodeOptions& options, Span<char> out, size_t& size) const;
};

}  // namespace nf
