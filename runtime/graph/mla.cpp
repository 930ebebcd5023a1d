// runtime/graph/mla.cpp: multi-head latent attention (MLA), in the absorbed form.
//
// A layer caches two things for all its heads: a latent c, and one key that RoPE has turned. A head's other key would
// be K c, and its value V c. But q · K c is (K^T q) · c, and a weighted sum of V c is V times that of c. So each matrix
// meets one vector for the token, and not one for every position.
#include "runtime/graph/attend.h"
#include "runtime/model/key_reader.h"

namespace nf {
namespace {

using enum Slot::Has;

constexpr uint32_t kLatentHead = 0;
constexpr uint32_t kRopeKeyHead = 1;
constexpr uint32_t kFloatBytes = 4;

struct Tensors {
  Weights query_latent, query_latent_norm, query, latent, latent_norm;
  Weights key;    // a stack: K^T for each head
  Weights value;  // a stack: V for each head
  Weights output;
};

Tensors& tensors_of(const Layer& layer) { return *static_cast<Tensors*>(layer.mixer_tensors); }

// A head's query is this many values that RoPE leaves alone, and then `rope_size`.
uint32_t nope_size(const LayerSpec& spec) { return spec.key_size - spec.rope_size; }

// In Q24.
struct Scratch {
  Scratch(const LayerSpec& spec, const ContextOptions& options, Buffers& buffers)
      : query_latent(buffers.take(spec.query_rank)),
        query(buffers.take_packed(spec.heads * spec.key_size)),
        latent(buffers.take(spec.kv_rank + spec.rope_size)),
        absorbed(buffers.take_packed(spec.heads * spec.kv_rank)),
        attended_latent(buffers.take_packed(spec.heads * spec.kv_rank)),
        attended(buffers.take_packed(spec.heads * spec.value_size)),
        attender(spec, options, buffers) {}

  Vectors query_latent;     // [token][query_rank]
  Vectors query;            // [token][head][key_size]
  Vectors latent;           // [token][kv_rank, then the key for RoPE]
  Vectors absorbed;         // [token][head][kv_rank]: K^T q
  Vectors attended_latent;  // [token][head][kv_rank]
  Vectors attended;         // [token][head][value_size]
  Attender attender;
};

void project_query_and_latent(Pass& pass, const Layer& layer, const Scratch& s) {
  const Tensors& w = tensors_of(layer);
  const Projection query{w.query, s.query, Step::kQuery};
  const bool low_rank = layer.spec.query_rank != 0;
  const Projection first[] = {low_rank ? Projection{w.query_latent, s.query_latent, Step::kQueryLatent} : query,
                              {w.latent, s.latent, Step::kLatent}};
  pass.project(Stage::kQkv, pass.normed, first);
  if (!low_rank) return;
  pass.normalise(w.query_latent_norm, s.query_latent, s.query_latent, Step::kQueryLatentNorm);
  pass.project(Stage::kQkv, s.query_latent, query);
}

void cache(Pass& pass, const Layer& layer, const Scratch& s) {
  pass.mark_stage(Stage::kCache);
  const LayerSpec& spec = layer.spec;
  const Norm norm = pass.decode_norm(tensors_of(layer).latent_norm);
  const Vectors latent = s.latent.part(0, spec.kv_rank);
  const Vectors key = s.latent.part(spec.kv_rank, spec.rope_size);
  pass.for_tokens([&](uint32_t token, Pass::Worker& worker) {
    const TokenHeads heads{pass, layer, token, worker};
    const bool in_range = heads.rope(s.query, spec.key_size, nope_size(spec), Step::kQueryRotation) &&
                          heads.normalise(norm, latent, Step::kLatentNorm) &&
                          heads.rope(key, spec.rope_size, 0, Step::kKeyRotation);
    if (!in_range) return;
    heads.store(kLatentHead, latent[token]);
    heads.store(kRopeKeyHead, key[token]);
  });
}

void run(Pass& pass, const Layer& layer) {
  const LayerSpec& spec = layer.spec;
  const Tensors& w = tensors_of(layer);
  Arena memory = pass.branch_memory();
  Buffers buffers(memory, pass.options().batch);
  const Scratch s(spec, pass.options(), buffers);

  project_query_and_latent(pass, layer, s);
  cache(pass, layer, s);
  pass.drop_finished_tokens({&s.query, 1});
  pass.project(Stage::kQkv, s.query.split(spec.heads).part(0, nope_size(spec)),
               {w.key, s.absorbed.split(spec.heads), Step::kQueryAbsorbed});
  s.attender.run(pass, layer,
                 {.first = {s.absorbed, spec.kv_rank},
                  .second = {s.query.part(nope_size(spec), spec.rope_size), spec.key_size, kRopeKeyHead},
                  .scale = spec.score_scale,
                  .out = s.attended_latent,
                  .weights_step = Step::kAttentionWeights,
                  .step = Step::kAttentionLatent});
  pass.project(Stage::kAttentionOutput, s.attended_latent.split(spec.heads),
               {w.value, s.attended.split(spec.heads), Step::kAttention});
  pass.project(Stage::kAttentionOutput, s.attended, {w.output, pass.branch, Step::kAttentionOutput});
}

void plan(const Config& /*config*/, const LayerSpec& spec, PassNeeds& needs) {
  const Scratch s(spec, needs.options, needs.buffers);
  const uint32_t size = max(max(spec.key_size, spec.value_size), spec.kv_rank);
  needs.input_width = max(spec.query_rank, s.attended.width);
  needs.head_stack = {spec.heads, spec.heads, size};
  needs.norm_values = max(spec.kv_rank, spec.query_rank);
  needs.scratch_bytes = s.attender.scratch_bytes(needs.options, size, true);
}

KvHead cache_head(const LayerSpec& spec, uint32_t index) {
  if (index == kLatentHead) return {.key_size = spec.kv_rank, .value_size = spec.kv_rank, .latent = true};
  return {.key_size = index == kRopeKeyHead ? spec.rope_size : 0};
}

void list_tensors(const Config& config, const Layer& layer, SlotVisitor visit) {
  const LayerSpec& spec = layer.spec;
  Tensors& w = tensors_of(layer);
  const int low_rank = spec.query_rank != 0 ? kWeight : kNothing;
  const Slot table[] = {
      {"attn_q_a", &w.query_latent, spec.query_rank, config.width, low_rank},
      {"attn_q_a_norm", &w.query_latent_norm, spec.query_rank, 1, low_rank},
      low_rank != kNothing ? Slot{"attn_q_b", &w.query, spec.heads * spec.key_size, spec.query_rank, kWeight}
                           : Slot{"attn_q", &w.query, spec.heads * spec.key_size, config.width, kWeight},
      {"attn_kv_a_mqa", &w.latent, spec.kv_rank + spec.rope_size, config.width, kWeight},
      {"attn_kv_a_norm", &w.latent_norm, spec.kv_rank, 1, kWeight},
      spec.joined_kv ? Slot{"attn_kv_b", &w.key, nope_size(spec), spec.kv_rank, kWeight, nullptr, spec.heads}
                     : Slot{"attn_k_b", &w.key, spec.kv_rank, nope_size(spec), kWeight, nullptr, spec.heads},
      {spec.joined_kv ? "attn_kv_b" : "attn_v_b", &w.value, spec.value_size, spec.kv_rank, kWeight, nullptr,
       spec.heads},
      {"attn_output", &w.output, config.width, spec.heads * spec.value_size, kLinear},
  };
  visit_slots(table, visit);
}

void read_keys(KeyReader& keys, Config& config) {
  LayerSpec& spec = config.layer;
  const uint32_t limit = config.max_head_size();
  spec.kv_rank = keys.size("attention.kv_lora_rank", limit);
  config.layers -= keys.size_or_zero("nextn_predict_layers", config.layers - 1);
  // No key marks the models that have no query latent, so other engines know them by these sizes and ignore the rank.
  const bool lite = config.layers == 26 || config.layers == 27 || (config.layers == 48 && config.vocabulary == 128256);
  spec.query_rank = lite ? 0 : keys.size_or_zero("attention.q_lora_rank", kMaxColumns);
  spec.joined_kv = keys.count("attention.key_length_mla", 0) == 0;
  // These repeat what the keys below and the tensors' shapes say.
  keys.ignore("attention.q_lora_rank", "attention.head_count_kv", "attention.key_length", "attention.value_length",
              "attention.value_length_mla");
  keys.ignore("rope.scaling.yarn_log_multiplier");  // without YaRN
  spec.kv_heads = 1;
  spec.key_size = keys.size(spec.joined_kv ? "attention.key_length" : "attention.key_length_mla", limit);
  spec.value_size = keys.size(spec.joined_kv ? "attention.value_length" : "attention.value_length_mla", limit);
  spec.rope_size = keys.size("rope.dimension_count", spec.key_size - 1);
}

// ---- The older layout ----
//
// Its files hold K and not K^T, and a product cannot run down the columns of quantised rows. So loading transposes each
// head's K, into F32 values that equal the file's.

uint64_t transposed_key_bytes(const LayerSpec& spec) {
  return spec.joined_kv ? uint64_t{spec.heads} * spec.kv_rank * nope_size(spec) * kFloatBytes : 0;
}

// Returns whether F32 holds every weight. Only one of 1 or more, in a block with an offset, can be too fine for it.
bool transpose(const Matrix& from, uint8_t* to) {
  constexpr uint32_t kMaxBlockValues = 256;
  const TypeInfo type = type_info(from.type);
  bool exact = true;
  for (uint32_t first = 0; first < from.columns; first += kMaxBlockValues) {
    int64_t weights[kMaxBlockValues];
    const uint32_t count = min(from.columns - first, kMaxBlockValues);
    for (uint32_t row = 0; row < from.rows; ++row) {
      decode_weights(from.type, from.row(row) + type.bytes(first), {weights, count});
      for (uint32_t i = 0; i < count; ++i) {
        const uint64_t bits = kFloat32.encode({weights[i], -kFractionBits});
        exact = exact && kFloat32.decode(bits).to_fixed(kFractionBits) == weights[i];
        store_le(to + (size_t{first + i} * from.rows + row) * kFloatBytes, static_cast<uint32_t>(bits));
      }
    }
  }
  return exact;
}

Status transpose_keys(const Layer& layer, const Executor& executor) {
  constexpr uint32_t kHeadsAtOnce = 16;
  if (!layer.spec.joined_kv) return {};
  uint8_t* const room = static_cast<uint8_t*>(layer.mixer_tensors) + sizeof(Tensors);
  Weights& key = tensors_of(layer).key;
  const Matrix stored = key.weight;
  const size_t head_bytes = size_t{stored.rows} * stored.columns * kFloatBytes;
  for (uint32_t first = 0; first < key.stacked; first += kHeadsAtOnce) {
    bool too_fine[kHeadsAtOnce]{};
    NF_TRY(executor.for_each(min(key.stacked - first, kHeadsAtOnce), [&](uint32_t i, uint32_t /*worker*/) {
      too_fine[i] = !transpose(stored.slice((first + i) * key.pitch, stored.rows), room + (first + i) * head_bytes);
    }));
    for (const bool refused : too_fine) {
      if (!refused) continue;
      return {Code::kUnsupported,
              "tensor blk.{layer}.attn_kv_b.weight has a weight of more than 24 bits: use a file with attn_k_b"};
    }
  }
  key.weight = {room, TensorType::kF32, stored.columns, stored.rows, stored.rows * kFloatBytes, stored.bound};
  key.pitch = stored.columns;
  return {};
}

}  // namespace

constinit const Mixer kMla{
    {read_keys, sizeof(Tensors), list_tensors, plan, run}, cache_head, transposed_key_bytes, transpose_keys};

}  // namespace nf
