// runtime/grammar/gbnf.h: reads llama.cpp's grammar format.
#pragma once

#include "runtime/grammar/rules.h"

namespace nf::grammar {

inline constexpr uint32_t kMaxGrammarBytes = 1 << 24;
inline constexpr uint32_t kMaxNesting = 256;          // of parentheses
inline constexpr uint32_t kMaxLeastCount = 1000000;   // the m of {m,n}
inline constexpr uint32_t kMaxNamedTokens = 1 << 24;  // by all the token terminals, with repeats

struct Definition {
  Text name;
  uint32_t rule;
};

// Adds the text's rules. Unless the rules are only counting, it also resolves names and sets `root`, and then
// `scratch` has room for one entry a rule.
Status read_gbnf(Text text, const Vocabulary& vocabulary, Rules& rules, Span<Definition> scratch, uint32_t& root);

// An error at the name that starts at this offset, which follows `problem` in the message.
Status blame_name(Text text, uint32_t offset, Code code, const char* problem);

}  // namespace nf::grammar
