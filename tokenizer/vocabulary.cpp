// tokenizer/vocabulary.cpp: builds and searches the indexes of tokens and merges.
#include "tokenizer/vocabulary.h"

#include "tokenizer/unicode.h"

namespace nf {

using namespace tokenizer;

namespace {

// The limit for a special token, or an unescaped RWKV token. Matching may cost its square for each byte of text.
constexpr size_t kMaxMatchedBytes = 256;

Status too_long(const char* list, uint32_t index, size_t limit) {
  return {.code = Code::kUnsupported,
          .what = "entry {a} of tokenizer.ggml.{name} is longer than {b} bytes",
          .name = list,
          .a = index,
          .b = limit};
}

Status too_many_collisions(const char* list) {
  return {Code::kUnsupported, "the entries of tokenizer.ggml.{name} were chosen so that their hashes collide", list};
}

}  // namespace

Status Vocabulary::load(const Executor& executor) {
  if (records_.empty()) return {Code::kBadArgument, "the tokenizer was loaded before it had an arena"};
  Pacer pacer(executor.poll);
  if (has_subwords()) (*subwords_).bounds.clear(pacer);
  if (token_index_.clear(pacer) && filter_.clear(pacer)) NF_TRY(index_tokens(pacer));
  if (has_merges() && merge_index_.clear(pacer)) NF_TRY(index_merges(pacer));
  if (has_subwords() && !pacer.cancelled()) NF_TRY(finish_subwords(pacer));
  if (!pacer.cancelled()) mark_ends(pacer);
  return pacer.status();
}

Status Vocabulary::index_tokens(Pacer& pacer) {
  const uint8_t* at = texts_.bytes.data();
  for (uint32_t id = 0; id < size(); ++id) {
    const auto token = static_cast<Token>(id);
    const uint32_t type = kinds_.empty() ? 1 : load_le<uint32_t>(&kinds_[size_t{4} * id]);
    records_[id] = {.offset = static_cast<uint32_t>(at - texts_.bytes.data()) & 0xFFFFFFF,
                    .kind = (type <= static_cast<uint32_t>(TokenKind::kByte) ? type : 0) & 7,
                    .ends_generation = 0};
    Text key = gguf::next_string(at);
    const size_t limit = has_subwords() ? kMaxPieceBytes : is_special(token) ? kMaxMatchedBytes : kMaxTextBytes;
    if (key.size() > limit) return too_long("tokens", id, limit);
    if (!pacer.spend(Pacer::kLookUp + 2 * key.size())) break;
    if (key.empty()) continue;

    char unescaped[kHasLongestMatch ? kMaxMatchedBytes : 1];
    if (is_longest_match() && kind(token) == TokenKind::kNormal) {
      size_t length = 0;
      while (!key.empty() && length < kMaxMatchedBytes) unescaped[length++] = take_byte(spelling_, key);
      if (!key.empty()) return too_long("tokens", id, kMaxMatchedBytes);
      key = {unescaped, length};
    }
    const auto matches = [&](uint32_t other) { return has_key(static_cast<Token>(other), key); };
    const bool is_used = kind(token) != TokenKind::kUnused && kind(token) != TokenKind::kUndefined;
    if (!token_index_.insert(hash_of(key), id, matches, is_used)) return too_many_collisions("tokens");
    add_to_filter(token, key);
  }
  return {};
}

Status Vocabulary::index_merges(Pacer& pacer) {
  const uint8_t* at = merges_.bytes.data();
  for (uint32_t rank = 0; rank < merges_.count; ++rank) {
    const auto offset = static_cast<uint32_t>(at - merges_.bytes.data());
    const Text merge = gguf::next_string(at);
    if (merge.size() > kMaxTextBytes) return too_long("merges", rank, kMaxTextBytes);
    if (!pacer.spend(Pacer::kLookUp + merge.size() / 4)) break;
    const auto matches = [&](uint32_t other) { return same(string_at(merges_, other), merge); };
    if (!merge_index_.insert(hash_of(merge), offset, matches, false)) return too_many_collisions("merges");
  }
  return {};
}

NF_INLINE bool Vocabulary::has_key(Token token, Text key) const {
  Text text = stored(token);
  if (!is_longest_match() || kind(token) != TokenKind::kNormal) return same(text, key);
  for (const char byte : key) {
    if (text.empty() || take_byte(spelling_, text) != byte) return false;
  }
  return text.empty();
}

NF_INLINE void Vocabulary::add_to_filter(Token token, Text key) {
  if (is_special(token)) set_kind(token, kind(token));
  if (is_longest_match()) add_prefixes(key);
  if (has_subwords()) (*subwords_).bounds.add(key);
  if (!is_sentencepiece() || is_control(token)) return;
  unicode::Character left = unicode::first_character(key);
  for (size_t at = left.size; at < key.size(); at += left.size) {
    const unicode::Character right = unicode::first_character(key.from(at));
    filter_.add(pair_hash(left.code, right.code));
    left = right;
  }
}

void Vocabulary::add_prefixes(Text key) {
  uint32_t hash = 0;
  for (const char byte : key) filter_.add(hash = extend_hash(hash, static_cast<uint8_t>(byte)));
  longest_prefix_ = max(longest_prefix_, key.size());
}

// Also makes a special token known to may_start_special and match_bound.
void Vocabulary::set_kind(Token token, TokenKind kind) {
  record(token).kind = static_cast<uint32_t>(kind) & 7;
  if (!is_special(token)) return;
  const auto first = static_cast<uint8_t>(stored(token)[0]);
  for (int set = is_control(token) ? 1 : 0; set < 2; ++set) special_starts_[set][first / 32] |= 1U << first % 32;
  has_user_defined_ = has_user_defined_ || kind == TokenKind::kUserDefined;
  add_prefixes(stored(token));
}

size_t Vocabulary::match_bound(Text text) const {
  const size_t limit = min(text.size(), longest_prefix_);
  size_t size = 0;
  for (uint32_t hash = 0; size < limit; ++size) {
    hash = extend_hash(hash, static_cast<uint8_t>(text[size]));
    if (!filter_.may_contain(hash)) break;
  }
  return size;
}

Token Vocabulary::find(Text stored) const {
  if (stored.size() > kMaxTextBytes) return kNoToken;
  const auto matches = [&](uint32_t id) { return has_key(static_cast<Token>(id), stored); };
  return static_cast<Token>(token_index_.find(hash_of(stored), matches));
}

uint32_t Vocabulary::merge_rank(Text merge) const {
  static_assert(kNoRank == HashIndex::kAbsent);
  return merge_index_.find(hash_of(merge), [&](uint32_t offset) { return same(string_at(merges_, offset), merge); });
}

// Scores are only compared, so their bits are mapped to ranks, with the highest score first. +0 and -0 are equal.
uint32_t Vocabulary::score_rank(Token token) const {
  constexpr uint32_t kSign = 0x80000000;
  const uint32_t bits = scores_.empty() ? 0 : load_le<uint32_t>(&scores_[4 * static_cast<size_t>(token)]);
  const uint32_t twos_complement = has_float_scores_ && bits >= kSign ? kSign - bits : bits;
  return min(kSign - 1 - twos_complement, kNoRank - 1);
}

int64_t Vocabulary::score(Token token) const {
  return kFloat32.decode(load_le<uint32_t>(&scores_[4 * static_cast<size_t>(token)])).to_fixed(kScoreFractionBits);
}

// The settings that depend on the tokens.
Status Vocabulary::finish_subwords(Pacer& pacer) {
  Subwords& settings = (*subwords_).settings;
  if (is_wordpiece()) {
    // Older files do not say whether they are cased, but only a cased vocabulary has capitals.
    const bool is_cased = find(
                              "\xE2\x96\x81"
                              "A") != kNoToken &&
                          find(
                              "\xE2\x96\x81"
                              "Z") != kNoToken;
    if (!settings.states_case && is_cased) settings.lowercases = settings.strips_accents = false;
    return {};
  }
  constexpr uint32_t kSign = 0x80000000, kLimit = (127 + 16) << 23;  // F32's bits of 2^16
  constexpr int64_t kUnknownPenalty = 10;
  uint32_t lowest = kSign;  // the bits of a negative number grow with its magnitude
  for (uint32_t id = 0; id < size() && pacer.spend(1); ++id) {
    const auto token = static_cast<Token>(id);
    if (kind(token) == TokenKind::kUnused) continue;
    // A file may give no id for it, and the default is T5's.
    if (kind(token) == TokenKind::kUnknown && kind(settings.unknown) != TokenKind::kUnknown) settings.unknown = token;
    const auto bits = load_le<uint32_t>(&scores_[size_t{4} * id]);
    if ((bits & ~kSign) >= kLimit) {
      return {.code = Code::kUnsupported, .what = "the score of token {a} is not between -65536 and 65536", .a = id};
    }
    if (kind(token) == TokenKind::kNormal) lowest = max(lowest, bits);
  }
  settings.unknown_score =
      kFloat32.decode(lowest).to_fixed(kScoreFractionBits) - (kUnknownPenalty << kScoreFractionBits);
  return {};
}

Spelling Vocabulary::spelling(Token token) const {
  if (kind(token) == TokenKind::kByte && !is_bpe()) return Spelling::kHexByte;
  return is_special(token) ? Spelling::kLiteral : spelling_;
}

bool Vocabulary::strips_after(Token token) const {
  return is_phi3_ && !lists("<unk>,<s>,<|endoftext|>", stored(token));
}

}  // namespace nf
