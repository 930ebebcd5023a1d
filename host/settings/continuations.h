// host/settings/continuations.h: the continuations that `score` is given, and their tokens after a prefix.
#pragma once

#include "host/settings/input.h"

namespace nf {

inline constexpr Flag kContinuation{"", "--continuation", "TEXT", "a text to score after the input; may be repeated",
                                    Flag::kRepeats};
inline constexpr Flag kContinuationIds{"", "--continuation-ids", "1,2,3", "the same, as token ids", Flag::kRepeats};

struct ScoredTokens {
  std::vector<Token> prefix;
  std::vector<std::vector<Token>> continuations;
};

// One of the two lists is empty.
struct Continuations {
  std::vector<std::string> texts;
  std::vector<std::vector<Token>> ids;

  // None at all, or an empty one, is an Error.
  static Continuations read(const Settings& settings);
  // Two texts are split as evaluation harnesses split them: see docs/scoring.md.
  ScoredTokens after(Input prefix, const nf_model& model) const;
};

}  // namespace nf
