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

// How a layer mixes a token with those before it. Each has a file in runtime/graph/.
enum class MixerKind : uint8_t { kAttention, kMla, kCosmos };

// Whether a model's feed-forward branches are mixtures of experts. The key expert_count decides an optional case.
enum class Experts : uint8_t { kNever, kOptional, kAlways };

struct Architecture {
  const char* name;
  Positions positions;
  MixerKind mixer = MixerKind::kAttention;
  Activation activation = Activation::kSilu;
  bool gated = true;               // as in SwiGLU: the activation of ffn_gate multiplies ffn_up
  bool layer_norms = false;        // which take out the mean and add a bias, in place of RMS norms
  bool qk_norms = false;           // each head of Q and K is normalised before RoPE
  bool post_norms = false;         // each branch is normalised before it joins the residual stream
  bool scaled_embedding = false;   // by the square root of the width
  uint32_t window_period = 0;      // with a sliding window, one layer in this many still sees everything
  uint32_t nope_period = 0;        // one layer in this many has no RoPE, unless the file lists those that have it
  uint32_t wide_scale_layers = 0;  // the model with this many layers scales scores by width / heads, not the head size
  Experts experts = Experts::kNever;
  bool keyed_routing = false;  // the file says how to route; otherwise by a softmax over the chosen experts
};

inline constexpr Architecture kArchitectures[] = {
    {.name = "llama", .positions = Positions::kAdjacentPairs, .experts = Experts::kOptional},
    {.name = "qwen2", .positions = Positions::kSplitHalves},
    {.name = "qwen3", .positions = Positions::kSplitHalves, .qk_norms = true},
    {.name = "gemma3",
     .positions = Positions::kSplitHalves,
     .activation = Activation::kGeluTanh,
     .qk_norms = true,
     .post_norms = true,
     .scaled_embedding = true,
     .window_period = 6,
     .wide_scale_layers = 62},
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
     .keyed_routing = true},
    {.name = "smollm3", .positions = Positions::kAdjacentPairs, .nope_period = 4},
};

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
  bool found = false;
  for (const Architecture& row : kArchitectures) found = found || (row.*field == value && is_built(row));
  return found;
}

inline constexpr bool kMlaBuilt = is_built(&Architecture::mixer, MixerKind::kMla);
inline constexpr bool kCosmosBuilt = is_built(&Architecture::mixer, MixerKind::kCosmos);
inline constexpr bool kPostNormsBuilt = is_built(&Architecture::post_norms, true);
inline constexpr bool kExpertsBuilt =
    is_built(&Architecture::experts, Experts::kAlways) || is_built(&Architecture::keyed_routing, true);

}  // namespace nf
