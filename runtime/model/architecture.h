// runtime/model/architecture.h: the model families, as rows of differences from which loading describes each layer.
#pragma once

#include "fixedpoint/curves.h"
#include "fixedpoint/name_list.h"

namespace nf {

enum class Positions : uint8_t {
  kAdjacentPairs,  // RoPE on dimensions 2j and 2j + 1
  kSplitHalves,    // RoPE on dimensions j and j + half, as in GPT-NeoX
  kLearned,        // a row of position_embd, added to the token's
};

// How a layer mixes a token with those before it. Each has a file in runtime/graph/. The last two are recurrent, and
// their models have ordinary attention in the other layers.
enum class MixerKind : uint8_t { kAttention, kMla, kCosmos, kShortConv, kDeltaRule };

// Whether a model's feed-forward branches are mixtures of experts. The key expert_count decides an optional case.
enum class Experts : uint8_t { kNever, kOptional, kAlways };

// Behaviours that few families have, as bits. Firmware holds the code of only those that its families need.
enum Feature : uint32_t {
  kSlidingWindow = 1 << 0,
  kOwnWindowRope = 1 << 1,       // window layers have a RoPE base of their own, and no scaling
  kSizesByLayer = 1 << 2,        // KV heads and feed-forward widths may be lists
  kKeyedScales = 1 << 3,         // keys scale the embedding, the scores, the branches and the logits
  kQueryTemperature = 1 << 4,    // queries grow with the log of the position
  kFusedGateUp = 1 << 5,         // ffn_up holds the gate's rows too
  kLongRope = 1 << 6,            // RoPE has one set of divisors for short contexts and one for long ones
  kRopeSections = 1 << 7,        // RoPE has sections for images, which are all alike in text
  kUntruncatedYarn = 1 << 8,     // YaRN's ramp need not start and end at whole pairs
  kRenamedOutputNorm = 1 << 9,   // as token_embd_norm
  kRenamedFfnNorm = 1 << 10,     // as post_attention_norm
  kGatedAttention = 1 << 11,     // attn_q has a gate for each head, whose sigmoid multiplies the head's result
  kSinks = 1 << 12,              // each head's softmax has one more score, with no value
  kNormalisedValues = 1 << 13,   // each value head has a norm with no weights; scores are not scaled
  kWindowHeads = 1 << 14,        // a list marks the window layers, whose heads have sizes of their own
  kSharedCache = 1 << 15,        // the last layers read the keys and values of earlier ones
  kLayerEmbeddings = 1 << 16,    // a layer ends with a branch for an embedding of its own, and a scale
  kKeyedRouting = 1 << 17,       // the file says how to route; otherwise by a softmax over the chosen experts
  kNormalisedRouting = 1 << 18,  // and unless it says otherwise, the chosen experts' weights add up to 1
  kGatedSharedExpert = 1 << 19,  // a sigmoid multiplies the expert that serves every token
  kBiasedExperts = 1 << 20,      // the router and the experts have biases
  kClampedSwiglu = 1 << 21,
  kDenseBesideExperts = 1 << 22,  // a layer with experts keeps its dense branch, and each has norms of its own
  kBidirectional = 1 << 23,       // each position sees the whole text, or half a window to each side
  kNormedSums = 1 << 24,   // the norms follow the embedding and each residual sum, and none comes before a branch
  kTokenTypes = 1 << 25,   // the embedding adds a row that tells the two texts of a pair apart
  kRankingHead = 1 << 26,  // the file may have one
  kDenseLayers = 1 << 27,  // the pooled vector may pass through two matrices
};

struct Architecture {
  const char* name;
  Positions positions;
  MixerKind mixer = MixerKind::kAttention;
  Activation activation = Activation::kSilu;
  bool gated = true;              // as in SwiGLU: the activation of ffn_gate multiplies ffn_up
  bool layer_norms = false;       // which take out the mean and add a bias, in place of RMS norms
  bool qk_norms = false;          // each head of Q and K is normalised before RoPE
  bool post_norms = false;        // each branch is normalised before it joins the residual stream
  bool scaled_embedding = false;  // by the square root of the width
  uint8_t window_period = 0;      // with a sliding window, one layer in this many still sees everything
  uint8_t nope_period = 0;        // one layer in this many has no RoPE, unless the file lists those that have it
  uint8_t wide_scale_layers = 0;  // the model with this many layers scales scores by width / heads, not the head size
  Experts experts = Experts::kNever;
  uint32_t features = 0;

  constexpr bool has(Feature feature) const;
};

// Those that generate text.
inline constexpr Architecture kArchitectures[] = {
    {.name = "llama", .positions = Positions::kAdjacentPairs, .experts = Experts::kOptional},
    {.name = "qwen2", .positions = Positions::kSplitHalves},
    {.name = "qwen3", .positions = Positions::kSplitHalves, .qk_norms = true, .features = kRankingHead},
    {.name = "gemma3",
     .positions = Positions::kSplitHalves,
     .activation = Activation::kGeluTanh,
     .qk_norms = true,
     .post_norms = true,
     .scaled_embedding = true,
     .window_period = 6,
     .wide_scale_layers = 62,
     .features = kSlidingWindow | kOwnWindowRope},
    {.name = "gpt2",
     .positions = Positions::kLearned,
     .activation = Activation::kGeluTanh,
     .gated = false,
     .layer_norms = true},
    {.name = "cosmos",
     .positions = Positions::kLearned,
     .mixer = MixerKind::kCosmos,
     .activation = Activation::kGeluErf,
     .gated = false,
     .layer_norms = true},
    {.name = "qwen3moe", .positions = Positions::kSplitHalves, .qk_norms = true, .experts = Experts::kAlways},
    {.name = "deepseek2",
     .positions = Positions::kAdjacentPairs,
     .mixer = MixerKind::kMla,
     .experts = Experts::kOptional,
     .features = kKeyedRouting},
    {.name = "smollm3", .positions = Positions::kAdjacentPairs, .nope_period = 4},
    {.name = "granite", .positions = Positions::kAdjacentPairs, .features = kKeyedScales},
    {.name = "mistral3", .positions = Positions::kAdjacentPairs, .features = kQueryTemperature},
    {.name = "phi3", .positions = Positions::kSplitHalves, .features = kSlidingWindow | kFusedGateUp | kLongRope},
    {.name = "qwen3vl",
     .positions = Positions::kSplitHalves,
     .qk_norms = true,
     .features = kRopeSections | kRankingHead},
    {.name = "lfm2",
     .positions = Positions::kSplitHalves,
     .mixer = MixerKind::kShortConv,
     .qk_norms = true,
     .features = kSizesByLayer | kRenamedOutputNorm},
    {.name = "lfm2moe",
     .positions = Positions::kSplitHalves,
     .mixer = MixerKind::kShortConv,
     .qk_norms = true,
     .experts = Experts::kAlways,
     .features = kSizesByLayer | kRenamedOutputNorm | kKeyedRouting | kNormalisedRouting},
    {.name = "qwen35",
     .positions = Positions::kSplitHalves,
     .mixer = MixerKind::kDeltaRule,
     .qk_norms = true,
     .features = kRopeSections | kRenamedFfnNorm | kGatedAttention},
    {.name = "qwen35moe",
     .positions = Positions::kSplitHalves,
     .mixer = MixerKind::kDeltaRule,
     .qk_norms = true,
     .experts = Experts::kAlways,
     .features = kRopeSections | kRenamedFfnNorm | kGatedAttention | kGatedSharedExpert},
    {.name = "gemma4",
     .positions = Positions::kSplitHalves,
     .activation = Activation::kGeluTanh,
     .qk_norms = true,
     .post_norms = true,
     .scaled_embedding = true,
     .experts = Experts::kOptional,
     .features = kSlidingWindow | kOwnWindowRope | kSizesByLayer | kNormalisedValues | kWindowHeads | kSharedCache |
                 kLayerEmbeddings | kDenseBesideExperts},
    {.name = "gpt-oss",
     .positions = Positions::kSplitHalves,
     .window_period = 2,
     .experts = Experts::kAlways,
     .features = kSlidingWindow | kUntruncatedYarn | kRenamedFfnNorm | kSinks | kBiasedExperts | kClampedSwiglu},
};

// Those that only embed and rank.
inline constexpr Architecture kEncoders[] = {
    {.name = "bert",
     .positions = Positions::kLearned,
     .activation = Activation::kGeluErf,
     .gated = false,
     .layer_norms = true,
     .features = kBidirectional | kNormedSums | kTokenTypes | kRankingHead},
    {.name = "nomic-bert",
     .positions = Positions::kSplitHalves,
     .layer_norms = true,
     .features = kBidirectional | kNormedSums | kTokenTypes},
    {.name = "gemma-embedding",
     .positions = Positions::kSplitHalves,
     .activation = Activation::kGeluTanh,
     .qk_norms = true,
     .post_norms = true,
     .scaled_embedding = true,
     .window_period = 6,
     .features = kBidirectional | kSlidingWindow | kOwnWindowRope | kDenseLayers},
};

// Whether a row of either table passes the test.
template <class Test>
constexpr bool any_architecture(Test test) {
  bool found = false;
  for (const Architecture& row : kArchitectures) found = test(row) || found;
  for (const Architecture& row : kEncoders) found = test(row) || found;
  return found;
}

// Firmware may define NF_ARCHITECTURES as a string, such as "llama,qwen2". The others are then refused, and the code
// and curves that only they reach are left out. A llama with experts needs an architecture that has them listed too.
#ifdef NF_ARCHITECTURES
constexpr bool is_built(Text name) { return lists(NF_ARCHITECTURES, name); }
#else
constexpr bool is_built(Text /*name*/) { return true; }
#endif
constexpr bool is_built(const Architecture& architecture) { return is_built(architecture.name); }

// Whether any architecture of this build has this value in this field.
template <class Value>
constexpr bool is_built(Value Architecture::*field, Value value) {
  return any_architecture([=](const Architecture& row) { return row.*field == value && is_built(row); });
}

inline constexpr uint32_t kBuiltFeatures = [] {
  uint32_t features = 0;
  for (const Architecture& row : kArchitectures) features |= is_built(row) ? row.features : 0;
  for (const Architecture& row : kEncoders) features |= is_built(row) ? row.features : 0;
  return features;
}();

// Always inline, so that the compiler drops the code of a feature that is not built.
[[gnu::always_inline]] constexpr bool Architecture::has(Feature feature) const {
  return (features & kBuiltFeatures & feature) != 0;
}

inline constexpr bool kMlaBuilt = is_built(&Architecture::mixer, MixerKind::kMla);
inline constexpr bool kCosmosBuilt = is_built(&Architecture::mixer, MixerKind::kCosmos);
inline constexpr bool kShortConvBuilt = is_built(&Architecture::mixer, MixerKind::kShortConv);
inline constexpr bool kDeltaRuleBuilt = is_built(&Architecture::mixer, MixerKind::kDeltaRule);
inline constexpr bool kRecurrenceBuilt = kShortConvBuilt || kDeltaRuleBuilt;
inline constexpr bool kWindowsBuilt = (kBuiltFeatures & kSlidingWindow) != 0;
inline constexpr bool kPostNormsBuilt = is_built(&Architecture::post_norms, true);
inline constexpr bool kExpertsBuilt =
    is_built(&Architecture::experts, Experts::kAlways) || (kBuiltFeatures & (kKeyedRouting | kDenseBesideExperts)) != 0;
inline constexpr bool kEncodersBuilt = (kBuiltFeatures & kBidirectional) != 0;
inline constexpr bool kPoolingBuilt = (kBuiltFeatures & (kBidirectional | kRankingHead)) != 0;

// Null if there is none of this name. Firmware with no encoder knows none of theirs.
[[gnu::always_inline]] inline const Architecture* find_architecture(Text name) {
  for (const Architecture& row : kArchitectures) {
    if (name == row.name) return &row;
  }
  if (!kEncodersBuilt) return nullptr;
  for (const Architecture& row : kEncoders) {
    if (name == row.name) return &row;
  }
  return nullptr;
}

}  // namespace nf
