// runtime/model/config.h: a model's sizes and constants, from its metadata.
#pragma once

#include "gguf/reader.h"
#include "runtime/model/architecture.h"

namespace nf {

// Pair j turns by base^(-2j / size) radians per position, slowed by `factor`.
struct RopeConfig {
  Dyadic base{10000, 0};
  Dyadic factor{1, 0};
  Dyadic amplitude{1, 0};  // of the rotated values
  bool yarn = false;       // slow only the pairs that turn few times in `original_context` positions
  bool truncate = true;    // YaRN's ramp starts and ends at whole pairs
  uint32_t original_context = 0;
  Dyadic fast_turns{32, 0};
  Dyadic slow_turns{1, 0};
};

// All 0 without latent attention. A head's query is `key_size` values, of which the last `rotated_size` are rotated.
struct LatentConfig {
  uint32_t size = 0;
  uint32_t query_size = 0;  // 0 if queries come straight from the stream
  bool expanding = false;   // the older layout, whose one matrix takes the latent to keys and values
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

  const Architecture* architecture = nullptr;
  uint32_t context_length = 0;
  uint32_t vocabulary = 0;  // the rows of the embedding
  uint32_t layers = 0;
  uint32_t stored_layers = 0;  // with those that predict further tokens, which do not run
  uint32_t width = 0;
  uint32_t hidden = 0;  // the width inside the feed-forward branch
  uint32_t heads = 0;
  uint32_t kv_heads = 0;
  uint32_t key_size = 0;  // per head
  uint32_t value_size = 0;
  uint32_t rotated_size = 0;  // 0 with learned positions
  uint32_t window = 0;        // 0 if every layer sees everything
  uint32_t window_period = 0;
  uint32_t unapplied_window = 0;  // one that the family cannot apply, so that a context must be no longer; 0 for none
  uint32_t state_size = 0;        // 0 without state attention
  LatentConfig latent{};
  ExpertConfig experts{};
  Dyadic epsilon{};
  Dyadic score_scale{};  // times log2(e); this and the next have mantissas of 31 bits
  Dyadic embedding_scale{};
  Dyadic logit_cap{};  // 0 for none
  RopeConfig rotation{};
  RopeConfig window_rotation{};

  bool has_latent() const { return kMlaBuilt && latent.size != 0; }
  bool has_states() const { return kCosmosBuilt && state_size != 0; }
  bool has_experts() const { return kExpertsBuilt && experts.count != 0; }
  bool has_experts(uint32_t layer) const { return has_experts() && layer >= experts.first_layer; }
  // Of the branch that serves every token; 0 if there is none.
  uint32_t hidden_in(uint32_t layer) const { return has_experts(layer) ? experts.shared * experts.hidden : hidden; }
  bool has_window(uint32_t layer) const {
    return window != 0 && (window_period == 0 || layer % window_period != window_period - 1);
  }

  // Refuses anything that would change the result and is not implemented.
  Status read(const gguf::File& file, uint32_t embedding_rows, Poll poll = {});
};

}  // namespace nf
