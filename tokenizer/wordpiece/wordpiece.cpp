// tokenizer/wordpiece/wordpiece.cpp: WordPiece, which takes the longest token at each point of a word.
#include "tokenizer/encoder.h"
#include "tokenizer/unicode.h"
#include "tokenizer/wordpiece/bert_words.h"

namespace nf::tokenizer {

void Encoder::add_wordpieces(Text fragment) {
  const Vocabulary::Subwords& settings = vocabulary_.subwords();
  BertWords words(fragment, settings.lowercases, settings.strips_accents, pacer_);
  while (running() && words.next()) {
    const size_t first = count_;
    if (!words.is_too_long() && add_longest_pieces(words.word())) continue;
    count_ = first;
    add(settings.unknown);
  }
}

// False if no token fits at some point.
bool Encoder::add_longest_pieces(Text word) {
  for (size_t at = 0; at < word.size();) {
    const Text rest = word.from(at);
    // A space mark inside the word is an ordinary character, and must not pass for the start of a word.
    size_t size = at != 0 && rest.starts_with(kSpaceMark) ? kSpaceMark.size() : vocabulary_.piece_bound(rest);
    for (;; --size) {
      if (size == (at == 0 ? kSpaceMark.size() : 0) || pacer_.cancelled()) return false;
      if (size < rest.size() && unicode::is_continuation(rest[size])) continue;
      if (const Token token = find_piece(rest.first(size)); token != kNoToken) {
        add(token);
        break;
      }
    }
    at += size;
  }
  return true;
}

}  // namespace nf::tokenizer
