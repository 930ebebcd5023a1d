// runtime/sequence/checkpoints.h: where a sequence keeps checkpoints. Saved states hold the same ones, so this is part
// of their format.
//
// Checkpoint n is at position n * period. The choice depends only on the model and the length, never on history.
#pragma once

#include "runtime/model/config.h"

namespace nf {

// A multiple of 32 that covers a window. A model that is made for short contexts gets a short one.
inline uint32_t checkpoint_period(const Config& config) {
  constexpr uint32_t kUsual = 512;
  const uint32_t wanted = max(min(config.window, Config::kMaxContext), min(config.context_length / 32, kUsual));
  return round_up(max(wanted, 1U), KvHead::kPadding);
}

// A sequence that has reached checkpoint `last` keeps that one and the one before, for edits near its end. It also
// keeps 1, 2, 3, 4, 6, 8, 12, 16, 24 and so on, so that an edit anywhere else replays at most a third of what precedes
// it.
constexpr bool keeps_checkpoint(uint32_t number, uint32_t last) {
  const int low_bits = max(bit_width(number) - 2, 0);
  return number <= last && (number + 2 > last || number >> low_bits << low_bits == number);
}

// Not counting number 0, which holds nothing. It never falls as `last` rises.
constexpr uint32_t count_checkpoints(uint32_t last) {
  uint32_t count = 0;
  for (uint32_t number = 1; number <= last; ++number) count += keeps_checkpoint(number, last) ? 1U : 0U;
  return count;
}

}  // namespace nf
