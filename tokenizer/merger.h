// tokenizer/merger.h: the merge loop over one piece, lowest rank first, for both BPE and SentencePiece.
#pragma once

#include "tokenizer/vocabulary.h"

namespace nf::tokenizer {

// A cached vocabulary lookup of a pair of symbols, or of one symbol if `right` is 0. Symbols are keyed by ids from 1:
// equal ids mean equal text, so a repeated pair needs no string hashing.
struct CachedPair {
  uint32_t left;
  uint32_t right;
  uint32_t rank;
  uint32_t result;  // the id of the merged symbol, or the token of the one symbol
};

// A piece of n bytes takes O(n log n) time. It starts as units: bytes for BPE, and characters for SentencePiece. A
// symbol is a run of merged units, and is addressed by the index of its first.
class Merger {
 public:
  static constexpr uint64_t kWordsPerByte = 9;
  static constexpr uint64_t scratch_words(uint64_t piece_bytes) { return kWordsPerByte * (piece_bytes + 1) + 8; }

  // Writes the piece in the vocabulary's spelling, after a space if `add_space`. `scratch` has scratch_words.
  // `pair_cache` has at least one entry, starts as zeros, and is reused from piece to piece.
  Merger(const Vocabulary& vocabulary, Text piece, bool add_space, Span<uint32_t> scratch, Span<CachedPair> pair_cache,
         Pacer& pacer);

  // Merges until no pair has a rank, or the pacer is cancelled.
  void merge_all();

  uint32_t units() const { return units_; }
  uint32_t after(uint32_t symbol) const { return other_end_[symbol] + 1; }
  // The spelling of the units from `first` up to `end`.
  Text spelled(uint32_t first, uint32_t end) const { return {text_ + starts_[first], starts_[end] - starts_[first]}; }
  // The reachable token that those units spell, or kNoToken.
  Token token_of(uint32_t first, uint32_t end) const;
  NF_INLINE Token token_of(uint32_t symbol) const {
    CachedPair& cached = cache_entry(ids_[symbol], 0);
    if (cached.left != ids_[symbol] || cached.right != 0) {
      cached = {ids_[symbol], 0, 0, static_cast<uint32_t>(token_of(symbol, after(symbol)))};
    }
    return static_cast<Token>(cached.result);
  }

 private:
  CachedPair& cache_entry(uint32_t left, uint32_t right) const {
    return pair_cache_[bucket_of(extend_hash(extend_hash(0, left), right), pair_cache_.size())];
  }
  CachedPair look_up(uint32_t left, uint32_t right) const;
  uint32_t rank_in_place(uint32_t left, uint32_t right) const;
  uint32_t rank_with_next(uint32_t symbol);
  void set_rank(uint32_t symbol, uint32_t rank);

  const Vocabulary& vocabulary_;
  Span<CachedPair> pair_cache_;
  Pacer& pacer_;
  uint32_t units_ = 0;
  uint32_t leaves_ = 0;
  char* text_;            // the piece, as the vocabulary spells it
  char* merge_;           // room to spell "left right"
  uint32_t* starts_;      // [units + 1]: offsets in text_
  uint32_t* other_end_;   // [units]: a symbol's first and last units point to each other
  uint32_t* ids_;         // [units]: each symbol's id
  uint32_t* merged_ids_;  // [units]: a symbol's id if it merged with the next
  uint32_t* ranks_;       // [2 * leaves]: a min-tree, in which leaf s is rank_with_next(s)
};

// Whether plain text may give this token. Control tokens, and those that decode to other bytes, are excluded.
inline bool is_reachable(const Vocabulary& vocabulary, Token token) {
  return vocabulary.has_kind(token, TokenKind::kNormal) ||
         vocabulary.has_kind(token, vocabulary.is_bpe() ? TokenKind::kByte : TokenKind::kUserDefined);
}

}  // namespace nf::tokenizer
