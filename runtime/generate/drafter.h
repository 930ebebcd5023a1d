// runtime/generate/drafter.h: guesses the next tokens from what followed the same tokens earlier in the sequence.
//
// It keeps score of its guesses by the length of the match behind them, whether or not they were run, and offers only
// those that are likely enough to repay their place in a pass.
#pragma once

#include "fixedpoint/span.h"
#include "tokenizer/token.h"

namespace nf {

class Drafter {
 public:
  static constexpr uint32_t kCertain = 1 << 15;  // chances are fractions of this

  // Returns how many of `room` it filled. Each has at least `least_chance` that it and those before it are right.
  uint32_t draft(Span<const Token> sequence, uint32_t least_chance, Span<Token> room);
  // `sequence` has grown since the last draft.
  void learn(Span<const Token> sequence);

 private:
  static constexpr uint32_t kLongestMatch = 16;
  static constexpr uint32_t kKinds = 6;

  static uint32_t kind_of(uint32_t match);
  uint32_t chance(uint32_t match) const;
  void find_match(Span<const Token> sequence);

  uint32_t size_ = 0;          // of the sequence at the last draft
  uint32_t source_ = 0;        // the tokens before this position matched its end
  uint32_t match_ = 0;         // how many
  int32_t learned_[kKinds]{};  // what experience adds to each kind's chance
};

}  // namespace nf
