// tokenizer/merger.h: joins the symbols of one piece, the best pair first, for BPE and SentencePiece alike.
#pragma once

#include "tokenizer/vocabulary.h"

namespace nf::tokenizer {

// What the vocabulary said of a pair of symbols, or of one symbol and 0. A symbol's name is a number from 1 that tells
// its text, so that a pair that comes again costs no spelling and no search.
struct Answer {
  uint32_t left;
  uint32_t right;
  uint32_t rank;
  uint32_t result;  // the name of the joined pair, or the token of the one symbol
};

// A piece of n bytes takes O(n log n) time. A symbol is a run of the piece's first units, which are bytes for BPE and
// characters for SentencePiece, and goes by the index of its first unit.
class Merger {
 public:
  static constexpr uint64_t scratch_words(uint64_t piece_bytes) { return 9 * (piece_bytes + 1) + 8; }

  // Spells the piece, after a space if `add_space`, in scratch of at least the size above. The `answers` start as
  // zeros and pass from piece to piece; there is at least one.
  Merger(const Vocabulary& vocabulary, Text piece, bool add_space, Span<uint32_t> scratch, Span<Answer> answers,
         Pacer& pacer);

  // Joins pairs until none is left that can, or the pacer is cancelled.
  void join_all();

  uint32_t units() const { return units_; }
  uint32_t after(uint32_t symbol) const { return other_end_[symbol] + 1; }
  // The spelling of the units from `first` up to `end`.
  Text spelled(uint32_t first, uint32_t end) const { return {text_ + starts_[first], starts_[end] - starts_[first]}; }
  // The reachable token that those units spell, or kNoToken.
  Token token_of(uint32_t first, uint32_t end) const;
  NF_INLINE Token token_of(uint32_t symbol) const {
    Answer& answer = answer_for(names_[symbol], 0);
    if (answer.left != names_[symbol] || answer.right != 0) {
      answer = {names_[symbol], 0, 0, static_cast<uint32_t>(token_of(symbol, after(symbol)))};
    }
    return static_cast<Token>(answer.result);
  }

 private:
  Answer& answer_for(uint32_t left, uint32_t right) const {
    return answers_[place_of(extend_hash(extend_hash(0, left), right), answers_.size())];
  }
  Answer ask(uint32_t left, uint32_t right) const;
  uint32_t rank_with_next(uint32_t symbol);
  void set_rank(uint32_t symbol, uint32_t rank);

  const Vocabulary& vocabulary_;
  Span<Answer> answers_;
  Pacer& pacer_;
  uint32_t units_ = 0;
  uint32_t leaves_ = 0;
  char* text_;
  char* merge_;             // room to spell "left right"
  uint32_t* starts_;        // of each unit in text_, and of the end
  uint32_t* other_end_;     // the first and the last unit of a symbol point to each other
  uint32_t* names_;         // of each symbol
  uint32_t* joined_names_;  // of each symbol if it joined the next
  uint32_t* ranks_;         // a tree: node i is the lower of 2i and 2i + 1, and leaf s is rank_with_next(s)
};

// Whether plain text may become this token by joining. A control token may not, nor one that decodes to other bytes.
inline bool is_reachable(const Vocabulary& vocabulary, Token token) {
  return vocabulary.has_kind(token, TokenKind::kNormal) ||
         vocabulary.has_kind(token, vocabulary.is_bpe() ? TokenKind::kByte : TokenKind::kUserDefined);
}

}  // namespace nf::tokenizer
