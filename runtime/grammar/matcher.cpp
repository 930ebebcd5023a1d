// runtime/grammar/matcher.cpp: opens a grammar, reads one token, and finds the text that is forced.
#include "runtime/grammar/matcher.h"

#include "runtime/grammar/compile.h"
#include "runtime/grammar/repeated_keys.h"

namespace nf::grammar {
namespace {

#ifdef NF_SMALL_CPU
constexpr uint32_t kDefaultMemory = 8 << 10;
#else
constexpr uint32_t kDefaultMemory = 2 << 20;
#endif
constexpr uint32_t kLeastMemory = 1 << 10;
constexpr uint32_t kMostMemory = 1 << 30;
constexpr uint32_t kRunStates = 1024;  // beyond this many, walking the tries is quicker than proving a free run

// The one character among `possible` that the row can read, or kEnd if there are more.
uint32_t only_character(Row& row, Range possible) {
  uint32_t only = kEnd;
  for (uint32_t i = row.interval_of(possible.first); i < row.interval_count && row.starts()[i] <= possible.last; ++i) {
    if (row.targets()[i] == kDead) continue;
    const uint32_t first = max(row.starts()[i], possible.first);
    if (only != kEnd || first != min(row.codes_of(i).last, possible.last)) return kEnd;
    only = first;
  }
  return only;
}

// The byte of this character that follows the prefix.
uint8_t next_byte_of(uint32_t code, Prefix prefix) {
  if (!prefix.empty()) return static_cast<uint8_t>(0x80 | (code >> 6 * (prefix.missing_bytes() - 1) & 0x3F));
  if (code < 0x80) return static_cast<uint8_t>(code);
  const uint32_t size = code < 0x800 ? 2 : (code < 0x10000 ? 3 : 4);
  return static_cast<uint8_t>(0xF00U >> size | code >> 6 * (size - 1));
}

}  // namespace

Status Matcher::plan(const Tokenizer& tokenizer, uint32_t vocabulary, const nf_constraint_options& options,
                     Arena& arena) {
  tokenizer_ = &tokenizer;
  index_ = options.index;
  words_ = divide_up(max(vocabulary, tokenizer.size()), 32);
  if (index_ != nullptr && (index_->tag != nf_token_index::kOpen || index_->vocabulary != &tokenizer))
    return {Code::kBadArgument, "the token index is not open, or is another model's"};
  if (options.memory != 0 && (options.memory < kLeastMemory || options.memory > kMostMemory))
    return {
        .code = Code::kBadArgument, .what = "`memory` must be from {a} to {b}", .a = kLeastMemory, .b = kMostMemory};

  Rules counted;
  NF_TRY(compile(options, tokenizer, arena, counted, rules_));
  if (counted.has_tokens()) named_ = arena.take<uint32_t>(words_);
  if (index_ != nullptr) {
    path_ = arena.take<Place>(nf_token_index::kMaxDepth + 1);
    queue_ = arena.take<State>(kRunStates);
    encoder_scratch_ = arena.take<uint8_t>(Tokenizer::scratch_bytes(kMaxForcedBytes));
  }
  masks_ = arena.take<uint32_t>(uint64_t{kMasks} * (words_ + 1));
  automaton_.plan(counted, options.memory != 0 ? static_cast<uint32_t>(options.memory) : kDefaultMemory, arena);
  if (!arena.fits()) return {};

  distinct_keys_ = options.grammar != nullptr && wants_distinct_keys({options.grammar, options.grammar_size});
  if (!named_.empty()) find_named_tokens();
  Place start;
  NF_TRY(automaton_.open(rules_, places_, start));
  static constexpr Kind kKind{
      [](Constraint& self, Token token, Place& next) { return of(self).follow(token, next); },
      [](Constraint& self, Span<const uint32_t>& bits) { return of(self).find_mask(bits); },
      [](Constraint& self, Span<char> out) { return of(self).find_forced_text(out); },
      [](Constraint& self, Span<Token> out) { return of(self).find_forced_tokens(out); },
      [](Constraint& self, Span<const Token> reply, Token pick) { return of(self).strike_repeated_key(reply, pick); }};
  begin_at(kKind, start);
  return {};
}

void Matcher::find_named_tokens() {
  fill(named_.data(), named_.size(), 0);
  for (const Node& node : rules_.nodes()) {
    if (node.kind != Node::kTokens && node.kind != Node::kOtherTokens) continue;
    for (const Range range : rules_.ranges(node)) {
      for (uint32_t word = range.first / 32; word <= range.last / 32; ++word) named_[word] |= bits_of(range, word);
    }
  }
}

// Moves `at` over the token's text, or makes it dead.
bool Matcher::read_text(Token token, Place& at) {
  TokenText text(*tokenizer_, token);
  if (text.empty() || (!named_.empty() && has_bit(named_, static_cast<uint32_t>(token)))) at = {};
  while (!text.empty() && at.state != kDead) {
    Place next;
    if (!automaton_.read_byte({&at, 1}, text.take(), true, next)) return false;
    at = next;
  }
  return true;
}

Status Matcher::follow(Token token, Place& next) {
  automaton_.begin();
  Place at = place();
  if (!read_text(token, at)) return automaton_.failure();
  if (!named_.empty() && place().within == 0 && fits_token_terminal(*tokenizer_, token, true)) {
    Place path[] = {place(), {at.state}};
    if (!automaton_.read_token(path, token, !TokenText(*tokenizer_, token).empty())) return automaton_.failure();
    at = path[1];
  }
  if (at.state != kDead && !automaton_.find_ending({&at, 1})) return automaton_.failure();
  next = at;
  return {};
}

size_t Matcher::find_forced_text(Span<char> out) {
  automaton_.begin();
  Place at = place();
  size_t size = 0;
  for (; size < out.size() && !may_end(); ++size) {
    const Prefix prefix(at.within);
    Row* const row = automaton_.row({&at, 1});
    if (row == nullptr || (prefix.empty() && (row->accepts || row->has_tokens))) break;
    const uint32_t code = only_character(*row, prefix.empty() ? Range{0, kLastCode} : prefix.codes());
    if (code == kEnd) break;
    const uint8_t byte = next_byte_of(code, prefix);
    Place next;
    if (!automaton_.read_byte({&at, 1}, byte, true, next)) break;
    out[size] = static_cast<char>(byte);
    at = next;
  }
  return size;
}

size_t Matcher::find_forced_tokens(Span<Token> out) {
  if (index_ == nullptr || out.empty()) return 0;
  char text[kMaxForcedBytes];
  const size_t size = forced_text(text);
  const EncodeOptions options{.add_special = false, .stop_when_full = true, .continues = true};
  size_t count = 0;
  return size != 0 && tokenizer_->encode({text, size}, options, encoder_scratch_, out, count).ok() ? count : 0;
}

}  // namespace nf::grammar
