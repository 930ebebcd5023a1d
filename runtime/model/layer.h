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
struct Kernels;
struct PassNeeds;

// All that the forward pass knows of a layer, besides its weights.
struct LayerSpec {
  static constexpr uint8_t kNoRope = UINT8_MAX;
  static constexpr uint32_t kOwnCache = UINT32_MAX;

  const Mixer* mixer = nullptr;
  const Branch* feed_forward = nullptr;
  const Branch* epilogue = nullptr;  // null in most families; it works on the residual stream itself
  bool post_norms = false;           // each branch is normalised before it joins the residual stream

  uint32_t heads = 0;
  uint32_t kv_heads = 0;
  uint32_t key_size = 0;  // of a head's query and key
  uint32_t value_size = 0;
  uint32_t window = 0;     // the most positions that a query sees; 0 for all
  uint32_t rope_size = 0;  // how many of a head's values RoPE turns
  uint8_t rope = kNoRope;  // an index into the model's `ropes`
  bool qk_norms = false;
  Dyadic score_scale{};              // times log2(e), with a mantissa of 31 bits
  uint32_t cache_layer = kOwnCache;  // the earlier layer whose keys and values this one reads

  uint32_t kv_rank = 0;     // MLA: the size of the cached latent
  uint32_t query_rank = 0;  // MLA: the size of the queries' latent, or 0 for none
  bool joined_kv = false;   // MLA: the older layout, whose one matrix takes the latent to keys and values
  uint32_t state_size = 0;  // Cosmos: the size of a state. The delta rule: of a head's key, and of its value

  uint32_t conv_channels = 0;
  uint32_t conv_taps = 0;
  uint32_t delta_heads = 0;
  uint32_t delta_key_heads = 0;  // head n has the query and key of number n % delta_key_heads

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
  void* epilogue_tensors = nullptr;
  uint32_t first_cache_head = 0;  // in Past::heads
  size_t state_offset = 0;        // in Past::states
};

// What the layers see of one sequence's memory during a pass. runtime/sequence/memory.h keeps it.
struct Past {
  // The most positions that a pass leaves unsettled: a token and its draft, where there are drafts.
  static constexpr uint32_t kMaxUnsettled = kHasVectorKernels ? 16 : 1;

  const KvHead* heads = nullptr;
  uint8_t* states = nullptr;
  uint32_t window_start = 0;  // the position that comes first in a window layer's heads; a multiple of 32
  uint32_t settled = 0;       // no later pass starts before this position, so recurrent layers may overwrite up to it
};

// That of a text which lies whole in one pass, as each of an encoder's does.
struct TextPast : Past {
  uint32_t size = 0;
  uint32_t second = 0;       // the positions from this one on have token type 1
  uint32_t first_token = 0;  // where it starts in the pass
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

// How a recurrent mixer keeps its state. The `live` form can go on from any position from Past::settled to the last
// that ran, even after a pass that failed. The `saved` form is that of one position, in the same bytes on every
// machine.
struct Recurrence {
  uint64_t (*live_bytes)(const LayerSpec& spec);
  uint64_t (*saved_bytes)(const LayerSpec& spec);
  // It may settle the state at that position.
  void (*save)(const LayerSpec& spec, const Kernels& kernels, uint8_t* live, uint32_t position, FunctionRef<Bytes> out);
  // Null stands for the state before the first token.
  void (*load)(const LayerSpec& spec, const uint8_t* saved, uint32_t position, uint8_t* live);
  // Whether a saved state keeps to the limits by which the mixer's sums fit.
  bool (*in_range)(const LayerSpec& spec, const uint8_t* saved);
};

struct Mixer {
  Branch branch;
  // What a sequence keeps of each position: the sizes of each of the layer's cached heads, and after the last, zeros.
  // Null if it keeps nothing of that kind.
  KvHead (*cache_head)(const LayerSpec& spec, uint32_t index);
  // For weights that loading makes from the file's; both may be null. The room follows the `tensor_bytes`.
  uint64_t (*derived_bytes)(const LayerSpec& spec) = nullptr;
  Status (*derive)(const Layer& layer, const Executor& executor) = nullptr;
  const Recurrence* recurrence = nullptr;
};

extern const Mixer kAttention, kMla, kCosmos, kShortConv, kDeltaRule;
extern const Branch kDenseFfn, kMixtureOfExperts, kDenseAndExperts, kLayerEmbedding;

// Calls visit(head) with the sizes of each head that the layer caches.
inline void for_cache_heads(const LayerSpec& spec, FunctionRef<const KvHead&> visit) {
  for (uint32_t index = 0; spec.mixer->cache_head != nullptr && spec.cache_layer == LayerSpec::kOwnCache; ++index) {
    const KvHead head = spec.mixer->cache_head(spec, index);
    if (head.key_size == 0) return;
    visit(head);
  }
}

// The room that the layer takes in Past::states.
inline uint64_t live_state_bytes(const LayerSpec& spec) {
  if (!kRecurrenceBuilt || spec.mixer->recurrence == nullptr) return 0;
  return round_up(spec.mixer->recurrence->live_bytes(spec), Arena::kAlignment);
}

}  // namespace nf
