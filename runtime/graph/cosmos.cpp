// runtime/graph/cosmos.cpp: attention, blended with a second pattern that favours positions whose states are near.
//
// Each token has a state s, which all heads share. The second pattern is a softmax over j of -|s - s_j|^2 / 2, which
// equals that of s · s_j + 1 · (-|s_j|^2 / 2): attention with a key in two parts. So after its ordinary heads a layer
// caches two more keys, s and -|s|^2 / 2.
#include "fixedpoint/elementary.h"
#include "fixedpoint/wide.h"
#include "runtime/graph/attention.h"
#include "runtime/model/key_reader.h"

namespace nf {
namespace {

struct Tensors {
  AttentionTensors attention;
  Weights state;
  Weights blend;  // one number: the share of the states' pattern
};

Tensors& tensors_of(const Layer& layer) { return *static_cast<Tensors*>(layer.mixer_tensors); }

// In Q24.
struct Scratch {
  Scratch(const Config& config, const LayerSpec& spec, const ContextOptions& options, Buffers& buffers)
      : attention(config, spec, options, buffers),
        state(buffers.take(spec.state_size)),
        state_attended(buffers.take(attention.attended.width)) {}

  SelfAttention attention;
  Vectors state;           // [token][state_size]
  Vectors state_attended;  // [token][head][value_size]
};

void cache_states(Pass& pass, const Layer& layer, Vectors state) {
  pass.mark_stage(Stage::kCache);
  pass.for_tokens([&](uint32_t token, Pass::Worker& worker) {
    Wide squares;
    for (const int64_t value : Span(state[token], state.width)) squares += multiply(value, value);
    const int64_t minus_half = -round_shift_saturating(squares, kFractionBits + 1);
    if (magnitude(minus_half) >> kActivationBits != 0) return worker.fail(token, Step::kState);
    const TokenHeads heads{pass, layer, token, worker};
    heads.store(layer.spec.kv_heads, state[token]);
    heads.store(layer.spec.kv_heads + 1, &minus_half);
  });
}

// Blending the two patterns' weights is the same as blending their weighted sums.
void blend(Pass& pass, const Layer& layer, Vectors attended, Vectors state_attended) {
  int64_t share = 0;
  pass.decode(tensors_of(layer).blend.weight, {0, 1}, &share);
  pass.for_tokens([&](uint32_t token, Pass::Worker& worker) {
    int64_t* x = attended[token];
    for (uint32_t i = 0; i < attended.width; ++i) {
      x[i] += multiply_saturating(state_attended[token][i] - x[i], share, kFractionBits);
    }
    pass.check(worker, Step::kAttention, attended, token);
  });
}

void run(Pass& pass, const Layer& layer) {
  const LayerSpec& spec = layer.spec;
  Arena memory = pass.branch_memory();
  Buffers buffers(memory, pass.options().batch);
  const auto [attention, state, state_attended] = Scratch(pass.config(), spec, pass.options(), buffers);

  attention.project_qkv(pass, layer);
  pass.project(Stage::kQkv, pass.normed, {tensors_of(layer).state, state, Step::kState});
  cache_states(pass, layer, state);
  attention.cache(pass, layer);
  const Vectors needed[] = {attention.query, state};
  pass.drop_finished_tokens(needed);

  AttentionSum by_keys = attention.softmax(spec);
  by_keys.checked = false;  // a mean of values is in range, and the step's result is the blend
  attention.attender.run(pass, layer, by_keys);
  int64_t one = kOne;
  attention.attender.run(pass, layer,
                         {.first = {state, 0, spec.kv_heads},
                          .second = {{&one, 1, 0}, 0, spec.kv_heads + 1},
                          .scale = to_factor({kLog2E, -kUnitBits}),
                          .out = state_attended,
                          .weights_step = Step::kStateWeights,
                          .step = Step::kStateAttention});
  blend(pass, layer, attention.attended, state_attended);
  attention.project_output(pass, layer);
}

void plan(const Config& config, const LayerSpec& spec, PassNeeds& needs) {
  const SelfAttention attention = Scratch(config, spec, needs.options, needs.buffers).attention;
  attention.declare_needs(spec, needs);
  needs.scratch_bytes = attention.attender.scratch_bytes(needs.options, max(spec.key_size, spec.state_size), true);
}

KvHead cache_head(const LayerSpec& spec, uint32_t index) {
  if (index == spec.kv_heads) return {.key_size = spec.state_size};
  if (index == spec.kv_heads + 1) return {.key_size = 1};
  return SelfAttention::cache_head(spec, index);
}

void list_tensors(const Config& config, const Layer& layer, SlotVisitor visit) {
  SelfAttention::list_tensors(config, layer, visit);
  const Slot table[] = {
      {"attn_54", &tensors_of(layer).state, layer.spec.state_size, config.width, Slot::kWeight},
      {"attn_gate", &tensors_of(layer).blend, 1, 1, Slot::kWeight},
  };
  visit_slots(table, visit);
}

// The file's key length counts a head and the state.
void read_keys(KeyReader& keys, Config& config) {
  SelfAttention::read_keys(keys, config);
  LayerSpec& spec = config.layer;
  if (spec.key_size <= spec.value_size) {
    keys.fail({Code::kMalformed, "attention.key_length must exceed attention.value_length by the size of the state"});
    return;
  }
  spec.state_size = spec.key_size - spec.value_size;
  spec.key_size = spec.value_size;
}

}  // namespace

constinit const Mixer kCosmos{{read_keys, sizeof(Tensors), list_tensors, plan, run}, cache_head};

}  // namespace nf
