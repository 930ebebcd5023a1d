// tokenizer/unigram/character_map.h: SentencePiece's precompiled character map, read in place.
#pragma once

#include "fixedpoint/status.h"

namespace nf::tokenizer {

// The size of a trie in 32 bits, the trie as a double array of 32-bit units, and the replacements, each ended by a
// zero.
class CharacterMap {
 public:
  static constexpr size_t kMaxGrowth = 11;  // of a text's size, as under NFKC

  // No bytes are a map that changes nothing.
  Status open(Bytes stored);

  // Finds the replacement of the shortest key that starts the text, as Hugging Face's tokenizers does. A damaged map
  // gives a replacement longer than kMaxGrowth allows, or none, and is never read out of bounds.
  bool find(Text text, Text& replacement) const;

 private:
  uint32_t unit(uint32_t index) const;

  Bytes trie_;
  Text replacements_;
};

}  // namespace nf::tokenizer
