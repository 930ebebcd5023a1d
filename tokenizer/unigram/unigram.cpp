// tokenizer/unigram/unigram.cpp: Unigram, which cuts each normalised word into the tokens with the best sum of scores.
#include "tokenizer/encoder.h"
#include "tokenizer/unicode.h"
#include "tokenizer/unigram/graphemes.h"

namespace nf::tokenizer {
namespace {

// Calls put(Text) with the replacement of each cluster or character, and stops if that returns false.
template <class Put>
Status map_characters(const CharacterMap& map, Text text, Pacer& pacer, Put put) {
  constexpr size_t kMaxClusterBytes = 5;  // a longer cluster is mapped by character
  for (size_t at = 0, cluster_end = 0; at < text.size() && pacer.spend(Pacer::kLookUp);) {
    const Text rest = text.from(at);
    const unicode::Character character = unicode::first_character(rest);
    size_t size = character.size;
    Text mapped = character.code >= unicode::kStrayByte ? Text("\xEF\xBF\xBD") : rest.first(size);
    bool is_mapped = false;
    if (at == cluster_end) {
      const size_t cluster = unicode::grapheme_size(rest, pacer);
      cluster_end += cluster;
      is_mapped = cluster > size && cluster <= kMaxClusterBytes && map.find(rest.first(cluster), mapped);
      if (is_mapped) size = cluster;
    }
    if (!is_mapped) map.find(mapped, mapped);
    if (mapped.size() > CharacterMap::kMaxGrowth * size) {
      return {Code::kUnsupported, "tokenizer.ggml.precompiled_charsmap makes a character over 11 times as long"};
    }
    if (!put(mapped)) break;
    at += size;
  }
  return {};
}

}  // namespace

// The word grows at the start of the scratch. One that is too long for it is still measured.
void Encoder::add_unigrams(Text fragment) {
  const Vocabulary::Subwords& settings = vocabulary_.subwords();
  const Span<char> room{reinterpret_cast<char*>(words_.data()), 4 * words_.size()};
  uint64_t size = 0;
  bool owes_space = adds_space_;
  bool keeps_space = vocabulary_.adds_space_prefix();  // if not, white space before the first word is dropped
  const auto append = [&](Text bytes) {
    for (const char byte : bytes) {
      if (size < room.size()) room[static_cast<size_t>(size)] = byte;
      ++size;
    }
  };
  const auto end_word = [&] {
    keeps_space = keeps_space || size != 0;
    if (size != 0 && running()) add_best_pieces(room, size);
    size = 0;
  };
  const Status status = map_characters(settings.map, fragment, pacer_, [&](Text mapped) {
    while (!mapped.empty() && pacer_.spend(4)) {
      const unicode::Character character = unicode::first_character(mapped);
      if (settings.merges_spaces && (unicode::class_of(character.code) & unicode::kWhite) != 0) {
        end_word();
        owes_space = keeps_space;
      } else {
        const bool is_space = character.code == ' ' || character.code == kSpaceMarkCode;
        if (is_space) end_word();
        if (is_space || owes_space) append(kSpaceMark);
        if (!is_space) append(mapped.first(character.size));
        owes_space = false;
      }
      mapped = mapped.from(character.size);
    }
    return running();
  });
  if (status_.ok()) status_ = status;
  end_word();
}

// Viterbi's search, over the first `size` bytes of the room. Of equal sums, that with the longer last piece wins.
void Encoder::add_best_pieces(Span<char> room, uint64_t size) {
  constexpr size_t kRing = Vocabulary::kMaxPieceBytes + 1;
  const uint64_t needed = 2 * size + 1 + 8 * min<uint64_t>(size + 1, kRing);
  if (needed > room.size()) return fail_for_scratch(static_cast<size_t>(needed / (4 * Merger::kWordsPerByte)) + 1);
  const Text word = room.first(static_cast<size_t>(size));
  // For each end, the size of the best path's last piece, or 0; and in a ring, its sum. A very long word's sums wrap,
  // so only their differences are used.
  const Span<uint8_t> sizes{reinterpret_cast<uint8_t*>(room.data()) + word.size(), word.size() + 1};
  const auto sum_at = [&](size_t end) { return sizes.end() + 8 * (end % kRing); };
  fill_paced<uint8_t>(sizes, 0, pacer_);
  store_le<uint64_t>(sum_at(0), 0);

  for (size_t at = 0; at < word.size();) {
    const Text rest = word.from(at);
    const size_t first = unicode::first_character(rest).size;
    const size_t bound = vocabulary_.piece_bound(rest);
    const auto before = load_le<uint64_t>(sum_at(at));
    for (size_t piece = first; piece <= bound; piece += unicode::first_character(rest.from(piece)).size) {
      const Token token = find_piece(rest.first(piece));
      if (token != kNoToken || piece == first) {
        const int64_t score = token != kNoToken ? vocabulary_.score(token) : vocabulary_.subwords().unknown_score;
        const uint64_t sum = before + static_cast<uint64_t>(score);
        if (sizes[at + piece] == 0 || static_cast<int64_t>(sum - load_le<uint64_t>(sum_at(at + piece))) > 0) {
          sizes[at + piece] = static_cast<uint8_t>(piece);
          store_le(sum_at(at + piece), sum);
        }
      }
      if (piece == bound) break;
    }
    if (pacer_.cancelled()) return;
    at += first;
  }

  // Moves each size on the best path from its piece's end to its start.
  uint8_t piece = sizes.back();
  for (size_t at = word.size(); at != 0 && pacer_.spend(1);) {
    at -= piece;
    const uint8_t earlier = sizes[at];
    sizes[at] = piece;
    piece = earlier;
  }
  bool follows_unknown = false;  // a run of unknown characters is one token
  for (size_t at = 0; at < word.size() && running(); at += sizes[at]) {
    const Token token = find_piece(word.slice(at, sizes[at]));
    if (token != kNoToken || !follows_unknown) add(token != kNoToken ? token : vocabulary_.subwords().unknown);
    follows_unknown = token == kNoToken;
  }
}

}  // namespace nf::tokenizer
