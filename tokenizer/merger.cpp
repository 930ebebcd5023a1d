// tokenizer/merger.cpp: keeps the ranks of all adjacent pairs in a tournament tree.
#include "tokenizer/merger.h"

#include "tokenizer/unicode.h"

namespace nf::tokenizer {
namespace {

constexpr uint32_t kNoRank = Vocabulary::kNoRank;

// Copies whole words, and so up to 8 bytes too many, on both sides.
NF_INLINE char* append_words(Text text, char* to) {
  size_t at = 0;
  do {
    __builtin_memmove(to + at, text.data() + at, 8);
    at += 8;
  } while (at < text.size());
  return to + text.size();
}

}  // namespace

// With n bytes and the added space, the spellings need n + 6 words, the starts n + 1, the ends n and the tree 4 n.
Merger::Merger(const Vocabulary& vocabulary, Text piece, bool add_space, Span<uint32_t> scratch, Pacer& pacer)
    : vocabulary_(vocabulary), pacer_(pacer) {
  const size_t room = piece.size() + 1;
  text_ = reinterpret_cast<char*>(scratch.data());
  merge_ = text_ + 2 * room + 8;
  starts_ = scratch.data() + room + 6;
  other_end_ = starts_ + room + 1;
  ranks_ = other_end_ + room;

  uint32_t units = 0;
  uint32_t size = 0;
  const auto begin_unit = [&] {
    starts_[units] = size;
    other_end_[units] = units;
    ++units;
  };
  const auto add_character = [&](Text character) {
    begin_unit();
    for (const char byte : character[0] == ' ' ? kSpaceMark : character) text_[size++] = byte;
  };
  if (add_space) add_character(" ");
  for (size_t at = 0; at < piece.size() && pacer.spend(2);) {
    if (vocabulary.is_bpe()) {
      begin_unit();
      size += spell_mapped(static_cast<uint8_t>(piece[at++]), text_ + size);
    } else {
      const Text character = piece.slice(at, unicode::first_character(piece.from(at)).size);
      add_character(character);
      at += character.size();
    }
  }
  starts_[units] = size;
  units_ = units;
}

uint32_t Merger::rank_with_next(uint32_t symbol) {
  const uint32_t right = after(symbol);
  if (right == units_) return kNoRank;
  const Text both = spelled(symbol, after(right));
  pacer_.spend(2 * Pacer::kLookUp + both.size() / 4);
  if (vocabulary_.is_bpe()) {
    char* end = append_words(spelled(symbol, right), merge_);
    *end = ' ';
    append_words(spelled(right, after(right)), end + 1);
    return vocabulary_.merge_rank({merge_, both.size() + 1});
  }
  const Token token = vocabulary_.find(both);
  return is_reachable(vocabulary_, token) ? vocabulary_.score_rank(token) : kNoRank;
}

NF_INLINE void Merger::set_rank(uint32_t symbol, uint32_t rank) {
  for (uint32_t node = leaves_ + symbol; node != 0 && ranks_[node] != rank; node /= 2) {
    ranks_[node] = rank;
    rank = min(rank, ranks_[node ^ 1]);
  }
}

void Merger::join_all() {
  if (units_ < 2) return;
  leaves_ = 1U << bit_width(units_ - 1);
  ranks_[0] = kNoRank;
  for (uint32_t leaf = 0; leaf < leaves_; ++leaf) {
    if (!pacer_.spend(1)) return;
    ranks_[leaves_ + leaf] = leaf < units_ ? rank_with_next(leaf) : kNoRank;
  }
  for (size_t node = leaves_ - 1; node != 0; --node) {
    if (!pacer_.spend(1)) return;
    ranks_[node] = min(ranks_[2 * node], ranks_[2 * node + 1]);
  }

  for (size_t node = 1; ranks_[1] != kNoRank && pacer_.spend(Pacer::kLookUp);) {
    const uint32_t best = ranks_[1];
    while (ranks_[node] != best) node /= 2;
    while (node < leaves_) node = 2 * node + (ranks_[2 * node] != best ? 1 : 0);

    const auto left = static_cast<uint32_t>(node - leaves_);
    const uint32_t right = after(left);
    const uint32_t last = other_end_[right];
    other_end_[left] = last;
    other_end_[last] = left;
    const uint32_t before = left == 0 ? 0 : other_end_[left - 1];
    const uint32_t rank_before = rank_with_next(before);
    const uint32_t rank_after = left == 0 ? rank_before : rank_with_next(left);
    set_rank(right, kNoRank);
    set_rank(left, rank_after);
    set_rank(before, rank_before);
    // Every pair left of `before` ranks after this one. So unless the best rank has risen, the leftmost pair that has
    // it is the nearest from here, and a long run of one letter is joined without going back to the root.
    node = ranks_[1] <= best ? leaves_ + before : 1;
  }
}

}  // namespace nf::tokenizer
