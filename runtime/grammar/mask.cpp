// runtime/grammar/mask.cpp: finds all the tokens that a grammar allows next.
#include "runtime/grammar/matcher.h"
#include "runtime/grammar/repeated_keys.h"

namespace nf::grammar {

Status Matcher::find_mask(Span<const uint32_t>& bits) {
  constexpr size_t kWorthKeeping = 512;  // in trie nodes or words
  automaton_.begin();
  Place key = place();  // all of a long string with a greater limit shares one mask
  if (index_ != nullptr && !automaton_.forget_far_counts({&key, 1}, index_->most_bytes())) return automaton_.failure();
  if (mask_collections_ != automaton_.collections()) fill(mask_places_, kMasks, {});
  mask_collections_ = automaton_.collections();

  for (last_mask_ = 0; last_mask_ < kMasks && mask_places_[last_mask_] != key;) ++last_mask_;
  if (last_mask_ == kMasks) {
    last_mask_ = next_mask_;
    mask_places_[last_mask_] = {};
    size_t cost = index_ != nullptr ? 0 : kWorthKeeping;
    NF_TRY(index_ != nullptr ? fill_mask(key, mask_at(last_mask_), cost) : scan(mask_at(last_mask_)));
    if (cost >= kWorthKeeping) {
      mask_places_[last_mask_] = key;  // if states have just moved, the next call drops it
      next_mask_ = (next_mask_ + 1) % kMasks;
    }
  }
  bits = mask_at(last_mask_).first(words_);
  return {};
}

bool Matcher::strike_repeated_key(Span<const Token> reply, Token pick) {
  if (!distinct_keys_ || !tokenizer_->contains(pick) || !repeats_key(*tokenizer_, reply, pick)) return false;
  const auto id = static_cast<uint32_t>(pick);
  mask_at(last_mask_)[id / 32] &= ~(uint32_t{1} << id % 32);
  mask_places_[last_mask_] = {};  // it no longer depends on the place alone
  return true;
}

Status Matcher::fill_mask(Place from, Span<uint32_t> bits, size_t& cost) {
  fill(bits.data(), bits.size(), 0);
  if (!must_end()) {
    path_[0] = from;
    if (automaton_.row(path_.first(1)) == nullptr) return automaton_.failure();
    const Slices left = add_slices(bits);
    for (uint32_t byte = 0; byte < 256; ++byte) {
      Place next;  // a dead first byte saves a visit to the tries' cold memory
      if (!automaton_.read_byte(path_.first(1), static_cast<uint8_t>(byte), false, next)) return automaton_.failure();
      for (Slices rest = next.state != kDead ? left : 0; rest != 0; rest &= rest - 1) {
        const auto slice = static_cast<uint32_t>(__builtin_ctzl(rest));
        if (!walk(index_->trie(static_cast<uint8_t>(byte), slice), bits, cost)) return automaton_.failure();
      }
    }
    bits[index_->words()] = 0;
    if (!named_.empty() && !add_token_terminals(bits, cost)) return automaton_.failure();
  }
  for (const Token token : index_->other_tokens()) {
    bool allowed = false;
    NF_TRY(allows(token, allowed));
    if (allowed) set_bit(bits, static_cast<uint32_t>(token));
  }
  return {};
}

// Settles each slice that lies within an alphabet with a free run here, and returns those that are left.
Slices Matcher::add_slices(Span<uint32_t> bits) {
  Slices left = kAllSlices;
  for (uint32_t slice = kAlphabets; place().within == 0 && slice-- != 0;) {
    uint32_t length = 0;
    if ((left >> slice & 1) == 0 ||
        !automaton_.find_free_run(path_.first(1), alphabet(slice), index_->longest(slice), queue_, length))
      continue;
    if (length != 0) index_->add_short_tokens(slice, length, bits);
    left &= ~index_->slices_within(slice);
  }
  return left;
}

bool Matcher::walk(Span<const TrieNode> nodes, Span<uint32_t> bits, size_t& cost) {
  const Span<Place> path = path_;
  size_t visited = 0;
  for (size_t at = 0; at < nodes.size(); ++visited) {
    const TrieNode node = nodes[at];
    bool known = false;
    Place next{automaton_.known_target(path[node.depth], node.byte, known)};
    if (next.state == kAlive && (!known || node.size != 1)) {
      Place found;
      if (!automaton_.read_byte(path.first(node.depth + 1U), node.byte, node.size != 1, found)) return false;
      next = found;
    }
    if (next.state == kDead) {
      at += node.size;
      continue;
    }
    set_bit(bits, node.token);
    path[node.depth + 1U] = next;
    ++at;
  }
  cost += visited;
  return true;
}

bool Matcher::add_token_terminals(Span<uint32_t> bits, size_t& cost) {
  for (uint32_t word = 0; word < words_; ++word) bits[word] &= ~named_[word];
  Row* const row = automaton_.row(path_.first(1));
  if (row == nullptr) return false;
  if (place().within != 0 || !row->has_tokens) return true;
  const Span<const uint32_t> whole = index_->whole_tokens();
  const auto add = [&](Range range, bool named) {
    for (uint32_t word = range.first / 32; !range.empty() && word <= range.last / 32; ++word, ++cost) {
      const uint32_t covered = bits_of(range, word);
      bits[word] |= covered & whole[word];
      for (uint32_t rest = named ? covered & ~bits[word] : 0; rest != 0; rest &= rest - 1, ++cost) {
        const uint32_t token = 32 * word + static_cast<uint32_t>(__builtin_ctzl(rest));
        if (fits_token_terminal(*tokenizer_, static_cast<Token>(token), true)) set_bit(bits, token);
      }
    }
  };
  for (const Item terminal : row->terminals()) {
    const Node& node = rules_.node(terminal.node);
    if (node.kind == Node::kCharacters) continue;
    const size_t before = cost;
    uint32_t gap = 0;
    for (const Range range : rules_.ranges(node)) {
      if (node.kind == Node::kTokens) add(range, true);
      if (node.kind == Node::kOtherTokens && range.first != 0) add({gap, range.first - 1}, false);
      gap = range.last + 1;
    }
    if (node.kind == Node::kOtherTokens) add({gap, tokenizer_->size() - 1}, false);
    if (!automaton_.charge(static_cast<uint32_t>(cost - before))) return false;
  }
  return true;
}

}  // namespace nf::grammar
