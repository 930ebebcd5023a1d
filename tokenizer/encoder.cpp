// tokenizer/encoder.cpp: splits at special tokens, pre-tokenizes the rest, and merges each distinct piece once.
#include "tokenizer/encoder.h"

#include "tokenizer/nfc.h"
#include "tokenizer/unicode.h"

namespace nf::tokenizer {
namespace {

constexpr size_t kCacheShare = 16;  // each of the two caches takes at most 1/16 of the scratch
constexpr size_t kMaxCachedPieces = 1 << 15;
constexpr size_t kMaxCachedPairs = 1 << 14;
constexpr size_t kMaxCachedPieceBytes = 255;
constexpr size_t kBatch = 8;  // pieces split ahead, while their cache entries are prefetched

bool is_ascii_space(char byte) { return byte == ' ' || (byte >= '\t' && byte <= '\r'); }

// Up to `wanted` entries from the front of the scratch, cleared.
template <class Entry>
Span<Entry> take_cache(size_t wanted, size_t max_bytes, Span<uint8_t>& scratch, Pacer& pacer) {
  const Span<Entry> cache{reinterpret_cast<Entry*>(scratch.data()), min(wanted, max_bytes / sizeof(Entry))};
  fill_paced(cache, Entry{}, pacer);
  scratch = scratch.from(cache.size() * sizeof(Entry));
  return cache;
}

}  // namespace

uint64_t Encoder::scratch_bytes(uint64_t piece_bytes) {
  piece_bytes = min(piece_bytes, kMaxTextBytes);
  // For a normalised copy, and a word that grows.
  if (kHasNfc || kHasUnigram) piece_bytes += piece_bytes / 8 + min<uint64_t>(3 * piece_bytes, 256);
  const uint64_t merging = 4 * Merger::scratch_words(piece_bytes);
  const uint64_t caches = kMaxCachedPieces * sizeof(CachedPiece) + kMaxCachedPairs * sizeof(CachedPair);
  return merging + min(merging * 2 / (kCacheShare - 2), caches) + 8;
}

Encoder::Encoder(const Vocabulary& vocabulary, Text whole, Span<const Token> reserved, Span<uint8_t> scratch,
                 Span<Token> out, Pacer& pacer)
    : vocabulary_(vocabulary),
      whole_(whole),
      reserved_(reserved),
      out_(out),
      pacer_(pacer),
      scratch_size_(scratch.size()),
      adds_space_(vocabulary.adds_space_prefix()) {
  if (whole.size() > kMaxTextBytes) {
    status_ = {
        .code = Code::kUnsupported, .what = "the text has {a} bytes, and the limit is 512 MiB", .a = whole.size()};
  }
  scratch = scratch.from(min<size_t>(-reinterpret_cast<uintptr_t>(scratch.data()) % 4, scratch.size()));
  const size_t share = scratch.size() / kCacheShare;
  piece_cache_ = take_cache<CachedPiece>(min(whole.size() / 8, kMaxCachedPieces), share, scratch, pacer);
  pair_cache_ = take_cache<CachedPair>(min(whole.size() / 4, kMaxCachedPairs), share, scratch, pacer);
  if (pair_cache_.empty()) pair_cache_ = {&one_pair_, 1};
  words_ = {reinterpret_cast<uint32_t*>(scratch.data()), scratch.size() / 4};
}

Status Encoder::finish(size_t& count) const {
  count = 0;
  NF_TRY(pacer_.status());
  NF_TRY(status_);
  count = min(count_, max_count_);
  if (count <= out_.size()) return {};
  return {
      .code = Code::kContextFull, .what = "the text has {a} tokens, with room for {b}", .a = count_, .b = out_.size()};
}

bool Encoder::is_reserved(Token token) const {
  bool found = false;
  for (const Token reserved : reserved_) found = found || token == reserved;
  return found;
}

template <class Accepts>
Encoder::Match Encoder::longest_match(Text text, size_t at, size_t longer_than, Accepts accepts) {
  size_t size = vocabulary_.match_bound(text.from(at));
  pacer_.spend(1 + size);
  for (; size > longer_than && pacer_.spend(Pacer::kLookUp + size); --size) {
    const Token token = vocabulary_.find(text.slice(at, size));
    if (accepts(token) && !is_reserved(token)) return {at, size, token};
  }
  return {};
}

// The first special token in the text. As in llama.cpp, a longer one wins over a shorter one that it overlaps, wherever
// it starts. So a match is certain only if no longer one starts inside it. If it displaced an earlier match, the text
// before it is searched again.
Encoder::Match Encoder::first_special(Text text, bool parse_special) {
  const auto accepts = [&](Token token) {
    return parse_special ? vocabulary_.is_special(token) : vocabulary_.has_kind(token, TokenKind::kUserDefined);
  };
  Match certain{.at = text.size()};
  if (!parse_special && !vocabulary_.has_user_defined()) return certain;
  for (size_t start = 0;;) {
    Match best;
    for (size_t at = start, end = text.size(); at < end && pacer_.spend(1); ++at) {
      if (!vocabulary_.may_start_special(text[at], parse_special)) continue;
      const Match match = longest_match(text, at, best.size, accepts);
      if (match.size == 0) continue;
      if (best.size == 0) start = at;
      best = match;
      end = at + match.size;
    }
    if (best.size == 0) return certain;
    if (best.at == start) return best;
    certain = best;
    text = text.first(best.at);
  }
}

void Encoder::add_special(Token token) {
  add(token);
  adds_space_ = vocabulary_.repeats_space_prefix();
  strips_ = vocabulary_.strips_after(token);
}

void Encoder::add_text(Text text, bool parse_special) {
  while (!text.empty() && running()) {
    const Match special = first_special(text, parse_special);
    Text fragment = text.first(special.at);
    while (strips_ && !fragment.empty() && is_ascii_space(fragment[0]) && pacer_.spend(1)) fragment = fragment.from(1);
    if (special.size != 0 && vocabulary_.strips_before(special.token)) {
      while (!fragment.empty() && is_ascii_space(fragment.back()) && pacer_.spend(1)) {
        fragment = fragment.first(fragment.size() - 1);
      }
    }
    if (!fragment.empty()) vocabulary_.normalises() ? add_normalised(fragment) : add_fragment(fragment);
    if (special.size != 0) add_special(special.token);
    text = text.from(special.at + special.size);
  }
}

void Encoder::fail_for_scratch(size_t piece_bytes) {
  status_ = {.code = Code::kArenaTooSmall,
             .what = "a piece of the text needs {a} bytes of scratch, and there are {b}",
             .a = scratch_bytes(piece_bytes) + uint64_t{2} * copy_bytes_,
             .b = scratch_size_};
}

// A fragment that NFC changes is encoded from a copy at the end of the scratch.
void Encoder::add_normalised(Text fragment) {
  const NfcResult measured = to_nfc(fragment, {}, words_, pacer_);
  if (measured.unfit_bytes != 0) return fail_for_scratch(measured.unfit_bytes);
  if (!measured.differs) return add_fragment(fragment);
  copy_bytes_ = measured.size;
  const size_t copy_words = measured.size / 4 + 1;
  if (copy_words > words_.size()) return fail_for_scratch(1);

  const Span<uint32_t> all_words = words_;
  words_ = words_.first(words_.size() - copy_words);
  const Span<char> normalised{reinterpret_cast<char*>(words_.end()), measured.size};
  if (const size_t unfit_bytes = to_nfc(fragment, normalised, words_, pacer_).unfit_bytes; unfit_bytes != 0)
    return fail_for_scratch(unfit_bytes);
  if (!running()) return;
  const Span<CachedPiece> cached = piece_cache_;
  piece_cache_ = {};  // its keys are offsets in `whole_`, which this copy is outside
  add_fragment(normalised);
  if (status_.code == Code::kBadArgument) {
    status_.what = "the vocabulary has no token for a byte whose value is {b}, in the normalised text from offset {a}";
    status_.a = static_cast<uint64_t>(fragment.data() - whole_.data());
  }
  piece_cache_ = cached;
  words_ = all_words;
  copy_bytes_ = 0;
}

void Encoder::add_fragment(Text fragment) {
  if (vocabulary_.is_sentencepiece()) add_sentencepiece(fragment);
  if (vocabulary_.is_longest_match()) add_longest_matches(fragment);
  if (vocabulary_.is_wordpiece()) add_wordpieces(fragment);
  if (vocabulary_.is_unigram()) add_unigrams(fragment);
  if (vocabulary_.is_bpe()) {
    Splitter splitter(vocabulary_.rule(), fragment, pacer_);
    for (size_t count = kBatch; count == kBatch && running();) {
      Text pieces[kBatch];
      uint32_t hashes[kBatch];
      for (count = 0; count < kBatch && !(pieces[count] = splitter.next()).empty(); ++count) {
        hashes[count] = prefetch_piece(pieces[count]);
      }
      for (size_t i = 0; i < count && running(); ++i) add_piece(pieces[i], hashes[i]);
    }
  }
}

// SentencePiece has no pre-tokenizer, but it is safe to split between two characters that no token has side by side.
void Encoder::add_sentencepiece(Text fragment) {
  const bool has_space = fragment[0] == ' ' || fragment.starts_with(kSpaceMark);
  bool add_space = adds_space_ && !(has_space && vocabulary_.reuses_leading_space());
  size_t start = 0;
  const auto cut = [&](size_t end) {
    const Text piece = fragment.slice(start, end - start);
    add_space ? add_merged(piece, true) : add_piece(piece, prefetch_piece(piece));
    add_space = false;
    start = end;
  };
  unicode::Character left = unicode::first_character(fragment);
  for (size_t at = left.size; at < fragment.size(); at += left.size) {
    const unicode::Character right = unicode::first_character(fragment.from(at));
    if (!vocabulary_.may_join(left.code, right.code)) cut(at);
    if (!pacer_.spend(1 + right.size) || !status_.ok() || count_ >= max_count_) return;
    left = right;
  }
  cut(fragment.size());
}

void Encoder::add_longest_matches(Text fragment) {
  const auto accepts = [&](Token token) { return vocabulary_.has_kind(token, TokenKind::kNormal); };
  for (size_t at = 0; at < fragment.size() && running();) {
    const Match match = longest_match(fragment, at, 0, accepts);
    match.size != 0 ? add(match.token) : add_byte(fragment[at], &fragment[at]);
    at += max<size_t>(match.size, 1);
  }
}

Token Encoder::find_piece(Text piece) {
  pacer_.spend(Pacer::kLookUp + piece.size());
  const Token token = vocabulary_.find(piece);
  return is_reachable(vocabulary_, token) && !is_reserved(token) ? token : kNoToken;
}

NF_INLINE uint32_t Encoder::prefetch_piece(Text piece) {
  if (piece.size() > kMaxCachedPieceBytes) return 0;
  pacer_.spend(Pacer::kLookUp + 2 * piece.size());
  const uint32_t hash = hash_of(piece);
  __builtin_prefetch(piece_cache_.data() + 2 * bucket_of(hash, piece_cache_.size() / 2));
  return hash;
}

// The piece cache is two-way set-associative, and evicts the older entry.
NF_INLINE void Encoder::add_piece(Text piece, uint32_t hash) {
  if (piece_cache_.size() < 2 || piece.size() > kMaxCachedPieceBytes) return add_merged(piece, false);

  const Span<CachedPiece> pair = piece_cache_.slice(2 * bucket_of(hash, piece_cache_.size() / 2), 2);
  const bool is_short = piece.size() <= 8;
  const uint64_t word = word_at(piece, 0);
  const uint32_t key[2] = {static_cast<uint32_t>(is_short ? word : static_cast<uint64_t>(piece.data() - whole_.data())),
                           is_short ? static_cast<uint32_t>(word >> 32) : hash};
  for (const CachedPiece& cached : pair) {
    if (cached.size != piece.size() || cached.key[1] != key[1]) continue;
    if (is_short ? cached.key[0] != key[0] : !same(whole_.slice(cached.key[0], cached.size), piece)) continue;
    if (cached.tokens == 1) return add(static_cast<Token>(cached.value));
    for (size_t i = 0; i < cached.tokens; ++i) add(written(cached.value + i));
    return;
  }
  const size_t first = count_;
  add_merged(piece, false);
  const auto tokens = static_cast<uint16_t>(count_ - first);
  const uint32_t value = tokens == 1 ? static_cast<uint32_t>(written(first)) : static_cast<uint32_t>(first);
  pair[1] = pair[0];
  pair[0] = {{key[0], key[1]}, value, static_cast<uint16_t>(piece.size()), tokens};
}

void Encoder::add_merged(Text piece, bool add_space) {
  if (Merger::scratch_words(piece.size()) > words_.size()) return fail_for_scratch(piece.size());
  Merger merger(vocabulary_, piece, add_space, words_, pair_cache_, pacer_);
  const auto add_if_allowed = [&](Token token) {
    const bool is_allowed = token != kNoToken && !is_reserved(token);
    if (is_allowed) add(token);
    return is_allowed;
  };
  const bool tries_whole = vocabulary_.is_bpe() && vocabulary_.rule().ignore_merges;
  if (tries_whole && add_if_allowed(merger.token_of(0, merger.units()))) return;
  merger.merge_all();

  // Byte fallback for a symbol that is not a token. `source` tracks `unit` in the piece, and advances only when needed.
  const char* source = piece.data();
  uint32_t unit = 0;
  const auto take_unit = [&]() -> Text {
    const Text spelled = merger.spelled(unit, unit + 1);
    if (unit++ == 0 && add_space) return " ";
    const Text bytes{source, vocabulary_.is_bpe() || *source == ' ' ? 1 : spelled.size()};
    source = bytes.end();
    return bytes;
  };
  for (uint32_t symbol = 0; symbol < merger.units() && running(); symbol = merger.after(symbol)) {
    pacer_.spend(2);
    if (add_if_allowed(merger.token_of(symbol))) continue;
    while (unit < symbol && pacer_.spend(1)) take_unit();
    while (unit < merger.after(symbol) && running()) {
      const bool is_added = unit == 0 && add_space;
      for (const char& byte : take_unit()) add_byte(byte, is_added ? source : &byte);
    }
  }
}

void Encoder::add_byte(char byte, const char* source) {
  pacer_.spend(2 * Pacer::kLookUp);
  const auto value = static_cast<uint8_t>(byte);
  const char* digits = "0123456789ABCDEF";
  const char hex[] = {'<', '0', 'x', digits[value / 16], digits[value % 16], '>'};
  if (!vocabulary_.is_bpe()) {
    const Token token = vocabulary_.find({hex, sizeof hex});
    if (token != kNoToken && !vocabulary_.is_control(token)) return add(token);
  }
  char spelled[2] = {byte};
  const Token token = vocabulary_.find({spelled, vocabulary_.is_bpe() ? spell_mapped(value, spelled) : 1});
  if (is_reachable(vocabulary_, token)) return add(token);
  if (!status_.ok()) return;
  status_ = {.code = Code::kBadArgument,
             .what = "the vocabulary has no token for the byte at offset {a} of the text, whose value is {b}",
             .a = copy_bytes_ == 0 ? static_cast<uint64_t>(source - whole_.data()) : 0,
             .b = value};
}

}  // namespace nf::tokenizer
