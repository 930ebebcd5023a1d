// runtime/model/layer.h: a layer's description and weights, and what each kind of branch must supply.
#pragma once

#include "fixedpoint/executor.h"
#include "runtime/model/architecture.h"
#include "runtime/model/slot.h"
#include "simd/attention/kv_head.h"

namespace nf {

class KeyReader;
class Pass;
struct Config;
struct Layer;
struct Mixer;
struct Branch;
struct PassNeeds;

// All that the forward pass knows of a layer, besides its weights.
struct LayerSpec {
  static constexpr uint8_t kNoRope = UINT8_MAX;

  const Mixer* mixer = nullptr;
  const Branch* feed_forward = nullptr;
  bool post_norms = false;  // each branch is normalised before it joins the residual stream

  uint32_t heads = 0;
  uint32_t kv_heads = 0;
  uint32_t key_size = 0;  // of a head's query and key
  uint32_t value_size = 0;
  uint32_t window = 0;     // the most positions that a query sees; 0 for all
  uint32_t rope_size = 0;  // how many of a head's values RoPE turns
  uint8_t rope = kNoRope;  // an index into the model's `ropes`
  bool qk_norms = false;
  Dyadic score_scale{};  // times log2(e), with a mantissa of 31 bits

  uint32_t kv_rank = 0;     // MLA: the size of the cached latent
  uint32_t query_rank = 0;  // MLA: the size of the queries' latent, or 0 for none
  bool joined_kv = false;   // MLA: the older layout, whose one matrix takes the latent to keys and values
  uint32_t state_size = 0;  // Cosmos

  uint32_t hidden = 0;  // the width inside the dense branch, or inside the shared experts; 0 for none
  Activation activation{};
  bool gated = false;
};

// Two residual branches, a mixer and then a feed-forward one.
struct Layer {
  LayerSpec spec;
  Weights mixer_norm, mixer_post_norm, ffn_norm, ffn_post_norm;
  // Each points at a struct of the branch's own, of its `tensor_bytes`, which starts as zeros.
  void* mixer_tensors = nullptr;
  void* ffn_tensors = nullptr;
  uint32_t first_cache_head = 0;  // of those in a KvCache
};

// A kind of mixer or feed-forward branch. Its one file in runtime/graph/ owns its keys, tensors, scratch and cache.
struct Branch {
  // Sets its sizes in `config.layer`.
  void (*read_keys)(KeyReader& keys, Config& config);
  size_t tensor_bytes;
  void (*list_tensors)(const Config& config, const Layer& layer, SlotVisitor visit);
  void (*plan)(const Config& config, const LayerSpec& spec, PassNeeds& needs);
  // From the pass's `normed` vectors to its `branch` ones.
  void (*run)(Pass& pass, const Layer& layer);
};

struct Mixer {
  Branch branch;
  // What a sequence keeps of each position: the sizes of each of the layer's cached heads, and after the last, zeros.
  KvHead (*cache_head)(const LayerSpec& spec, uint32_t index);
  // For weights that loading makes from the file's; both may be null. The room follows the `tensor_bytes`.
  uint64_t (*derived_bytes)(const LayerSpec& spec) = nullptr;
  Status (*derive)(const Layer& layer, const Executor& executor) = nullptr;
};

extern const Mixer kAttention, kMla, kCosmos;
extern const Branch kDenseFfn, kMixtureOfExperts;

// Calls visit(head) with the sizes of each head that the layer caches.
inline void for_cache_heads(const LayerSpec& spec, FunctionRef<const KvHead&> visit) {
  for (uint32_t index = 0;; ++index) {
    const KvHead head = spec.mixer->cache_head(spec, index);
    if (head.key_size == 0) return;
    visit(head);
  }
}

}  // namespace nf
