// runtime/graph/attend.h: the steps that every kind of attention shares: head norms, RoPE, caching and the softmax.
#pragma once

#include "runtime/graph/pass.h"

namespace nf {

// One token's work on the way into the cache. A step that the layer lacks does nothing, and the first two return
// whether the result is in range.
struct TokenHeads {
  const Pass& pass;
  const Layer& layer;
  uint32_t token;
  Pass::Worker& worker;

  // Each head of the norm's size.
  bool normalise(const Norm& norm, Vectors heads, Step step) const;
  // In each head of `size` values, the layer's `rope_size` that start at `first`.
  bool rope(Vectors heads, uint32_t size, uint32_t first, Step step) const;
  // Into one of the layer's cached heads.
  void store(uint32_t head, const int64_t* key, const int64_t* value = nullptr) const;
};

// out = softmax(scale · query · keys) values, for each head of each token. Heads that share a KV head share its
// reading.
struct AttentionSum {
  static constexpr uint32_t kOwnKeys = UINT32_MAX;

  struct Part {
    Vectors queries;
    uint32_t head_stride = 0;  // from one head's query to the next; 0 if all have the same
    uint32_t keys = kOwnKeys;  // which of the layer's cached heads, if not the one that has the values
  };

  Part first;
  Part second{};  // for a key in two parts, whose two dot products add up to its score
  Dyadic scale;
  Vectors out;  // [token][head][value size]
  Step weights_step;
  Step step;
  const int64_t* sinks = nullptr;  // [head], in Q24: one more score, which has no value
  bool checked = true;             // whether `out` is checked and observed as that step
};

// Runs a layer's softmaxes, in buffers of its own.
class Attender {
 public:
  Attender(const LayerSpec& spec, const ContextOptions& options, Buffers& buffers);
  // Of one worker, for keys and values of up to `size` values.
  uint64_t scratch_bytes(const ContextOptions& options, uint32_t size, bool two_part_keys) const;
  void run(Pass& pass, const Layer& layer, const AttentionSum& softmax) const;
  // In a fast encoder, which reads each text's keys and values where its tokens were when the pass began.
  void run_on_texts(Pass& pass, const LayerSpec& spec, const AttentionSum& softmax, Vectors keys, Vectors values) const;

 private:
  // The queries of one KV head are numbered token by token, and a task takes a block of one sequence's.
  struct QueryBlock {
    uint32_t first;
    uint32_t count;
  };

  Span<const QueryBlock> cut_into_blocks(const Pass& pass, uint32_t group, uint32_t longest) const;

  uint32_t max_block_;
  QueryBlock* blocks_;
  Vectors observed_weights_;  // [query of a block][position], in Q24; only for an observer
};

}  // namespace nf
