// runtime/graph/attention.cpp: multi-head and grouped-query attention, with RoPE and perhaps a sliding window.
#include "runtime/graph/attention.h"

#include "fixedpoint/elementary.h"
#include "runtime/model/key_reader.h"

namespace nf {
namespace {

using enum Slot::Has;

AttentionTensors& tensors_of(const Layer& layer) { return *static_cast<AttentionTensors*>(layer.mixer_tensors); }

bool borrows_cache(const Config& config, const LayerSpec& spec) {
  return config.has(kSharedCache) && spec.cache_layer != LayerSpec::kOwnCache;
}

// What a query is multiplied by, or 0 for nothing.
Dyadic temperature_at(const Config& config, uint32_t position) {
  const uint32_t contexts = position / config.original_context;
  if (contexts == 0 || config.query_temperature.mantissa == 0) return {};
  return to_factor(Dyadic{1, 0} + config.query_temperature * Dyadic{ln({contexts + 1, 0}), -kLogBits});
}

bool normalise_values(const TokenHeads& heads, Vectors value) {
  const uint32_t size = heads.layer.spec.value_size;
  auto* ones = reinterpret_cast<int64_t*>(heads.worker.scratch);
  fill(ones, size, kOne);
  return heads.normalise({ones, nullptr, size}, value, Step::kValueNorm);
}

// attended *= sigmoid(gate), which is (1 + tanh(gate / 2)) / 2.
void apply_gates(Pass& pass, const LayerSpec& spec, const SelfAttention& attention) {
  pass.for_tokens([&](uint32_t token, Pass::Worker& worker) {
    for (size_t head = 0; head < spec.heads; ++head) {
      const Span<int64_t> gates(attention.query_and_gate[token] + (2 * head + 1) * spec.key_size, spec.key_size);
      for (int64_t& gate : gates) gate = kOne + tanh(round_shift(gate, 1));
      pass.kernels().multiply_each(attention.attended[token] + head * gates.size(), gates.data(), kFractionBits + 1,
                                   gates.size());
    }
    pass.check(worker, Step::kGated, attention.attended, token);
  });
}

void run(Pass& pass, const Layer& layer) {
  Arena memory = pass.branch_memory();
  Buffers buffers(memory, pass.options().batch);
  const SelfAttention attention(pass.config(), layer.spec, pass.options(), buffers);

  attention.project_qkv(pass, layer);
  attention.cache(pass, layer);
  const Vectors needed[] = {attention.query, attention.query_and_gate};
  pass.drop_finished_tokens(needed);
  if (pass.config().has(kSinks)) pass.decode(tensors_of(layer).sinks.weight, {0, layer.spec.heads}, attention.sinks);
  if (pass.is_fast_encoder()) {
    attention.attender.run_on_texts(pass, layer.spec, attention.softmax(layer.spec), attention.key, attention.value);
  } else {
    attention.attender.run(pass, layer, attention.softmax(layer.spec));
  }
  if (pass.config().has(kGatedAttention)) apply_gates(pass, layer.spec, attention);
  attention.project_output(pass, layer);
}

void plan(const Config& config, const LayerSpec& spec, PassNeeds& needs) {
  SelfAttention(config, spec, needs.options, needs.buffers).declare_needs(spec, needs);
  if (!needs.options.is_fast_encoder(config)) return;
  needs.scratch_bytes = TextHead::scratch_bytes(needs.options.capacity, max(spec.key_size, spec.value_size));
}

void check_groups(KeyReader& keys, uint32_t heads, uint32_t kv_heads) {
  if (heads % kv_heads == 0) return;
  keys.fail({.code = Code::kMalformed,
             .what = "{a} query heads cannot share {b} key heads equally",
             .a = heads,
             .b = kv_heads});
}

}  // namespace

constinit const Mixer kAttention{
    {SelfAttention::read_keys, sizeof(AttentionTensors), SelfAttention::list_tensors, plan, run},
    SelfAttention::cache_head};

void SelfAttention::project_qkv(Pass& pass, const Layer& layer) const {
  const AttentionTensors& w = tensors_of(layer);
  const Projection qkv[] = {{w.query, pass.config().has(kGatedAttention) ? query_and_gate : query, Step::kQuery},
                            {w.key, key, Step::kKey},
                            {w.value, value, Step::kValue}};
  const size_t count = borrows_cache(pass.config(), layer.spec) ? 1 : w.value.weight ? 3 : 2;
  pass.project(Stage::kQkv, pass.normed, {qkv, count});
}

// Normalises and rotates the queries and keys, and stores the keys and values.
void SelfAttention::cache(Pass& pass, const Layer& layer) const {
  pass.mark_stage(Stage::kCache);
  const LayerSpec& spec = layer.spec;
  const Config& config = pass.config();
  if (pass.is_fast_encoder() && spec.rope == LayerSpec::kNoRope && !spec.qk_norms) return;
  const Norm query_norm = pass.decode_norm(tensors_of(layer).query_norm, 0);
  const Norm key_norm = pass.decode_norm(tensors_of(layer).key_norm, 1);
  pass.for_tokens([&](uint32_t token, Pass::Worker& worker) {
    const TokenHeads heads{pass, layer, token, worker};
    for (size_t at = 0; config.has(kGatedAttention) && at < query.width; at += spec.key_size)
      copy(query_and_gate[token] + 2 * at, spec.key_size, query[token] + at);
    if (config.has(kQueryTemperature))
      pass.scale(query[token], temperature_at(config, pass.row(token).position), query.width);
    bool in_range = heads.normalise(query_norm, query, Step::kQueryNorm) &&
                    heads.rope(query, spec.key_size, 0, Step::kQueryRotation);
    if (borrows_cache(config, spec)) return;
    if (config.has(kNormalisedValues) && !tensors_of(layer).value.weight) copy(key[token], key.width, value[token]);
    in_range = in_range && heads.normalise(key_norm, key, Step::kKeyNorm) &&
               heads.rope(key, spec.key_size, 0, Step::kKeyRotation) &&
               (!config.has(kNormalisedValues) || normalise_values(heads, value));
    for (uint32_t head = 0; in_range && !pass.is_fast_encoder() && head < spec.kv_heads; ++head) {
      heads.store(head, key[token] + size_t{head} * spec.key_size, value[token] + size_t{head} * spec.value_size);
    }
  });
}

AttentionSum SelfAttention::softmax(const LayerSpec& spec) const {
  return {.first = {query, spec.key_size},
          .scale = spec.score_scale,
          .out = attended,
          .weights_step = Step::kAttentionWeights,
          .step = Step::kAttention,
          .sinks = sinks};
}

void SelfAttention::project_output(Pass& pass, const Layer& layer) const {
  pass.project(Stage::kAttentionOutput, attended, {tensors_of(layer).output, pass.branch, Step::kAttentionOutput});
}

SelfAttention::SelfAttention(const Config& config, const LayerSpec& spec, const ContextOptions& options,
                             Buffers& buffers)
    : query(buffers.take(spec.heads * spec.key_size)),
      key(buffers.take(spec.kv_heads * spec.key_size)),
      value(buffers.take(spec.kv_heads * spec.value_size)),
      attended(buffers.take(spec.heads * spec.value_size)),
      query_and_gate(config.has(kGatedAttention) ? buffers.take(2 * query.width) : Vectors{}),
      sinks(config.has(kSinks) ? buffers.take_array<int64_t>(spec.heads) : nullptr),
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
  const uint32_t query_rows = spec.heads * spec.key_size * (config.has(kGatedAttention) ? 2 : 1);
  // A layer that borrows its cache may have tensors that it does not use. One that sees everything may take its values
  // from its keys.
  const bool borrows = borrows_cache(config, spec);
  const bool keys_serve = config.has(kNormalisedValues) && spec.window == 0 && spec.key_size == spec.value_size;
  const int unused = kMaybeWeight | kMaybeBias;
  const Slot table[] = {
      {"attn_q", &w.query, query_rows, config.width, kLinear, "attn_qkv"},
      {"attn_k", &w.key, spec.kv_heads * spec.key_size, config.width, borrows ? unused : kLinear, "attn_qkv"},
      {"attn_v", &w.value, spec.kv_heads * spec.value_size, config.width, borrows || keys_serve ? unused : kLinear,
       "attn_qkv"},
      {"attn_q_norm", &w.query_norm, spec.key_size, 1, norm},
      {"attn_k_norm", &w.key_norm, spec.key_size, 1, borrows ? kMaybeWeight : norm},
      {"attn_output", &w.output, config.width, spec.heads * spec.value_size, kLinear},
  };
  visit_slots(table, visit);
  if (config.has(kSinks)) visit({"attn_sinks", &w.sinks, spec.heads, 1, kWeight});
}

void SelfAttention::read_keys(KeyReader& keys, Config& config) {
  LayerSpec& spec = config.layer;
  constexpr Text kKvHeads = "attention.head_count_kv";
  const uint32_t least = config.architecture->mixer == MixerKind::kShortConv ? 0 : 1;  // 0 marks a convolution
  spec.kv_heads = config.has(kSizesByLayer)
                      ? keys.sizes(kKvHeads, config.layers, least, spec.heads, spec.heads, config.kv_head_counts)
                      : keys.size(kKvHeads, spec.heads, spec.heads);
  spec.key_size = keys.size("attention.key_length", config.max_head_size(), config.width / spec.heads);
  spec.value_size = keys.size("attention.value_length", config.max_head_size(), config.width / spec.heads);
  check_groups(keys, spec.heads, spec.kv_heads);
  for (uint32_t index = 0; config.has(kSizesByLayer) && index < config.kv_head_counts.count; ++index)
    check_groups(keys, spec.heads, max(static_cast<uint32_t>(config.kv_head_counts.integer(index)), 1U));
  if (config.has(kGatedAttention) && spec.key_size != spec.value_size)
    keys.fail({Code::kMalformed, "attention.key_length and attention.value_length must be equal in gated attention"});
}

}  // namespace nf
