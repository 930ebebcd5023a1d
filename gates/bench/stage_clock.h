// gates/bench/stage_clock.h: the time that a sequence spends in each stage.
#pragma once

#include <array>
#include <chrono>

#include "runtime/sequence/sequence.h"

namespace nf {

using StageTimes = std::array<uint64_t, std::size(kStageNames)>;  // in nanoseconds

// Adds to `times` for as long as it lives.
class StageClock {
 public:
  StageClock(Sequence& sequence, StageTimes& times) : sequence_(sequence), times_(times) {
    sequence.listen({[](void* self, Stage stage) { static_cast<StageClock*>(self)->begin(stage); }, this});
  }
  StageClock(const StageClock&) = delete;
  StageClock& operator=(const StageClock&) = delete;
  ~StageClock() {
    begin(Stage::kOutside);
    sequence_.listen({});
  }

 private:
  void begin(Stage stage) {
    const auto now = std::chrono::steady_clock::now();
    times_[static_cast<size_t>(stage_)] += static_cast<uint64_t>(std::chrono::nanoseconds(now - since_).count());
    stage_ = stage;
    since_ = now;
  }

  Sequence& sequence_;
  StageTimes& times_;
  Stage stage_ = Stage::kOutside;
  std::chrono::steady_clock::time_point since_ = std::chrono::steady_clock::now();
};

}  // namespace nf
