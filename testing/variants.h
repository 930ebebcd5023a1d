// testing/variants.h: a small recipe for each variant of the Cosmos, MoE and MLA graphs.
#pragma once

#include <map>
#include <string>

#include "runtime/selftest/seeded_model.h"

namespace nf {

inline constexpr Recipe kMixtral{.experts = 4};
inline constexpr Recipe kDeepSeekV2Lite{.architecture = "deepseek2",
                                        .layers = 3,
                                        .head_size = 32,
                                        .context_length = 128,
                                        .rope_scaling = "yarn",
                                        .experts_used = 3,
                                        .query_rank = 0,
                                        .yarn_log_multiplier = {145, -11},
                                        .shared_experts = 2};
inline constexpr Recipe kDeepSeekV3{.architecture = "deepseek2",
                                    .layers = 3,
                                    .head_size = 32,
                                    .context_length = 128,
                                    .tied_head = false,
                                    .rope_scaling = "yarn",
                                    .experts = 12,
                                    .experts_used = 3,
                                    .value_size = 16,
                                    .latent = 64,
                                    .yarn_log_multiplier = {205, -11},
                                    .expert_groups = 4,
                                    .groups_used = 2,
                                    .sigmoid_routing = true};

// Types that llama-quantize mixes under the name Q2_K.
inline constexpr TensorType kQ2KMixture[] = {TensorType::kQ2_K, TensorType::kQ3_K,   TensorType::kQ2_K,
                                             TensorType::kQ4_K, TensorType::kIQ4_NL, TensorType::kQ2_K,
                                             TensorType::kQ6_K};

// Wide enough for those types.
inline Recipe in_q2_k(Recipe recipe) {
  recipe.types = kQ2KMixture;
  recipe.layers = 2;
  recipe.heads = recipe.kv_heads = 1;
  recipe.width = recipe.hidden = recipe.expert_hidden = recipe.head_size = recipe.value_size = recipe.latent = 256;
  recipe.query_rank *= 8;
  recipe.shared_experts = 1;
  return recipe;
}

inline std::map<std::string, Recipe> graph_variants() {
  std::map<std::string, Recipe> variants{
      {"cosmos", {.architecture = "cosmos"}},
      {"Mixtral", kMixtral},
      {"qwen3moe", {.architecture = "qwen3moe", .experts = 16, .experts_used = 4}},
      {"V2-Lite", kDeepSeekV2Lite},
      {"V3", kDeepSeekV3},
      {"deepseek2 with ragged sizes, and no dense layer, shared expert or log multiplier",
       {.architecture = "deepseek2",
        .heads = 3,
        .head_size = 7,
        .context_length = 128,
        .rope_scaling = "yarn",
        .experts = 5,
        .expert_hidden = 19,
        .rotated_size = 6,
        .value_size = 11,
        .latent = 37,
        .query_rank = 21,
        .dense_layers = 0,
        .shared_experts = 0}},
  };
  for (auto [name, recipe] : std::map(variants)) {
    if (recipe.architecture != "deepseek2") continue;
    recipe.joined_kv = true;
    variants[name + ", in the older layout"] = recipe;
  }
  Recipe& fused = variants["V3 with fused experts and a nextn layer"] = kDeepSeekV3;
  fused.fused_experts = true;
  fused.nextn_layers = 1;
  return variants;
}

}  // namespace nf
