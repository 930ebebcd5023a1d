// host/serve/prompt_pacer.h: how many prompt tokens a step can take in a given time, judged by the steps before it.
#pragma once

#include <chrono>

#include "fixedpoint/basics.h"

namespace nf {

// A `depth` is how many tokens come before those of the step.
class PromptPacer {
 public:
  using Time = std::chrono::nanoseconds;

  // Fewer tokens would hardly shorten a pass, which reads all the weights in any case.
  static constexpr uint32_t kMinTokens = 16;
  // While no reply is under way, products should run at their full speed.
  static constexpr uint32_t kMinTokensAlone = 64;

  explicit PromptPacer(Time pause) : pause_(pause) {}

  Time pause() const { return pause_; }

  // For a step that has `spent` some of its time already.
  uint32_t tokens(bool replying, uint32_t depth, Time spent = {}) const {
    const int64_t fitting = spent < pause_ ? tokens_at(depth) * (pause_ - spent).count() / pause_.count() : 0;
    return max(static_cast<uint32_t>(fitting), replying ? kMinTokens : kMinTokensAlone);
  }

  // It falls at once after a slow step, and at most doubles after a quick one.
  void record(uint32_t taken, uint32_t depth, Time elapsed) {
    if (taken == 0) return;
    const int64_t fitting = min(pause_.count() * taken / max<int64_t>(elapsed.count(), 1), int64_t{2} * taken);
    tokens_ = elapsed > pause_ ? fitting : max(tokens_at(depth), fitting);
    depth_ = depth;
  }

 private:
  // Attention makes a deeper token dearer. This guesses high, as for a model in which it is half the work at depth
  // 1024.
  int64_t tokens_at(uint32_t depth) const {
    constexpr int64_t kEvenDepth = 1024;
    return tokens_ * (kEvenDepth + min(depth_, depth)) / (kEvenDepth + depth);
  }

  Time pause_;
  int64_t tokens_ = 0;
  uint32_t depth_ = 0;  // at which that many fitted
};

}  // namespace nf
