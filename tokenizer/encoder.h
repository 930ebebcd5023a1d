// tokenizer/encoder.h: the state of one call that turns text into tokens.
#pragma once

#include "tokenizer/merger.h"

namespace nf::tokenizer {

// Special tokens split the text into fragments. The pre-tokenizer splits a fragment into pieces (roughly words), and
// the Merger, WordPiece or Unigram turns a piece into tokens. After the first error, calls do nothing and `finish`
// returns it.
class Encoder {
 public:
  static constexpr uint64_t kMaxTextBytes = 1 << 29;

  static uint64_t scratch_bytes(uint64_t piece_bytes);

  // All text to be added lies inside `whole`, and must not change until `finish`. None of it becomes one of the
  // `reserved` tokens.
  Encoder(const Vocabulary& vocabulary, Text whole, Span<const Token> reserved, Span<uint8_t> scratch, Span<Token> out,
          Pacer& pacer);

  // Makes a full output end the encoding, instead of being an error.
  void stop_when_full() { max_count_ = out_.size(); }
  // The text continues an earlier one, so it gets no space prefix.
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
  // An entry of the cache from pieces to their tokens. A short piece of one token, the usual case, fits inside it.
  struct CachedPiece {
    uint32_t key[2];  // up to 8 bytes as a word; for a longer piece, its offset and its hash
    uint32_t value;   // its one token, or where its tokens are in the output
    uint16_t size;    // of the piece, in bytes
    uint16_t tokens;  // how many
  };
  struct Match {
    size_t at = 0;
    size_t size = 0;
    Token token = kNoToken;
  };

  bool running() const { return status_.ok() && !pacer_.cancelled() && count_ < max_count_; }
  // Past the end of the output, tokens are only counted.
  Token written(size_t index) const { return index < out_.size() ? out_[index] : kNoToken; }
  bool is_reserved(Token token) const;
  template <class Accepts>
  Match longest_match(Text text, size_t at, size_t longer_than, Accepts accepts);
  Match first_special(Text text, bool parse_special);
  void fail_for_scratch(size_t piece_bytes);
  void add_normalised(Text fragment);
  void add_fragment(Text fragment);
  void add_sentencepiece(Text fragment);
  void add_longest_matches(Text fragment);
  // The token with this text, if plain text may give it; or kNoToken.
  Token find_piece(Text piece);
  void add_wordpieces(Text fragment);
  bool add_longest_pieces(Text word);
  void add_unigrams(Text fragment);
  void add_best_pieces(Span<char> room, uint64_t size);
  uint32_t prefetch_piece(Text piece);
  void add_piece(Text piece, uint32_t hash);
  void add_merged(Text piece, bool add_space);
  void add_byte(char byte, const char* source);

  const Vocabulary& vocabulary_;
  Text whole_;
  Span<const Token> reserved_;
  Span<Token> out_;
  Pacer& pacer_;
  size_t scratch_size_;
  Span<CachedPiece> piece_cache_;
  CachedPair one_pair_{};  // the pair cache when the text or the scratch is too small for more
  Span<CachedPair> pair_cache_;
  Span<uint32_t> words_;   // the scratch left for the Merger, Unigram and NFC
  size_t copy_bytes_ = 0;  // of the normalised fragment that is being encoded
  size_t count_ = 0;
  size_t max_count_ = SIZE_MAX;
  bool adds_space_;      // the next fragment gets a space prefix
  bool strips_ = false;  // the last special token drops the white space after it
  Status status_;
};

}  // namespace nf::tokenizer
