// runtime/model/config.h: a model's sizes and constants, from its metadata.
#pragma once

#include "gguf/reader.h"
#include "runtime/model/layer.h"
#include "runtime/model/pooling.h"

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
  uint32_t shared_hidden = 0;  // of those that serve every token, as one branch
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
  Dyadic logit_cap{};          // 0 for none
  // Each has a mantissa of 31 bits, or is 0 for none.
  Dyadic embedding_scale{};
  Dyadic branch_scale{};
  Dyadic output_scale{};  // of the head's input
  // Queries are multiplied by 1 + query_temperature * ln(1 + position / original_context), with the quotient rounded
  // down.
  Dyadic query_temperature{};
  uint32_t original_context = 0;
  // These three are the rows of tensors, or 0 where the file has no such tensor.
  uint32_t dense_size = 0;  // between the dense layers
  uint8_t token_types = 0;
  uint8_t labels = 0;                // of the ranking head
  Pooling pooling = Pooling::kNone;  // as the file names it
  bool long_rope = false;            // LongRoPE takes its long divisors
  uint32_t short_rope_limit = 0;     // the longest context that the short divisors of LongRoPE serve; 0 for any

  // What the layers have in common, and then what makes some of them differ.
  LayerSpec layer{};
  uint32_t window = 0;            // 0 if every layer sees everything
  uint32_t window_period = 0;     // the last layer of each period has no window
  uint32_t unapplied_window = 0;  // one that the family cannot apply, so that a context must be no longer; 0 for none
  struct {
    uint32_t key_size, value_size;
  } window_head{};                         // with kWindowHeads
  const Mixer* recurrent_mixer = nullptr;  // null if every layer has attention
  uint32_t attention_period = 0;           // the last layer of each period is not recurrent; 0 if the KV heads tell
  uint32_t caching_layers = 0;             // any later ones read the cache of one of these
  uint32_t layer_embedding_size = 0;
  // Each is a list with a value for each layer, if the file has one.
  gguf::Entry rope_pattern{}, window_pattern{}, recurrent_pattern{}, kv_head_counts{}, hidden_sizes{};
  RopeConfig ropes[kRopes]{};
  ExpertConfig experts{};

  [[gnu::always_inline]] bool has(Feature feature) const { return architecture->has(feature); }
  [[gnu::always_inline]] bool is_encoder() const { return has(kBidirectional); }
  bool has_window(uint32_t index) const;
  LayerSpec describe(uint32_t index) const;
  uint32_t max_head_size() const { return min(KvHead::kMaxSize, kMaxColumns / layer.heads); }

  // Refuses anything that would change the result and is not implemented.
  Status read(const gguf::File& file, uint32_t embedding_rows, Poll poll = {}, bool wants_long_rope = false);
};

}  // namespace nf
