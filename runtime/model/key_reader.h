// runtime/model/key_reader.h: an architecture's keys, with their ranges.
#pragma once

#include "gguf/keys.h"

namespace nf {

// A key that is never looked up is refused, unless known_keys.cpp knows it to change nothing.
class KeyReader : public gguf::Keys {
 public:
  using Keys::Keys;

  // Accepts keys that cannot matter, given what was read.
  template <class... Names>
  void ignore(const Names&... names) {
    const char* const all[] = {names...};
    for (const char* name : all) find(name);
  }

  uint32_t count(Text key, uint32_t fallback);
  // From 1 to `limit`. A fallback of 0 makes the key required.
  uint32_t size(Text key, uint32_t limit, uint32_t fallback = 0);
  // The same, for a key that may be absent or 0.
  uint32_t size_or_zero(Text key, uint32_t limit) { return count(key, 0) == 0 ? 0 : size(key, limit); }
  // From `least` to `limit`, for a key that may be a list of sizes. Returns the largest, and sets `list` if it is one.
  uint32_t sizes(Text key, uint32_t layers, uint32_t least, uint32_t limit, uint32_t fallback, gguf::Entry& list);
  // From 2^min_bits to just under 2^max_bits.
  Dyadic positive(Text key, Dyadic fallback, int min_bits, int max_bits);
  // The same, for a key where 0 stands for the fallback.
  Dyadic positive_or_zero(Text key, Dyadic fallback, int min_bits, int max_bits);
  // A list with a Boolean or an integer for each layer, or an entry that is not found.
  gguf::Entry flags(Text key, uint32_t layers);
  // For a key that may only confirm a positive value, to within a millionth.
  void expect_near(Text key, Dyadic value);
};

}  // namespace nf
