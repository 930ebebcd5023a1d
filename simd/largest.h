// simd/largest.h: the tokens with the largest logits, among all or among those of a set.
#pragma once

#include "simd/kernels.h"
#include "tokenizer/token.h"

namespace nf {

// A view of a set of tokens, in which token t is bit t % 32 of word t / 32. With no words it holds every token.
struct TokenMask {
  bool has(size_t token) const { return words == nullptr || (words[token / 32] >> token % 32 & 1) != 0; }
  // The first token of the set in [begin, end), or `end`.
  size_t next(size_t begin, size_t end) const {
    if (words == nullptr) return begin;
    for (; begin < end; begin += 32 - begin % 32) {
      if (const uint32_t rest = words[begin / 32] >> begin % 32; rest != 0)
        return min(begin + static_cast<size_t>(__builtin_ctzl(rest)), end);
    }
    return end;
  }

  const uint32_t* words = nullptr;
};

// Sets place(0), place(1)... to the `wanted` best tokens of the mask, from the top down, with ties going to the lower
// id. Returns how many there are. Until the end the places hold a heap, with the worst at its root.
template <class Place>
size_t find_largest(const Kernels& kernels, Span<const int32_t> logits, TokenMask mask, size_t wanted, Place place) {
  const auto logit_of = [&](Token token) { return logits[static_cast<size_t>(token)]; };
  const auto worse = [&](Token a, Token b) { return logit_of(a) != logit_of(b) ? logit_of(a) < logit_of(b) : a > b; };
  const auto sift_down = [&](Token token, size_t hole, size_t size) {
    for (size_t child = 2 * hole + 1; child < size; hole = child, child = 2 * hole + 1) {
      if (child + 1 < size && worse(place(child + 1), place(child))) ++child;
      if (!worse(place(child), token)) break;
      place(hole) = place(child);
    }
    place(hole) = token;
  };

  const size_t end = logits.size();
  size_t count = 0;
  size_t at = mask.next(0, end);
  for (; at < end && count < wanted; at = mask.next(at + 1, end)) place(count++) = static_cast<Token>(at);
  for (size_t i = count / 2; i-- > 0;) sift_down(place(i), i, count);
  for (; at < end && count != 0 && logit_of(place(0)) != INT32_MAX; at = mask.next(at + 1, end)) {
    at += kernels.find(&logits[at], logit_of(place(0)) + 1, end - at);
    if (at == end) break;
    if (mask.has(at)) sift_down(static_cast<Token>(at), 0, count);
  }
  for (size_t size = count; size-- > 1;) {
    const Token last = place(size);
    place(size) = place(0);
    sift_down(last, 0, size);
  }
  return count;
}

}  // namespace nf
