// tokenizer/encoder.h: one call's work of turning text into tokens.
#pragma once

#include "tokenizer/merger.h"

namespace nf::tokenizer {

// The first fault is kept and later calls do nothing, so that a caller adds everything and then checks `finish`.
class Encoder {
 public:
  static constexpr uint64_t kMaxTextBytes = 1 << 29;

  static uint64_t scratch_bytes(uint64_t piece_bytes);

  // All the text to be added lies inside `whole`, and stays as it is until the end. None of it becomes one of
  // the `reserved` tokens.
  Encoder(const Vocabulary& vocabulary, Text whole, Span<const Token> reserved, Span<uint8_t> scratch, Span<Token> out,
          Pacer& pacer);

  // Tokens past the end of the output are then no fault, and the text is left there.
  void stop_when_full() { most_ = out_.size(); }
  // The text goes on from another, so no space is put in front of it.
  void continue_text() { adds_space_ = false; }

  void add(Token token) {
    if (count_ < out_.size()) out_[count_] = token;
    ++count_;
  }
  void add_special(Token token);
  // Text that runs up to a special token, or to the end.
  void add_text(Text text, bool parse_special);

  Status finish(size_t& count) const;

 private:
  // A piece that came earlier in the text. The common kind, a short one of one token, needs no other memory.
  struct Seen {
    uint32_t key[2];  // up to 8 bytes as a word; for a longer piece, its offset and its hash
    uint32_t value;   // its one token, or where its tokens are in the output
    uint16_t size;
    uint16_t tokens;
  };
  struct Match {
    size_t at = 0;
    size_t size = 0;
    Token token = kNoToken;
  };

  bool running() const { return status_.ok() && !pacer_.cancelled() && count_ < most_; }
  // Past the end of the output, tokens are only counted.
  Token written(size_t index) const { return index < out_.size() ? out_[index] : kNoToken; }
  bool is_reserved(Token token) const;
  template <class Accepts>
  Match longest_match(Text text, size_t at, size_t longer_than, Accepts accepts);
  Match first_special(Text text, bool parse_special);
  void lack_scratch(size_t piece_bytes);
  void add_normalised(Text fragment);
  void add_fragment(Text fragment);
  void add_sentence(Text fragment);
  void add_longest_matches(Text fragment);
  uint32_t expect_piece(Text piece);
  void add_piece(Text piece, uint32_t hash);
  void add_merged(Text piece, bool add_space);
  void add_byte(char byte, const char* source);

  const Vocabulary& vocabulary_;
  Text whole_;
  Span<const Token> reserved_;
  Span<Token> out_;
  Pacer& pacer_;
  size_t scratch_size_;
  Span<Seen> seen_;
  Answer one_answer_{};  // for a text or scratch too small for more
  Span<Answer> answers_;
  Span<uint32_t> words_;   // for the Merger
  size_t copy_bytes_ = 0;  // of the normalised fragment that is being encoded
  size_t count_ = 0;
  size_t most_ = SIZE_MAX;
  bool adds_space_;      // in front of the next fragment
  bool strips_ = false;  // the last special token drops the white space after it
  Status status_;
};

}  // namespace nf::tokenizer
