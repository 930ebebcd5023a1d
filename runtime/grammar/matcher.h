// runtime/grammar/matcher.h: the constraint of a grammar.
#pragma once

#include "runtime/grammar/automaton.h"
#include "runtime/grammar/token_index.h"
#include "runtime/nofloat.h"

namespace nf::grammar {

class Matcher : public Constraint {
 public:
  Matcher() = default;
  Matcher(const Matcher&) = delete;
  Matcher& operator=(const Matcher&) = delete;

  // Measures and, if the arena has room, compiles and opens. `vocabulary` is the length of a row of logits. Of the
  // options, only the index must outlive this.
  Status plan(const Tokenizer& tokenizer, uint32_t vocabulary, const nf_constraint_options& options, Arena& arena);

 private:
  static constexpr uint32_t kMasks = 12;
  static constexpr size_t kMaxForcedBytes = 96;

  static Matcher& of(Constraint& constraint) { return static_cast<Matcher&>(constraint); }
  void find_named_tokens();
  bool read_text(Token token, Place& at);
  Status follow(Token token, Place& next);
  size_t find_forced_text(Span<char> out);
  size_t find_forced_tokens(Span<Token> out);

  Span<uint32_t> mask_at(uint32_t slot) const { return masks_.slice(size_t{slot} * (words_ + 1), words_ + 1); }
  Status find_mask(Span<const uint32_t>& bits);
  bool strike_repeated_key(Span<const Token> reply, Token pick);
  Status fill_mask(Place from, Span<uint32_t> bits, size_t& cost);
  Slices add_slices(Span<uint32_t> bits);
  bool walk(Span<const TrieNode> nodes, Span<uint32_t> bits, size_t& cost);
  bool add_token_terminals(Span<uint32_t> bits, size_t& cost);

  Rules rules_;
  bool distinct_keys_ = false;
  Automaton automaton_;
  const nf_token_index* index_ = nullptr;
  uint32_t words_ = 0;    // of a mask
  Span<uint32_t> named_;  // the tokens that a terminal names, and so no text matches; empty if there are none

  // A ring of the masks that were costly. Each has a word to spare, for the trie's nodes that end no token.
  Span<uint32_t> masks_;
  Place mask_places_[kMasks];
  uint32_t next_mask_ = 0;
  uint32_t last_mask_ = 0;
  uint32_t mask_collections_ = 0;  // of the automaton, when the places were noted

  // These are empty with no index.
  Span<Place> path_;  // [kMaxDepth + 1]: the places along the trie's branch
  Span<State> queue_;
  Span<uint8_t> encoder_scratch_;
};

}  // namespace nf::grammar
