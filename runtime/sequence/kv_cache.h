// runtime/sequence/kv_cache.h: all that a sequence keeps of its past for attention.
#pragma once

#include "runtime/model/config.h"

namespace nf {

// The heads of each layer in turn. The layer's mixer says what they are.
class KvCache {
 public:
  // Calls visit(head) with the sizes of each.
  static void for_shapes(const Config& config, FunctionRef<const KvHead&> visit) {
    for (uint32_t layer = 0; layer < config.layers; ++layer) for_cache_heads(config.describe(layer), visit);
  }

  void plan(const Config& config, CacheCodes codes, uint32_t capacity, Arena& arena) {
    codes_ = codes;
    size_t count = 0;
    for_shapes(config, [&](const KvHead& /*head*/) { ++count; });
    heads_ = arena.take<KvHead>(count);
    count = 0;
    for_shapes(config, [&](KvHead head) {
      head.plan(codes, capacity, arena);
      if (!heads_.empty()) heads_[count++] = head;
    });
  }

  // From a cache of the same model and codes. Later positions may be overwritten too.
  void copy_prefix(const KvCache& from, uint32_t positions) const {
    for (size_t i = 0; i < heads_.size(); ++i) heads_[i].copy_prefix(from.heads_[i], codes_, positions);
  }

  CacheCodes codes() const { return codes_; }
  Span<const KvHead> heads() const { return heads_; }

 private:
  CacheCodes codes_{};
  Span<KvHead> heads_;
};

}  // namespace nf
