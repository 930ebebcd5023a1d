// runtime/steps.h: the named steps of the forward pass, for errors and for observers.
#pragma once

#include "fixedpoint/span.h"

namespace nf {

// In the order in which a token meets them.
enum class Step : uint8_t {
  kEmbedding,
  kAttentionNorm,
  kQuery,
  kKey,
  kValue,
  kQueryNorm,
  kQueryRotation,
  kKeyNorm,
  kKeyRotation,
  kAttention,
  kAttentionOutput,
  kAttentionOutputNorm,
  kAttentionResidual,
  kFeedForwardNorm,
  kGate,
  kUp,
  kActivation,
  kDown,
  kFeedForwardOutputNorm,
  kFeedForwardResidual,
  kOutputNorm,
  kLogits,
};

inline constexpr const char* kStepNames[] = {
    "embedding",       "attn_norm",    "q",           "k",         "v",           "q_norm",
    "q_rotated",       "k_norm",       "k_rotated",   "attention", "attn_output", "attn_output_norm",
    "attn_residual",   "ffn_norm",     "gate",        "up",        "activation",  "down",
    "ffn_output_norm", "ffn_residual", "output_norm", "logits",
};

// Part of one step's result for one token. The values are in Q24, but for logits, which are in Q20.
struct Observation {
  Step step;
  int32_t layer;  // -1 outside the layers
  uint32_t position;
  uint32_t first;  // the index of the first value
  Span<const int64_t> values;
};

// Sees every result, in pieces, on the caller's thread. While there is one, the pass uses no other thread and skips no
// work.
struct Observer {
  void (*callback)(void* user, const Observation& observation) = nullptr;
  void* user = nullptr;
};

// What a step's time is spent on.
enum class Stage : uint8_t {
  kEmbedding,
  kNorms,
  kInputs,
  kHeadProducts,
  kCache,
  kAttention,
  kOutputProduct,
  kResidual,
  kWidening,
  kNarrowing,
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
