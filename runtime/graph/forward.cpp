// runtime/graph/forward.cpp: the transformer, for every architecture and mode.
#include "runtime/graph/forward.h"

#include "fixedpoint/elementary.h"
#include "runtime/graph/router.h"

namespace nf {

Status Forward::run() {
  embed();
  for (uint32_t index = 0; index < config().layers && pass_.tokens() != 0; ++index) {
    const Layer& layer = model_->layers[index];
    pass_.enter_layer(static_cast<int32_t>(index));

    normalise(layer.attention_norm, residual_, normed_, Step::kAttentionNorm);
    config().has_latent() ? latent_attention(index) : attention(index);
    pass_.project(Stage::kAttentionOutput, attended_, {layer.attention_output, branch_, Step::kAttentionOutput});
    add_branch(layer.attention_output_norm, Step::kAttentionOutputNorm, Step::kAttentionResidual);

    normalise(layer.feed_forward_norm, residual_, normed_, Step::kFeedForwardNorm);
    if (layer.up.weight) {
      feed_forward(layer.gate, layer.up, layer.down,
                   {gate_, up_, branch_, Step::kGate, Step::kUp, Step::kActivation, Step::kDown});
    }
    if (config().has_experts(index)) mixture_of_experts(layer);
    add_branch(layer.feed_forward_output_norm, Step::kFeedForwardOutputNorm, Step::kFeedForwardResidual);
  }
  pass_.enter_layer(-1);
  normalise(model_->output_norm, residual_, normed_, Step::kOutputNorm);
  pass_.begin(Stage::kOutside);
  return pass_.status();
}

void Forward::embed() {
  pass_.begin(Stage::kEmbedding);
  const Config& c = config();
  const Positions positions = c.architecture->positions;
  pass_.for_tokens([&](uint32_t token, Worker& worker) {
    int64_t* x = residual_[token];
    const uint32_t position = pass_.row(token).position;
    pass_.decode(model_->embedding.weight, {static_cast<uint32_t>(pass_.row(token).id), 1}, x);
    if (c.architecture->scaled_embedding && pass_.kernels().magnitudes(x, c.width) >> kActivationBits == 0) {
      pass_.kernels().scale(x, c.embedding_scale, c.width);
    }
    if (positions == Positions::kLearned) {
      pass_.decode(model_->position_embedding.weight, {position, 1}, branch_[token]);
      pass_.kernels().add(x, branch_[token], c.width);
    }
    pass_.check(worker, Step::kEmbedding, residual_, token);
    model_->rotation.factors(position, positions, angles_[0][token], angles_[0][token] + c.rotated_size);
    if (c.window == 0) return;
    model_->window_rotation.factors(position, positions, angles_[1][token], angles_[1][token] + c.rotated_size);
  });
}

void Forward::normalise(const Weights& weights, Vectors x, Vectors out, Step step) {
  pass_.begin(Stage::kNorms);
  const Norm norm = pass_.decode_norm(weights);
  pass_.for_tokens([&](uint32_t token, Worker& worker) {
    pass_.normalise(norm, x[token], out[token]);
    pass_.check(worker, step, out, token);
  });
}

// softmax(q · k * scale) v, for each head.
void Forward::attention(uint32_t index) {
  const Config& c = config();
  const Layer& layer = model_->layers[index];
  const Projection heads[] = {
      {layer.query, query_, Step::kQuery}, {layer.key, key_, Step::kKey}, {layer.value, value_, Step::kValue}};
  pass_.project(Stage::kQkv, normed_, heads);
  if (c.has_states()) {
    pass_.project(Stage::kQkv, normed_, {layer.state, state_, Step::kState});
    cache_state(index);
  }
  cache_heads(index);
  keep_outputs(index);
  attend(index, {{query_, c.key_size, Pattern::kOwnKeys},
                 {},
                 c.score_scale,
                 attended_,
                 Step::kAttentionWeights,
                 Step::kAttention});
  if (c.has_states()) blend_state_attention(index);
}

// A head's key would be K c and its value V c, for the cached latent c. But q · K c is (K^T q) · c, and a weighted sum
// of V c is V times that of c. So each matrix meets one vector for the token, and not one for every position.
void Forward::latent_attention(uint32_t index) {
  const Config& c = config();
  const Layer& layer = model_->layers[index];
  const bool narrowed = c.latent.query_size != 0;
  const Projection first[] = {narrowed ? Projection{layer.query_latent, query_latent_, Step::kQueryLatent}
                                       : Projection{layer.query, query_, Step::kQuery},
                              {layer.latent, latent_, Step::kLatent}};
  pass_.project(Stage::kQkv, normed_, first);
  if (narrowed) {
    normalise(layer.query_latent_norm, query_latent_, query_latent_, Step::kQueryLatentNorm);
    pass_.project(Stage::kQkv, query_latent_, {layer.query, query_, Step::kQuery});
  }
  cache_latent(index);
  keep_outputs(index);

  const uint32_t plain = c.key_size - c.rotated_size;
  pass_.project(Stage::kQkv, query_.split(c.heads).part(0, plain),
                {layer.key, absorbed_.split(c.heads), Step::kQueryAbsorbed});
  attend(index, {{absorbed_, c.latent.size, Pattern::kOwnKeys},
                 {query_.part(plain, c.rotated_size), c.key_size, 1},
                 c.score_scale,
                 mixed_latent_,
                 Step::kAttentionWeights,
                 Step::kAttentionLatent});
  pass_.project(Stage::kAttentionOutput, mixed_latent_.split(c.heads),
                {layer.value, attended_.split(c.heads), Step::kAttention});
}

// Under a softmax over j, -|s - s_j|^2 / 2 is as good as s · s_j + 1 * -|s_j|^2 / 2: a key in two parts. Blending the
// weights is the same as blending their sums.
void Forward::blend_state_attention(uint32_t index) {
  const Config& c = config();
  int64_t one = kOne;
  attend(index, {{state_, 0, c.kv_heads},
                 {{&one, 1, 0}, 0, c.kv_heads + 1},
                 to_factor({kLog2E, -kUnitBits}),
                 state_attended_,
                 Step::kStateWeights,
                 Step::kStateAttention});
  int64_t blend = 0;
  pass_.decode(model_->layers[index].state_blend.weight, {0, 1}, &blend);
  pass_.for_tokens([&](uint32_t token, Worker& worker) {
    int64_t* x = attended_[token];
    for (uint32_t i = 0; i < attended_.width; ++i) {
      x[i] += multiply_saturating(state_attended_[token][i] - x[i], blend, kFractionBits);
    }
    pass_.check(worker, Step::kAttention, attended_, token);
  });
}

// down (activation(gate x) * up x), or down activation(up x) without a gate.
void Forward::feed_forward(const Weights& gate, const Weights& up, const Weights& down, const Branch& branch,
                           const uint32_t* choices) {
  const Architecture& architecture = *config().architecture;
  const Kernels& kernels = pass_.kernels();
  const Curve tail = tail_of(architecture);
  const Vectors hidden = (architecture.gated ? branch.gate : branch.up).part(0, up.weight.rows);
  const Projection widen[] = {{gate, hidden, branch.gate_step, choices},
                              {up, branch.up.part(0, hidden.width), branch.up_step, choices}};
  const bool lifted = architecture.post_norms && pass_.precision() == Precision::kLossless && !down.bias;
  pass_.project_then(Stage::kFfnUp, normed_, Span(widen).from(architecture.gated ? 0 : 1),
                     [&](uint32_t result, RowRange rows, Worker& worker) {
                       int64_t* x = hidden[result] + rows.first;
                       kernels.activate(tail, x, rows.count);
                       if (lifted) return;
                       if (architecture.gated)
                         kernels.multiply_each(x, branch.up[result] + rows.first, kFractionBits, rows.count);
                       pass_.check(worker, branch.activation_step, hidden, result, rows);
                     });
  if (lifted) multiply_lifted(hidden, branch.up);
  pass_.project(Stage::kFfnDown, hidden, {down, branch.down, branch.down_step, choices});
}

// A branch can be as faint as 1e-4, and a norm at its end would magnify its rounding. So as far as that norm it takes
// more bits, if there is room for them in a product's quick form.
void Forward::multiply_lifted(Vectors gate, Vectors up) {
  constexpr int kQuickBits = 30;
  constexpr int kMaxLift = 8;
  const Kernels& kernels = pass_.kernels();
  pass_.for_tokens([&](uint32_t token, Worker& worker) {
    const int bits = bit_width(kernels.magnitudes(gate[token], gate.width)) +
                     bit_width(kernels.magnitudes(up[token], gate.width)) - kFractionBits;
    const int lift = min(max(kQuickBits - bits, 0), kMaxLift);
    kernels.multiply_each(gate[token], up[token], kFractionBits - lift, gate.width);
    pass_.set_lift(token, lift);
    pass_.check(worker, Step::kActivation, gate, token);
  });
}

// The weighted sum of each token's chosen experts, added to that of the shared ones.
void Forward::mixture_of_experts(const Layer& layer) {
  const ExpertConfig& experts = config().experts;
  const Matrix& preference = layer.router_preference.bias;
  if (preference) pass_.decode(preference, {0, experts.count}, preferences_.data());
  pass_.project(Stage::kRouting, normed_,
                {.weights = layer.router, .out = router_, .step = Step::kRouter, .lossless = true});
  pass_.for_tokens([&](uint32_t token, Worker& worker) {
    uint32_t* chosen = &experts_[size_t{token} * experts.used];
    Dyadic* weights = &expert_weights_[size_t{token} * experts.used];
    auto* scratch = reinterpret_cast<int64_t*>(worker.scratch);
    route(experts, router_[token], preference ? preferences_.data() : nullptr, scratch, chosen, weights);
    if (!pass_.observed()) return;
    for (uint32_t rank = 0; rank < experts.used; ++rank) scratch[rank] = chosen[rank] * kOne;
    pass_.observe(Step::kExperts, token, scratch, {0, experts.used});
    for (uint32_t rank = 0; rank < experts.used; ++rank) scratch[rank] = weights[rank].to_fixed(kFractionBits);
    pass_.observe(Step::kExpertWeights, token, scratch, {0, experts.used});
  });

  feed_forward(layer.expert_gate, layer.expert_up, layer.expert_down,
               {expert_gate_, expert_up_, expert_down_, Step::kExpertGate, Step::kExpertUp, Step::kExpertActivation,
                Step::kExpertDown},
               experts_.data());

  pass_.begin(Stage::kResidual);
  pass_.for_tokens([&](uint32_t token, Worker& worker) {
    if (experts.shared == 0) fill(branch_[token], branch_.width, 0);
    for (uint32_t result = token * experts.used; result < (token + 1) * experts.used; ++result) {
      pass_.kernels().scale(expert_down_[result], expert_weights_[result], branch_.width);
      pass_.kernels().add(branch_[token], expert_down_[result], branch_.width);
    }
    pass_.check(worker, Step::kFeedForwardSum, branch_, token);
  });
}

void Forward::add_branch(const Weights& output_norm, Step norm_step, Step step) {
  pass_.begin(Stage::kResidual);
  const Norm norm = pass_.decode_norm(output_norm);
  pass_.for_tokens([&](uint32_t token, Worker& worker) {
    if (norm.weight != nullptr) {
      pass_.normalise(norm, branch_[token], branch_[token], pass_.row(token).lift);
      pass_.set_lift(token, 0);
      if (!pass_.check(worker, norm_step, branch_, token)) return;
    }
    pass_.kernels().add(residual_[token], branch_[token], residual_.width);
    pass_.check(worker, step, residual_, token);
  });
}

}  // namespace nf
