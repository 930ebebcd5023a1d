// gates/bench/stage_clock.h: the time that a sequence or an embedder spends in each stage.
#pragma once

#include <array>
#include <chrono>

#include "runtime/sequence/sequence.h"

namespace nf {

using StageTimes = std::array<uint64_t, std::size(kStageNames)>;  // in nanoseconds

// Adds to `times` for as long as it lives.
template <class Runner>
class StageClock {
 public:
  StageClock(Runner& runner, StageTimes& times) : runner_(runner), times_(times) {
    runner.listen({[](void* self, Stage stage) { static_cast<StageClock*>(self)->begin(stage); }, this});
  }
  StageClock(const StageClock&) = delete;
  StageClock& operator=(const StageClock&) = delete;
  ~StageClock() {
    begin(Stage::kOutside);
    runner_.listen({});
  }

 private:
  void begin(Stage stage) {
    const auto now = std::chrono::steady_clock::now();
    times_[static_cast<size_t>(stage_)] += static_cast<uint64_t>(std::chrono::nanoseconds(now - since_).count());
    stage_ = stage;
    since_ = now;
  }

  Runner& runner_;
  StageTimes& times_;
  Stage stage_ = Stage::kOutside;
  std::chrono::steady_clock::time_point since_ = std::chrono::steady_clock::now();
};

}  // namespace nf
