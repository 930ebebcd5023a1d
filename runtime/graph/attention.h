// runtime/graph/attention.h: ordinary attention, in parts that a mixer which extends it can use.
#pragma once

#include "runtime/graph/attend.h"

namespace nf {

struct AttentionTensors {
  Weights query, key, value, query_norm, key_norm, output, sinks;
};

// One layer's attention in one pass.
class SelfAttention {
 public:
  static void read_keys(KeyReader& keys, Config& config);
  static void list_tensors(const Config& config, const Layer& layer, SlotVisitor visit);
  static KvHead cache_head(const LayerSpec& spec, uint32_t index);

  SelfAttention(const Config& config, const LayerSpec& spec, const ContextOptions& options, Buffers& buffers);
  void declare_needs(const LayerSpec& spec, PassNeeds& needs) const;

  // The steps, in order. The layer's `mixer_tensors` start with an AttentionTensors.
  void project_qkv(Pass& pass, const Layer& layer) const;
  void cache(Pass& pass, const Layer& layer) const;
  AttentionSum softmax(const LayerSpec& spec) const;
  void project_output(Pass& pass, const Layer& layer) const;

  // In Q24.
  Vectors query;           // [token][head][key_size]
  Vectors key;             // [token][KV head][key_size]
  Vectors value;           // [token][KV head][value_size]
  Vectors attended;        // [token][head][value_size]
  Vectors query_and_gate;  // [token][head][query, then gate], in a model with gated attention
  int64_t* sinks;          // [head]
  Attender attender;
};

}  // namespace nf
