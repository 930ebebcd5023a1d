// runtime/model/slots.cpp: the tables of tensors, for every architecture.
#include "runtime/model/slots.h"

namespace nf {
namespace {

using enum Slot::Has;
constexpr int kLinear = kWeight | kMaybeBias;

int norm_parts(const Architecture& architecture) { return kWeight | (architecture.layer_norms ? kBias : kNothing); }

}  // namespace

Slots::Slots(Model& model, uint32_t layer) {
  const Config& c = model.config;
  if (layer == kOutsideLayers) add_global(model);
  if (layer >= c.layers) return;
  c.has_latent() ? add_latent(c, model.layers[layer]) : add_heads(c, model.layers[layer]);
  add_common(c, model.layers[layer], !c.has_experts(layer));
  if (c.has_experts(layer)) add_experts(c, model.layers[layer]);
}

void Slots::add(Span<const Slot> more) {
  for (const Slot& slot : more) slots_[count_++] = slot;
}

void Slots::add_global(Model& model) {
  const Config& c = model.config;
  const bool learned = c.architecture->positions == Positions::kLearned;
  const Slot slots[] = {
      {"token_embd", &model.embedding, c.vocabulary, c.width, kWeight},
      {"position_embd", &model.position_embedding, c.context_length, c.width, learned ? kWeight : kNothing},
      {"rope_freqs", &model.rotation_divisors, c.rotated_size / 2, 1, learned ? kNothing : kMaybeWeight},
      {"output_norm", &model.output_norm, c.width, 1, norm_parts(*c.architecture)},
      {"output", &model.head, c.vocabulary, c.width, kMaybeWeight | kMaybeBias},
  };
  add(slots);
}

void Slots::add_latent(const Config& c, Layer& layer) {
  const LatentConfig& latent = c.latent;
  const int narrowed = latent.query_size != 0 ? kWeight : kNothing;
  const uint32_t plain = c.key_size - c.rotated_size;
  const Slot slots[] = {
      {"attn_q_a", &layer.query_latent, latent.query_size, c.width, narrowed},
      {"attn_q_a_norm", &layer.query_latent_norm, latent.query_size, 1, narrowed},
      narrowed != kNothing ? Slot{"attn_q_b", &layer.query, c.heads * c.key_size, latent.query_size, kWeight}
                           : Slot{"attn_q", &layer.query, c.heads * c.key_size, c.width, kWeight},
      {"attn_kv_a_mqa", &layer.latent, latent.size + c.rotated_size, c.width, kWeight},
      {"attn_kv_a_norm", &layer.latent_norm, latent.size, 1, kWeight},
      latent.expanding ? Slot{"attn_kv_b", &layer.key, plain, latent.size, kWeight, c.heads}
                       : Slot{"attn_k_b", &layer.key, latent.size, plain, kWeight, c.heads},
      {latent.expanding ? "attn_kv_b" : "attn_v_b", &layer.value, c.value_size, latent.size, kWeight, c.heads},
  };
  add(slots);
}

void Slots::add_heads(const Config& c, Layer& layer) {
  const int head_norm = c.architecture->qk_norms ? kWeight : kNothing;
  const int state = c.has_states() ? kWeight : kNothing;
  const Slot slots[] = {
      {"attn_q", &layer.query, c.heads * c.key_size, c.width, kLinear},
      {"attn_k", &layer.key, c.kv_heads * c.key_size, c.width, kLinear},
      {"attn_v", &layer.value, c.kv_heads * c.value_size, c.width, kLinear},
      {"attn_q_norm", &layer.query_norm, c.key_size, 1, head_norm},
      {"attn_k_norm", &layer.key_norm, c.key_size, 1, head_norm},
      {"attn_54", &layer.state, c.state_size, c.width, state},
      {"attn_gate", &layer.state_blend, 1, 1, state},
  };
  add(slots);
}

void Slots::add_experts(const Config& c, Layer& layer) {
  const ExpertConfig& experts = c.experts;
  const uint32_t shared_hidden = experts.shared * experts.hidden;
  const int shared = experts.shared != 0 ? kWeight : kNothing;
  const Slot slots[] = {
      {"ffn_gate_inp", &layer.router, experts.count, c.width, kWeight},
      {"exp_probs_b", &layer.router_preference, experts.count, 1,
       c.architecture->keyed_routing ? kMaybeBias : kNothing},
      {"ffn_gate_exps", &layer.expert_gate, experts.hidden, c.width, kWeight, experts.count},
      {"ffn_up_exps", &layer.expert_up, experts.hidden, c.width, kWeight, experts.count},
      {"ffn_down_exps", &layer.expert_down, c.width, experts.hidden, kWeight, experts.count},
      {"ffn_gate_shexp", &layer.gate, shared_hidden, c.width, shared},
      {"ffn_up_shexp", &layer.up, shared_hidden, c.width, shared},
      {"ffn_down_shexp", &layer.down, c.width, shared_hidden, shared},
  };
  add(slots);
}

void Slots::add_common(const Config& c, Layer& layer, bool dense) {
  const Architecture& a = *c.architecture;
  const int branch = dense ? kLinear : kNothing;
  const Slot slots[] = {
      {"attn_norm", &layer.attention_norm, c.width, 1, norm_parts(a)},
      {"attn_output", &layer.attention_output, c.width, c.heads * c.value_size, kLinear},
      {"post_attention_norm", &layer.attention_output_norm, c.width, 1, a.post_norms ? kWeight : kNothing},
      {"ffn_norm", &layer.feed_forward_norm, c.width, 1, norm_parts(a)},
      {"ffn_gate", &layer.gate, c.hidden, c.width, a.gated ? branch : kNothing},
      {"ffn_up", &layer.up, c.hidden, c.width, branch},
      {"ffn_down", &layer.down, c.width, c.hidden, branch},
      {"post_ffw_norm", &layer.feed_forward_output_norm, c.width, 1, a.post_norms ? kWeight : kNothing},
  };
  add(slots);
}

}  // namespace nf
