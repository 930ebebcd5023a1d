// runtime/model/architecture.h: the model families, as rows of differences that the one forward pass reads.
#pragma once

#include "fixedpoint/curves.h"
#include "fixedpoint/name_list.h"
#include "simd/attention/kv_head.h"

namespace nf {

enum class Positions : uint8_t {
  kAdjacentPairs,  // rotation of dimensions 2j and 2j + 1
  kSplitHalves,    // rotation of dimensions j and j + half
  kLearned,        // a row of position_embd, added to the token's
};

// Whether a model's feed-forward branches are mixtures of experts. The key expert_count decides an optional case.
enum class Experts : uint8_t { kNever, kOptional, kAlways };

struct Architecture {
  const char* name;
  Positions positions;
  Activation activation = Activation::kSilu;
  bool gated = true;               // the activation of ffn_gate multiplies ffn_up
  bool layer_norms = false;      // layer norms instead of RMS norms
  bool qk_norms = false;         // each head of Q and K is normalised before rotation
  bool post_norms = false;       // each branch is normalised before it joins the residual stream
  bool scaled_embedding = false;   // by the square root of the width
  uint32_t window_period = 0;      // with a sliding window, one layer in this many still sees everything
  uint32_t wide_scale_layers = 0;  // the size, in layers, that scales scores by width / heads instead of the head size
  bool latent_attention = false;   // every head's keys and values come from one cached latent and one rotated key
  bool state_attention = false;    // a second pattern, from the distances between states, is blended into each head's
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
     .activation = Activation::kGeluErf,
     .gated = false,
     .layer_norms = true,
     .state_attention = true},
    {.name = "qwen3moe", .positions = Positions::kSplitHalves, .qk_norms = true, .experts = Experts::kAlways},
    {.name = "deepseek2",
     .positions = Positions::kAdjacentPairs,
     .latent_attention = true,
     .experts = Experts::kOptional,
     .keyed_routing = true},
};

// Firmware may define NF_ARCHITECTURES as a string, such as "llama,qwen2". The others are then refused, and the code
// and curves that only they reach are left out. A llama with experts needs an architecture that has them listed too.
#ifdef NF_ARCHITECTURES
constexpr bool is_built(Text name) { return lists(NF_ARCHITECTURES, name); }
#else
constexpr bool is_built(Text /*name*/) { return true; }
#endif
constexpr bool is_built(const Architecture& architecture) { return is_built(architecture.name); }

inline constexpr bool kMlaBuilt = is_built("deepseek2");
inline constexpr bool kCosmosBuilt = is_built("cosmos");
inline constexpr bool kExpertsBuilt = kMlaBuilt || is_built("qwen3moe");
static_assert(kHasTwoPartKeys || !(kMlaBuilt || kCosmosBuilt),
              "NF_WITHOUT_TWO_PART_KEYS leaves out code that a built architecture needs");

// Of an architecture that is built.
template <size_t Row = 0>
NF_INLINE Curve tail_of(const Architecture& architecture) {
  if constexpr (Row == Span(kArchitectures).size()) {
    return {};
  } else {
    constexpr Activation kKind = kArchitectures[Row].activation;
    constexpr bool kBuilt = is_built(kArchitectures[Row]);
    return kBuilt && architecture.activation == kKind ? tail_of(kKind) : tail_of<Row + 1>(architecture);
  }
}

}  // namespace nf
