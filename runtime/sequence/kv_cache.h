// runtime/sequence/kv_cache.h: all that a sequence keeps of its past for attention.
#pragma once

#include "runtime/model/config.h"
#include "simd/attention/kv_head.h"

namespace nf {

// A layer has its KV heads, and then keys that all its heads share. Under latent attention they are the latent and the
// rotated key. With states they are the ordinary heads, the state, and minus half of its squared length.
class KvCache {
 public:
  static uint32_t heads_per_layer(const Config& c) {
    return c.kv_heads + (c.has_latent() ? 1 : c.has_states() ? 2 : 0);
  }
  // The sizes of one of a layer's heads.
  static KvHead shape(const Config& c, uint32_t index) {
    if (c.has_latent() && index == 0) return {.key_size = c.latent.size, .value_size = c.latent.size, .latent = true};
    if (c.has_latent()) return {.key_size = c.rotated_size};
    if (c.has_states() && index >= c.kv_heads) return {.key_size = index == c.kv_heads ? c.state_size : 1};
    return {.key_size = c.key_size, .value_size = c.value_size};
  }

  void plan(const Config& config, CacheCodes codes, uint32_t capacity, Arena& arena) {
    codes_ = codes;
    per_layer_ = heads_per_layer(config);
    heads_ = arena.take<KvHead>(config.layers * per_layer_);
    for (uint32_t i = 0; i < config.layers * per_layer_; ++i) {
      KvHead head = shape(config, i % per_layer_);
      head.plan(codes, capacity, arena);
      if (!heads_.empty()) heads_[i] = head;
    }
  }

  CacheCodes codes() const { return codes_; }
  Span<const KvHead> heads() const { return heads_; }
  const KvHead* layer(uint32_t index) const { return &heads_[size_t{index} * per_layer_]; }

 private:
  CacheCodes codes_{};
  uint32_t per_layer_ = 0;
  Span<KvHead> heads_;
};

}  // namespace nf
