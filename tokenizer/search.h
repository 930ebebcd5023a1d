// tokenizer/search.h: substring search that polls, for chat templates.
#pragma once

#include "tokenizer/pacer.h"

namespace nf::tokenizer {

// Where `part` first starts, or the size of the text.
inline size_t find_substring(Text text, Text part, Pacer& pacer) {
  for (size_t at = 0; at < text.size() && pacer.spend(1); ++at) {
    if (text[at] == part[0] && text.from(at).starts_with(part)) return at;
  }
  return text.size();
}

inline bool has_substring(Text text, Text part, Pacer& pacer) {
  return find_substring(text, part, pacer) != text.size();
}

}  // namespace nf::tokenizer
