// runtime/graph/attention.cpp: multi-head and grouped-query attention, with RoPE and perhaps a sliding window.
#include "runtime/graph/attention.h"

#include "runtime/model/key_reader.h"

namespace nf {
namespace {

using enum Slot::Has;

AttentionTensors& tensors_of(const Layer& layer) { return *static_cast<AttentionTensors*>(layer.mixer_tensors); }

void run(Pass& pass, const Layer& layer) {
  Arena memory = pass.branch_memory();
  Buffers buffers(memory, pass.options().batch);
  const SelfAttention attention(layer.spec, pass.options(), buffers);

  attention.project_qkv(pass, layer);
  attention.cache(pass, layer);
  pass.drop_finished_tokens({&attention.query, 1});
  attention.attender.run(pass, layer, attention.softmax(layer.spec));
  attention.project_output(pass, layer);
}

void plan(const Config& /*config*/, const LayerSpec& spec, PassNeeds& needs) {
  SelfAttention(spec, needs.options, needs.buffers).declare_needs(spec, needs);
}

}  // namespace

constinit const Mixer kAttention{
    {SelfAttention::read_keys, sizeof(AttentionTensors), SelfAttention::list_tensors, plan, run},
    SelfAttention::cache_head};

void SelfAttention::project_qkv(Pass& pass, const Layer& layer) const {
  const AttentionTensors& w = tensors_of(layer);
  const Projection qkv[] = {{w.query, query, Step::kQuery}, {w.key, key, Step::kKey}, {w.value, value, Step::kValue}};
  pass.project(Stage::kQkv, pass.normed, qkv);
}

// Normalises and rotates the queries and keys, and stores the keys and values.
void SelfAttention::cache(Pass& pass, const Layer& layer) const {
  pass.mark_stage(Stage::kCache);
  const LayerSpec& spec = layer.spec;
  const Norm query_norm = pass.decode_norm(tensors_of(layer).query_norm, 0);
  const Norm key_norm = pass.decode_norm(tensors_of(layer).key_norm, 1);
  pass.for_tokens([&](uint32_t token, Pass::Worker& worker) {
    const TokenHeads heads{pass, layer, token, worker};
    const bool in_range = heads.normalise(query_norm, query, Step::kQueryNorm) &&
                          heads.rope(query, spec.key_size, 0, Step::kQueryRotation) &&
                          heads.normalise(key_norm, key, Step::kKeyNorm) &&
                          heads.rope(key, spec.key_size, 0, Step::kKeyRotation);
    for (uint32_t head = 0; in_range && head < spec.kv_heads; ++head) {
      heads.store(head, key[token] + size_t{head} * spec.key_size, value[token] + size_t{head} * spec.value_size);
    }
  });
}

Softmax SelfAttention::softmax(const LayerSpec& spec) const {
  return {.first = {query, spec.key_size},
          .scale = spec.score_scale,
          .out = attended,
          .weights_step = Step::kAttentionWeights,
          .step = Step::kAttention};
}

void SelfAttention::project_output(Pass& pass, const Layer& layer) const {
  pass.project(Stage::kAttentionOutput, attended, {tensors_of(layer).output, pass.branch, Step::kAttentionOutput});
}

SelfAttention::SelfAttention(const LayerSpec& spec, const ContextOptions& options, Buffers& buffers)
    : query(buffers.take(spec.heads * spec.key_size)),
      key(buffers.take(spec.kv_heads * spec.key_size)),
      value(buffers.take(spec.kv_heads * spec.value_size)),
      attended(buffers.take(spec.heads * spec.value_size)),
      attender(spec, options, buffers) {}

void SelfAttention::declare_needs(const LayerSpec& spec, PassNeeds& needs) const {
  needs.input_width = attended.width;
  needs.norm_values = 4 * spec.key_size;
  needs.scratch_bytes = attender.scratch_bytes(needs.options, max(spec.key_size, spec.value_size), false);
}

KvHead SelfAttention::cache_head(const LayerSpec& spec, uint32_t index) {
  return index < spec.kv_heads ? KvHead{.key_size = spec.key_size, .value_size = spec.value_size} : KvHead{};
}

void SelfAttention::list_tensors(const Config& config, const Layer& layer, SlotVisitor visit) {
  const LayerSpec& spec = layer.spec;
  AttentionTensors& w = tensors_of(layer);
  const int norm = spec.qk_norms ? kWeight : kNothing;
  const Slot table[] = {
      {"attn_q", &w.query, spec.heads * spec.key_size, config.width, kLinear, "attn_qkv"},
      {"attn_k", &w.key, spec.kv_heads * spec.key_size, config.width, kLinear, "attn_qkv"},
      {"attn_v", &w.value, spec.kv_heads * spec.value_size, config.width, kLinear, "attn_qkv"},
      {"attn_q_norm", &w.query_norm, spec.key_size, 1, norm},
      {"attn_k_norm", &w.key_norm, spec.key_size, 1, norm},
      {"attn_output", &w.output, config.width, spec.heads * spec.value_size, kLinear},
  };
  visit_slots(table, visit);
}

void SelfAttention::read_keys(KeyReader& keys, Config& config) {
  LayerSpec& spec = config.layer;
  spec.kv_heads = keys.size("attention.head_count_kv", spec.heads, spec.heads);
  spec.key_size = keys.size("attention.key_length", config.max_head_size(), config.width / spec.heads);
  spec.value_size = keys.size("attention.value_length", config.max_head_size(), config.width / spec.heads);
  if (spec.heads % spec.kv_heads != 0) {
    keys.fail({.code = Code::kMalformed,
               .what = "{a} query heads cannot share {b} key heads equally",
               .a = spec.heads,
               .b = spec.kv_heads});
  }
}

}  // namespace nf
