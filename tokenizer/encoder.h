// tokenizer/encoder.h: one call's work of turning text into tokens.
#pragma once

#include "tokenizer/vocabulary.h"

namespace nf::tokenizer {

// The first fault is kept and later calls do nothing, so that a caller adds everything and then checks `finish`.
class Encoder {
 public:
  static constexpr uint64_t kMaxTextBytes = 1 << 29;

  static uint64_t scratch_bytes(uint64_t piece_bytes);

  // All the text to be added lies inside `whole`, and stays as it is until the end.
  Encoder(const Vocabulary& vocabulary, Text whole, Span<uint8_t> scratch, Span<Token> out, Pacer& pacer);

  void add(Token token) {
    if (count_ < out_.size()) out_[count_] = token;
    ++count_;
  }
  void add_special(Token token);
  // Text that runs up to a special token, or to the end. The `reserved` tokens are never found in it.
  void add_text(Text text, bool parse_special, Span<const Token> reserved = {});

  Status finish(size_t& count) const;

 private:
  // A piece that came earlier in the text, and where its tokens are in the output.
  struct Seen {
    uint32_t hash;
    uint32_t offset;
    uint32_t first_token;
    uint16_t size;
    uint16_t tokens;
  };
  struct Match {
    size_t at = 0;
    size_t size = 0;
    Token token = kNoToken;
  };

  bool running() const { return status_.ok() && !pacer_.cancelled(); }
  template <class Accepts>
  Match longest_match(Text text, size_t at, size_t longer_than, Accepts accepts);
  Match first_special(Text text, bool parse_special, Span<const Token> reserved);
  void add_fragment(Text fragment);
  void add_sentence(Text fragment);
  void add_longest_matches(Text fragment);
  void add_piece(Text piece);
  void add_merged(Text piece, bool add_space);
  void add_byte(char byte, const char* source);

  const Vocabulary& vocabulary_;
  Text whole_;
  Span<Token> out_;
  Pacer& pacer_;
  size_t scratch_size_;
  Span<Seen> seen_;
  Span<uint32_t> words_;  // for the Merger
  size_t count_ = 0;
  bool strips_ = false;  // the last special token drops the white space after it
  Status status_;
};

}  // namespace nf::tokenizer
