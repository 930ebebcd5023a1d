// tokenizer/merger.cpp: keeps the ranks of all adjacent pairs in a tournament tree.
#include "tokenizer/merger.h"

#include "tokenizer/unicode.h"

namespace nf::tokenizer {
namespace {

constexpr uint32_t kNoRank = Vocabulary::kNoRank;
constexpr uint32_t kFirstMergedId = unicode::kStrayByte + 257;  // a unit's id is its code plus 1

// Copies 8 bytes at a time, so it reads and writes up to 8 bytes past the end.
NF_INLINE char* append_words(Text text, char* to) {
  size_t at = 0;
  do {
    __builtin_memmove(to + at, text.data() + at, 8);
    at += 8;
  } while (at < text.size());
  return to + text.size();
}

}  // namespace

// For n units, the spellings need n + 6 words, the starts n + 1, the tree 4 n, and the other arrays n each.
Merger::Merger(const Vocabulary& vocabulary, Text piece, bool add_space, Span<uint32_t> scratch,
               Span<CachedPair> pair_cache, Pacer& pacer)
    : vocabulary_(vocabulary), pair_cache_(pair_cache), pacer_(pacer) {
  const size_t room = piece.size() + 1;
  char* const text = text_ = reinterpret_cast<char*>(scratch.data());
  merge_ = text + 2 * room + 8;
  uint32_t* const starts = starts_ = scratch.data() + room + 6;
  uint32_t* const other_end = other_end_ = starts + room + 1;
  uint32_t* const ids = ids_ = other_end + room;
  merged_ids_ = ids + room;
  ranks_ = merged_ids_ + room;

  uint32_t units = 0;
  uint32_t size = 0;
  const auto begin_unit = [&](uint32_t code) {
    starts[units] = size;
    other_end[units] = units;
    ids[units++] = code + 1;
  };
  const auto add_character = [&](uint32_t code, Text bytes) {
    begin_unit(code);
    for (const char byte : code == ' ' ? kSpaceMark : bytes) text[size++] = byte;
  };
  if (add_space) add_character(' ', {});
  const bool is_bpe = vocabulary.is_bpe();
  for (size_t at = 0; at < piece.size() && pacer.spend(4);) {
    if (is_bpe) {
      const auto byte = static_cast<uint8_t>(piece[at++]);
      begin_unit(byte);
      size += spell_mapped(byte, text + size);
    } else {
      const unicode::Character character = unicode::first_character(piece.from(at));
      add_character(character.code, piece.slice(at, character.size));
      at += character.size;
    }
  }
  starts[units] = size;
  units_ = units;
}

Token Merger::token_of(uint32_t first, uint32_t end) const {
  const Text text = spelled(first, end);
  pacer_.spend(Pacer::kLookUp + text.size() / 4);
  const Token token = vocabulary_.find(text);
  return is_reachable(vocabulary_, token) ? token : kNoToken;
}

// Space marks leave no room for a copy, so "left right" is spelled in the text itself, which is then put back.
NF_INLINE uint32_t Merger::rank_in_place(uint32_t left, uint32_t right) const {
  char* const gap = text_ + starts_[right];
  const size_t size = spelled(right, after(right)).size();
  const char covered = gap[size];
  __builtin_memmove(gap + 1, gap, size);
  *gap = ' ';
  const Text merge{text_ + starts_[left], size_t{starts_[right] - starts_[left]} + 1 + size};
  pacer_.spend(Pacer::kLookUp + merge.size() / 2);
  const uint32_t rank = vocabulary_.merge_rank(merge);
  __builtin_memmove(gap, gap + 1, size);
  gap[size] = covered;
  return rank;
}

// A merged symbol's id comes from its merge rank (BPE) or its token (SentencePiece).
CachedPair Merger::look_up(uint32_t left, uint32_t right) const {
  CachedPair cached{ids_[left], ids_[right], kNoRank, 0};
  if (vocabulary_.is_bpe()) {
    char* end = append_words(spelled(left, right), merge_);
    *end = ' ';
    end = append_words(spelled(right, after(right)), end + 1);
    const Text merge{merge_, static_cast<size_t>(end - merge_)};
    pacer_.spend(Pacer::kLookUp + merge.size() / 4);
    cached.rank = vocabulary_.merge_rank(merge);
    cached.result = kFirstMergedId + cached.rank;
  } else if (const Token token = token_of(left, after(right)); token != kNoToken) {
    cached.rank = vocabulary_.is_gemma4() ? rank_in_place(left, right) : vocabulary_.score_rank(token);
    cached.result = kFirstMergedId + static_cast<uint32_t>(token);
  }
  return cached;
}

NF_INLINE uint32_t Merger::rank_with_next(uint32_t symbol) {
  const uint32_t right = after(symbol);
  if (right == units_) return kNoRank;
  CachedPair& cached = cache_entry(ids_[symbol], ids_[right]);
  if (cached.left != ids_[symbol] || cached.right != ids_[right]) cached = look_up(symbol, right);
  merged_ids_[symbol] = cached.result;
  return cached.rank;
}

NF_INLINE void Merger::set_rank(uint32_t symbol, uint32_t rank) {
  for (uint32_t node = leaves_ + symbol; node != 0 && ranks_[node] != rank; node /= 2) {
    ranks_[node] = rank;
    rank = min(rank, ranks_[node ^ 1]);
  }
}

void Merger::merge_all() {
  if (units_ < 2) return;
  leaves_ = 1U << bit_width(units_ - 1);
  ranks_[0] = kNoRank;
  for (uint32_t leaf = 0; leaf < leaves_; ++leaf) {
    if (!pacer_.spend(2)) return;
    ranks_[leaves_ + leaf] = leaf < units_ ? rank_with_next(leaf) : kNoRank;
  }
  for (size_t node = leaves_ - 1; node != 0; --node) {
    if (!pacer_.spend(1)) return;
    ranks_[node] = min(ranks_[2 * node], ranks_[2 * node + 1]);
  }

  for (size_t node = 1; ranks_[1] != kNoRank && pacer_.spend(2 * Pacer::kLookUp);) {
    const uint32_t best = ranks_[1];
    while (ranks_[node] != best) node /= 2;
    while (node < leaves_) node = 2 * node + (ranks_[2 * node] != best ? 1 : 0);

    const auto left = static_cast<uint32_t>(node - leaves_);
    const uint32_t right = after(left);
    const uint32_t last = other_end_[right];
    other_end_[left] = last;
    other_end_[last] = left;
    ids_[left] = merged_ids_[left];
    const uint32_t before = left == 0 ? 0 : other_end_[left - 1];
    const uint32_t rank_before = rank_with_next(before);
    const uint32_t rank_after = left == 0 ? rank_before : rank_with_next(left);
    set_rank(right, kNoRank);
    set_rank(left, rank_after);
    set_rank(before, rank_before);
    // Every pair left of `before` has a higher rank than this one. So unless the best rank has risen, the leftmost best
    // pair is the nearest from here, and a long run of one letter merges without returning to the root.
    node = ranks_[1] <= best ? leaves_ + before : 1;
  }
}

}  // namespace nf::tokenizer
