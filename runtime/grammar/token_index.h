// runtime/grammar/token_index.h: a vocabulary as tries and bit sets, from which a mask is found without trying each
// token.
#pragma once

#include "fixedpoint/arena.h"
#include "runtime/grammar/characters.h"

namespace nf::grammar {

// No alphabet holds a later one. A token belongs to the slice of the first that spells it, or else to one more.
// Where a grammar allows any run of an alphabet, as inside a JSON string, whole slices are allowed unseen.
inline constexpr uint32_t kAlphabets = 11;
Span<const Range> alphabet(uint32_t slice);
using Slices = uint32_t;  // a bit for each
inline constexpr Slices kAllSlices = (2U << kAlphabets) - 1;

// The tries' nodes are in preorder. Tokens with equal text get sibling nodes.
struct TrieNode {
  uint32_t byte : 8;
  uint32_t size : 24;  // of its subtree, with itself
  uint32_t depth : 8;  // the bytes before this one
  uint32_t token : 24;
};

}  // namespace nf::grammar

// Once built it never changes, so any number of constraints and threads may share it.
struct nf_token_index {
  static constexpr uint32_t kOpen = 0x78646E69;
  static constexpr uint32_t kMaxDepth = 255;

  nf::Status plan(const nf::Vocabulary& indexed, nf::Arena& arena);
  // After a plan that fitted.
  void build();

  // The size of each set of tokens. A node that ends no token has the first id beyond these words.
  uint32_t words() const { return nf::divide_up(vocabulary->size(), 32); }
  // The nodes of the slice's tokens that start with this byte.
  nf::Span<const nf::grammar::TrieNode> trie(uint8_t byte, uint32_t slice) const {
    const uint32_t* const bounds = &tries_[byte * kSlices + slice];
    return nodes_.slice(bounds[0], bounds[1] - bounds[0]);
  }
  // The slices whose alphabets lie within this one's.
  nf::grammar::Slices slices_within(uint32_t slice) const { return within_[slice]; }
  // These two are of all the tokens that the slice's alphabet spells. A part of a character counts as one.
  uint32_t longest(uint32_t slice) const { return longest_[slice]; }
  void add_short_tokens(uint32_t slice, uint32_t characters, nf::Span<uint32_t> bits) const;
  uint32_t most_bytes() const { return most_bytes_; }  // of any token
  // The tokens whose text is one or more whole characters.
  nf::Span<const uint32_t> whole_tokens() const { return bit_set(kWhole); }
  // The end tokens, and those that are too long for the tries.
  nf::Span<const nf::Token> other_tokens() const { return others_.first(other_count_); }

  uint32_t tag = 0;  // kOpen once it may be used
  const nf::Vocabulary* vocabulary = nullptr;

 private:
  static constexpr uint32_t kSlices = nf::grammar::kAlphabets + 1;
  static constexpr uint32_t kKeys = 256 * kSlices;
  // The sets: one for each alphabet, one for each bit of a token's length, and the whole tokens.
  static constexpr uint32_t kLengthBits = 8;
  static constexpr uint32_t kWhole = nf::grammar::kAlphabets + kLengthBits;

  struct Entry {
    uint32_t text;  // its offset
    uint32_t token;
    uint16_t size;
    uint16_t key;  // to sort by
  };

  nf::Span<uint32_t> bit_set(uint32_t index) const { return sets_.slice(size_t{index} * words(), words()); }
  void compare_alphabets();
  uint32_t classify(uint32_t token, nf::Bytes text);
  void sort_by_key(nf::Span<Entry> entries, uint32_t keys);
  void add_subtree(nf::Span<Entry> entries, uint32_t depth);

  nf::Span<nf::grammar::TrieNode> nodes_;
  uint32_t node_count_ = 0;
  nf::Span<uint32_t> tries_;  // [kKeys + 1]: the first node for each first byte and slice
  nf::Span<uint32_t> sets_;
  nf::Span<nf::Token> others_;
  uint32_t other_count_ = 0;
  uint32_t most_bytes_ = 0;
  uint32_t longest_[nf::grammar::kAlphabets]{};
  nf::grammar::Slices within_[nf::grammar::kAlphabets]{};

  // Scratch for building.
  nf::Span<uint8_t> texts_;
  nf::Span<Entry> entries_;
  nf::Span<Entry> sorted_;
  nf::Span<nf::grammar::Slices> ascii_;  // [128]: the alphabets that hold each character
  nf::Span<uint32_t> counts_;            // [kKeys]
};
