// runtime/graph/steps.h: the named steps of the forward pass, for errors and for observers.
#pragma once

#include "fixedpoint/span.h"

namespace nf {

// The C API has no observers or listeners, so firmware that leaves architectures out leaves them out too.
#ifdef NF_ARCHITECTURES
inline constexpr bool kObserversBuilt = false;
#else
inline constexpr bool kObserversBuilt = true;
#endif

// In the order in which a token meets them.
enum class Step : uint8_t {
  kEmbedding,
  kAttentionNorm,
  kConvInput,
  kDeltaGate,
  kBeta,
  kAlpha,
  kConvProduct,
  kConv,
  kDelta,  // each head of the delta rule, after its norm
  kQueryLatent,
  kQueryLatentNorm,
  kQuery,
  kKey,
  kValue,
  kLatent,  // and then the key that is to be rotated
  kState,
  kQueryNorm,
  kQueryRotation,
  kKeyNorm,
  kLatentNorm,
  kKeyRotation,
  kValueNorm,
  kQueryAbsorbed,
  kAttentionWeights,  // for each head, position + 1 of them
  kAttentionLatent,
  kStateWeights,
  kStateAttention,
  kAttention,
  kGated,  // what a mixer with a gate gives its last matrix
  kAttentionOutput,
  kAttentionOutputNorm,
  kAttentionResidual,
  kFeedForwardNorm,
  kRouterNorm,
  kExpertNorm,
  kRouter,
  kExperts,  // the indexes of those chosen, the best first; the next five steps follow that order
  kExpertWeights,
  kExpertGate,
  kExpertUp,
  kExpertActivation,
  kExpertDown,
  kExpertSum,
  kExpertSumNorm,
  kGate,
  kUp,
  kActivation,
  kDown,
  kDownNorm,
  kSharedGate,
  kFeedForwardSum,
  kFeedForwardOutputNorm,
  kFeedForwardResidual,
  kLayerProjection,
  kLayerInput,
  kLayerGate,
  kLayerActivation,
  kLayerDown,
  kLayerDownNorm,
  kLayerResidual,
  kLayerOutput,
  kOutputNorm,
  kLogits,
};

inline constexpr const char* kStepNames[] = {
    "embedding",
    "attn_norm",
    "conv_input",
    "delta_gate",
    "beta",
    "alpha",
    "conv_product",
    "conv",
    "delta",
    "q_latent",
    "q_latent_norm",
    "q",
    "k",
    "v",
    "kv_latent",
    "state",
    "q_norm",
    "q_rotated",
    "k_norm",
    "latent_norm",
    "k_rotated",
    "v_norm",
    "q_absorbed",
    "attn_weights",
    "attn_latent",
    "state_weights",
    "state_attention",
    "attention",
    "gated",
    "attn_output",
    "attn_output_norm",
    "attn_residual",
    "ffn_norm",
    "router_norm",
    "expert_norm",
    "router",
    "experts",
    "expert_weights",
    "expert_gate",
    "expert_up",
    "expert_activation",
    "expert_down",
    "expert_sum",
    "expert_sum_norm",
    "gate",
    "up",
    "activation",
    "down",
    "down_norm",
    "shared_gate",
    "ffn_sum",
    "ffn_output_norm",
    "ffn_residual",
    "ple_projection",
    "ple_input",
    "ple_gate",
    "ple_activation",
    "ple_down",
    "ple_norm",
    "ple_residual",
    "layer_output",
    "output_norm",
    "logits",
};
static_assert(Span(kStepNames).size() == static_cast<size_t>(Step::kLogits) + 1);

// Part of one step's result for one token. The values are in Q24, but for logits, which are in Q20.
struct Observation {
  Step step;
  int32_t layer;  // -1 outside the layers
  uint32_t position;
  uint32_t first;  // the index of the first value
  Span<int64_t> values;
};

// Sees every result, in pieces, on the caller's thread. While there is one, the pass uses no other thread and skips no
// work. It may overwrite the values with others in range, and the pass goes on from those; but the weights of attention
// and the choice and weights of experts are only copies.
struct Observer {
  void (*callback)(void* user, const Observation& observation) = nullptr;
  void* user = nullptr;
};

// What a step's time is spent on.
enum class Stage : uint8_t {
  kEmbedding,
  kNorms,
  kInputs,
  kQkv,
  kCache,
  kAttention,
  kAttentionOutput,
  kResidual,
  kRouting,
  kFfnUp,
  kFfnDown,
  kHead,
  kOutside
};

inline constexpr const char* kStageNames[] = {"embedding",
                                              "norms",
                                              "input rounding",
                                              "q, k and v",
                                              "rotation and cache",
                                              "attention",
                                              "attention output",
                                              "residual",
                                              "routing",
                                              "gate, up and activation",
                                              "down",
                                              "head",
                                              "sampling, digest and text"};

// Hears each stage begin, on the caller's thread, and changes nothing about how the pass runs.
struct StageListener {
  void (*callback)(void* user, Stage stage) = nullptr;
  void* user = nullptr;
};

}  // namespace nf
