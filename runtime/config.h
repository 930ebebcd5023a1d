// runtime/config.h: a model's sizes and constants, from its metadata.
#pragma once

#include "gguf/reader.h"
#include "runtime/architecture.h"

namespace nf {

// Pair j turns by base^(-2j / size) radians per position, slowed by `factor`.
struct RotationConfig {
  Dyadic base{};
  Dyadic factor{1, 0};
  Dyadic amplitude{1, 0};
  bool yarn = false;  // slow only the pairs that turn few times in `original_context` positions
  uint32_t original_context = 0;
  Dyadic fast_turns{32, 0};
  Dyadic slow_turns{1, 0};
};

struct Config {
  static constexpr uint32_t kMaxLayers = 512;
  static constexpr uint32_t kMaxVocabulary = 1 << 24;
  static constexpr uint32_t kMaxContext = 1 << 24;

  const Architecture* architecture = nullptr;
  uint32_t context_length = 0;
  uint32_t vocabulary = 0;  // the rows of the embedding
  uint32_t layers = 0;
  uint32_t width = 0;
  uint32_t hidden = 0;  // the width inside the feed-forward branch
  uint32_t heads = 0;
  uint32_t kv_heads = 0;
  uint32_t key_size = 0;  // per head
  uint32_t value_size = 0;
  uint32_t rotated_size = 0;  // 0 with learned positions
  uint32_t window = 0;        // 0 if every layer sees everything
  uint32_t window_period = 0;
  Dyadic epsilon{};
  Dyadic score_scale{};  // times log2(e); this and the next have mantissas of 31 bits
  Dyadic embedding_scale{};
  Dyadic logit_cap{};  // 0 for none
  RotationConfig rotation{};
  RotationConfig window_rotation{};

  bool has_window(uint32_t layer) const {
    return window != 0 && (window_period == 0 || layer % window_period != window_period - 1);
  }

  // Refuses anything that would change the result and is not implemented.
  Status read(const gguf::File& file, uint32_t embedding_rows, Poll poll = {});
};

}  // namespace nf
