// runtime/grammar/token_index.cpp: sorts the tokens into slices, and each slice into a trie by radix sort.
#include "runtime/grammar/token_index.h"

namespace nf::grammar {

// They follow what patterns often allow, and the signs that most tokens of a large vocabulary start with.
Span<const Range> alphabet(uint32_t slice) {
  constexpr Range kSpace{' ', ' '}, kDigits{'0', '9'}, kUpper{'A', 'Z'}, kLower{'a', 'z'};
  static constexpr Range kLowerCase[] = {kSpace, kLower};
  static constexpr Range kLetters[] = {kSpace, kUpper, kLower};
  static constexpr Range kNames[] = {kDigits, kUpper, {'_', '_'}, kLower};
  static constexpr Range kHosts[] = {{'-', '.'}, kDigits, kUpper, kLower};
  static constexpr Range kHan[] = {{0x4E00, 0x9FA5}};
  // Beyond ASCII, these leave out control characters and white space.
  constexpr Range kScripts[] = {{0xA1, 0x167F},
                                {0x1681, 0x1FFF},
                                {0x200B, 0x2027},
                                {0x2030, 0x205E},
                                {0x2060, 0x2FFF},
                                {0x3001, kFirstSurrogate - 1},
                                {kLastSurrogate + 1, 0xFEFE},
                                {0xFF00, kLastCode}};
  static constexpr Range kWords[] = {kSpace,      kDigits,     kUpper,      kLower,      kScripts[0], kScripts[1],
                                     kScripts[2], kScripts[3], kScripts[4], kScripts[5], kScripts[6], kScripts[7]};
  // These two are what a JSON string holds unescaped, less all white space, or only the line separators.
  static constexpr Range kUnspaced[] = {{'!', '!'},  {'#', '['},  {']', '~'},  kScripts[0], kScripts[1], kScripts[2],
                                        kScripts[3], kScripts[4], kScripts[5], kScripts[6], kScripts[7]};
  static constexpr Range kPlain[] = {{' ', '!'},
                                     {'#', '['},
                                     {']', '~'},
                                     {0xA0, 0x2027},
                                     {0x202A, kFirstSurrogate - 1},
                                     {kLastSurrogate + 1, kLastCode}};
  constexpr auto unspaced = [](Span<const Range> ranges) { return ranges.from(1); };
  static constexpr Span<const Range> kAll[kAlphabets] = {
      unspaced(kLowerCase), kLowerCase, unspaced(kLetters), kLetters, kNames, kHosts, kHan,
      unspaced(kWords),     kWords,     kUnspaced,          kPlain};
  return kAll[slice];
}

static Slices alphabets_with(Range codes) {
  Slices found = 0;
  for (uint32_t slice = 0; slice < kAlphabets; ++slice) found |= (covers(alphabet(slice), codes) ? 1U : 0U) << slice;
  return found;
}

}  // namespace nf::grammar

using nf::Code;
using nf::Span;
using nf::Status;

Status nf_token_index::plan(const nf::Vocabulary& indexed, nf::Arena& arena) {
  constexpr uint32_t kLimit = (1 << 24) - 32;  // what a node's fields hold
  vocabulary = &indexed;
  uint64_t bytes = 0;
  uint32_t others = 0;
  for (nf::Token token = 0; indexed.contains(token); ++token) {
    const size_t size = nf::grammar::TokenText(indexed, token).size_bound();
    bytes += size;
    if (size > kMaxDepth || indexed.ends_generation(token)) ++others;
  }
  if (nf::max(bytes, indexed.size()) > kLimit) {
    return {.code = Code::kUnsupported,
            .what = "the vocabulary has more than {a} tokens or bytes, which is too many to index",
            .a = kLimit};
  }
  tries_ = arena.take<uint32_t>(kKeys + 1);
  sets_ = arena.take<uint32_t>(uint64_t{kWhole + 1} * words());
  others_ = arena.take<nf::Token>(others);
  nodes_ = arena.take<nf::grammar::TrieNode>(bytes);
  texts_ = arena.take<uint8_t>(bytes);
  entries_ = arena.take<Entry>(indexed.size());
  sorted_ = arena.take<Entry>(indexed.size());
  ascii_ = arena.take<nf::grammar::Slices>(128);
  counts_ = arena.take<uint32_t>(kKeys);
  return {};
}

// Puts the token in its sets, and returns its slice.
uint32_t nf_token_index::classify(uint32_t token, nf::Bytes text) {
  using namespace nf::grammar;  // NOLINT(google-build-using-namespace)
  Slices spelling = kAllSlices;
  uint32_t length = 0;
  Prefix prefix;
  for (const uint8_t& byte : text) {
    const Range codes = prefix.add(byte);
    if (codes.empty()) return kAlphabets;
    if (!prefix.empty() && &byte != &text.back()) continue;
    ++length;
    spelling &= byte < 0x80 ? ascii_[byte] : alphabets_with(codes);
  }
  if (prefix.empty()) set_bit(bit_set(kWhole), token);
  if (spelling == 0 || text.size() > kMaxDepth) return kAlphabets;
  for (uint32_t slice = 0; slice < kAlphabets; ++slice) {
    if ((spelling >> slice & 1) == 0) continue;
    set_bit(bit_set(slice), token);
    longest_[slice] = nf::max(longest_[slice], length);
  }
  for (uint32_t bit = 0; bit < kLengthBits; ++bit)
    bit_set(kAlphabets + bit)[token / 32] |= (length >> bit & 1) << token % 32;
  return static_cast<uint32_t>(__builtin_ctzl(spelling));
}

void nf_token_index::sort_by_key(Span<Entry> entries, uint32_t keys) {
  constexpr size_t kFew = 48;
  if (entries.size() <= kFew) {
    for (size_t i = 1; i < entries.size(); ++i) {
      const Entry entry = entries[i];
      size_t hole = i;
      for (; hole != 0 && entries[hole - 1].key > entry.key; --hole) entries[hole] = entries[hole - 1];
      entries[hole] = entry;
    }
    return;
  }
  nf::fill(counts_.data(), keys, 0);
  for (const Entry& entry : entries) ++counts_[entry.key];
  for (uint32_t key = 1; key < keys; ++key) counts_[key] += counts_[key - 1];
  for (const Entry& entry : entries) sorted_[--counts_[entry.key]] = entry;
  nf::copy(sorted_.data(), entries.size(), entries.data());
}

// The entries agree up to and with their byte at `depth`.
void nf_token_index::add_subtree(Span<Entry> entries, uint32_t depth) {
  const uint8_t byte = texts_[entries[0].text + depth];
  const auto node_for = [&](uint32_t token) { return nf::grammar::TrieNode{byte, 1, depth & 0xFF, token & 0xFFFFFF}; };
  for (Entry& entry : entries) {
    entry.key = static_cast<uint16_t>(entry.size > depth + 1 ? texts_[entry.text + depth + 1] + 1 : 0);
  }
  sort_by_key(entries, 257);
  size_t at = 0;
  for (; at < entries.size() && entries[at].key == 0; ++at) nodes_[node_count_++] = node_for(entries[at].token);
  if (at == 0) nodes_[node_count_++] = node_for(32 * words());
  const uint32_t root = node_count_ - 1;
  for (size_t end = at; at < entries.size(); at = end) {
    while (end < entries.size() && entries[end].key == entries[at].key) ++end;
    add_subtree(entries.slice(at, end - at), depth + 1);
  }
  nodes_[root].size = (node_count_ - root) & 0xFFFFFF;
}

void nf_token_index::compare_alphabets() {
  using namespace nf::grammar;  // NOLINT(google-build-using-namespace)
  for (uint32_t code = 0; code < ascii_.size(); ++code) ascii_[code] = alphabets_with({code, code});
  for (uint32_t slice = 0; slice < kAlphabets; ++slice) {
    Slices holders = kAllSlices;
    for (const Range range : alphabet(slice)) holders &= alphabets_with(range);
    for (uint32_t wider = 0; wider < kAlphabets; ++wider) within_[wider] |= (holders >> wider & 1) << slice;
  }
}

void nf_token_index::build() {
  compare_alphabets();
  nf::fill(sets_.data(), sets_.size(), 0);
  size_t count = 0;
  uint32_t end = 0;
  for (uint32_t id = 0; id < vocabulary->size(); ++id) {
    const auto token = static_cast<nf::Token>(id);
    const uint32_t begin = end;
    for (nf::grammar::TokenText text(*vocabulary, token); !text.empty();) texts_[end++] = text.take();
    const uint32_t size = end - begin;
    if (size > kMaxDepth || vocabulary->ends_generation(token)) others_[other_count_++] = token;
    if (size == 0) continue;
    most_bytes_ = nf::max(most_bytes_, size);
    const uint32_t key = texts_[begin] * kSlices + classify(id, texts_.slice(begin, size));
    if (size <= kMaxDepth) entries_[count++] = {begin, id, static_cast<uint16_t>(size), static_cast<uint16_t>(key)};
  }
  sort_by_key(entries_.first(count), kKeys);
  size_t at = 0;
  for (uint32_t key = 0; key <= kKeys; ++key) {
    tries_[key] = node_count_;
    const size_t begin = at;
    while (at < count && entries_[at].key == key) ++at;
    if (at != begin) add_subtree(entries_.slice(begin, at - begin), 0);
  }
  tag = kOpen;
}

// Compares 32 lengths with `characters` at once, from the lowest bit up.
void nf_token_index::add_short_tokens(uint32_t slice, uint32_t characters, Span<uint32_t> bits) const {
  const size_t size = words();
  const uint32_t* const members = bit_set(slice).data();
  const uint32_t* const lengths = bit_set(nf::grammar::kAlphabets).data();
  uint32_t* __restrict const out = bits.first(size).data();
  if (characters >= longest(slice)) {
    for (size_t i = 0; i < size; ++i) out[i] |= members[i];
    return;
  }
  for (size_t i = 0; i < size; ++i) {
    uint32_t longer = 0;
    for (uint32_t bit = 0; bit < kLengthBits; ++bit) {
      const uint32_t ones = lengths[bit * size + i];
      const uint32_t is_zero = (characters >> bit & 1) - 1;
      longer = (longer & ones) | (is_zero & (longer | ones));
    }
    out[i] |= members[i] & ~longer;
  }
}
