// host/serve/prompt_pacer.h: how many prompt tokens a step can take in a given time, judged by the steps before it.
#pragma once

#include <chrono>

#include "fixedpoint/basics.h"

namespace nf {

class PromptPacer {
 public:
  // Fewer tokens would hardly shorten a pass, which reads all the weights in any case.
  static constexpr uint32_t kMinTokens = 16;
  // While no reply is under way, products should run at their full speed.
  static constexpr uint32_t kMinTokensAlone = 64;

  explicit PromptPacer(std::chrono::nanoseconds pause) : pause_(pause) {}

  uint32_t tokens(bool replying) const { return max(tokens_, replying ? kMinTokens : kMinTokensAlone); }

  // It falls at once after a slow step, and at most doubles after a quick one.
  void record(uint32_t taken, std::chrono::nanoseconds elapsed) {
    if (taken == 0) return;
    const int64_t fitting = pause_.count() * taken / max<int64_t>(elapsed.count(), 1);
    const auto scaled = static_cast<uint32_t>(min(fitting, int64_t{2} * taken));
    tokens_ = elapsed > pause_ ? scaled : max(tokens_, scaled);
  }

 private:
  std::chrono::nanoseconds pause_;
  uint32_t tokens_ = 0;
};

}  // namespace nf
