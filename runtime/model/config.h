// runtime/model/config.h: a model's sizes and constants, from its metadata.
#pragma once

#include "gguf/reader.h"
#include "runtime/model/layer.h"

namespace nf {

// Pair j turns by base^(-2j / size) radians per position, slowed by `factor`.
struct RopeConfig {
  uint32_t size = 0;  // the values that it turns; 0 if no layer uses it
  Dyadic base{10000, 0};
  Dyadic factor{1, 0};
  Dyadic amplitude{1, 0};  // of the rotated values
  bool yarn = false;       // slow only the pairs that turn few times in `original_context` positions
  bool truncate = true;    // YaRN's ramp starts and ends at whole pairs
  uint32_t original_context = 0;
  Dyadic fast_turns{32, 0};
  Dyadic slow_turns{1, 0};
};

struct ExpertConfig {
  static constexpr uint32_t kMaxCount = 1024;
  static constexpr uint32_t kMaxUsed = 256;

  uint32_t count = 0;
  uint32_t used = 0;
  uint32_t hidden = 0;
  uint32_t shared = 0;  // serve every token, as one branch of this many times `hidden`
  uint32_t first_layer = 0;
  uint32_t groups = 1;
  uint32_t used_groups = 1;
  bool sigmoid = false;    // gates each expert alone, in place of a softmax
  bool normalised = true;  // the chosen experts' weights add up to `scale`
  Dyadic scale{1, 0};
};

struct Config {
  static constexpr uint32_t kMaxLayers = 512;
  static constexpr uint32_t kMaxVocabulary = 1 << 24;
  static constexpr uint32_t kMaxContext = 1 << 24;

  enum : uint8_t { kFullRope, kWindowRope, kRopes };

  const Architecture* architecture = nullptr;
  uint32_t context_length = 0;
  uint32_t vocabulary = 0;  // the rows of the embedding
  uint32_t layers = 0;
  uint32_t stored_layers = 0;  // with those that predict further tokens, which do not run
  uint32_t width = 0;          // of the residual stream
  Dyadic epsilon{};            // of every norm
  Dyadic embedding_scale{};    // with a mantissa of 31 bits
  Dyadic logit_cap{};          // 0 for none

  // What the layers have in common, and then what makes some of them differ.
  LayerSpec layer{};
  uint32_t window = 0;            // 0 if every layer sees everything
  uint32_t window_period = 0;     // the last layer of each period has no window
  uint32_t unapplied_window = 0;  // one that the family cannot apply, so that a context must be no longer; 0 for none
  gguf::Entry rope_pattern{};     // whether each layer has RoPE, if the file says
  RopeConfig ropes[kRopes]{};
  ExpertConfig experts{};

  LayerSpec describe(uint32_t index) const;
  uint32_t max_head_size() const { return min(KvHead::kMaxSize, kMaxColumns / layer.heads); }

  // Refuses anything that would change the result and is not implemented.
  Status read(const gguf::File& file, uint32_t embedding_rows, Poll poll = {});
};

}  // namespace nf
