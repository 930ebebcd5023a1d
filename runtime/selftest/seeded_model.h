// runtime/selftest/seeded_model.h: synthetic GGUF models of any architecture, shape and tensor type, made from a seed.
//
// They stand in for real weights in tests and benchmarks. A recipe gives the same bytes on every machine.
#pragma once

#include "gguf/writer.h"
#include "runtime/model/pooling.h"

namespace nf {

// What a recipe borrows from trained models, to reach the paths that tame random weights never take.
enum class Outliers : uint8_t {
  kNone,
  // A few channels of the residual stream, and of some feed-forward branches, are a thousand times the rest. Key biases
  // reach the hundreds, and some scales and weights are subnormal or zero.
  kUsual,
  kMassive,  // the same, with a residual stream above 1e5
};

inline constexpr TensorType kSeededDefaultTypes[] = {TensorType::kQ8_0};

struct Recipe {
  Text architecture = "llama";
  uint64_t seed = 0;

  uint32_t layers = 2;
  uint32_t width = 64;
  uint32_t hidden = 96;
  uint32_t heads = 4;
  uint32_t kv_heads = 2;  // gpt2, cosmos, deepseek2 and the BERTs have as many as `heads`
  uint32_t head_size = 16;
  uint32_t context_length = 1024;
  // SentencePiece: <unk>, <s>, </s>, the 256 bytes, and then ever longer runs of spaces and lower-case letters.
  // Cosmos has a table of characters instead: the 256 bytes, and then such runs.
  uint32_t vocabulary = 320;
  // A file whose tokenizer, of `vocabulary` tokens, is copied instead.
  const gguf::File* tokenizer = nullptr;

  // The matrices take these in turn. A row that fits no whole blocks of its type falls back to Q8_0, and then to F16.
  Span<const TensorType> types = kSeededDefaultTypes;
  Outliers outliers = Outliers::kUsual;

  // An encoder takes kNone as kMean. kRank gives bert and qwen3 a ranking head.
  Pooling pooling = Pooling::kNone;
  bool tied_head = true;
  // Neither applies to experts or to deepseek2.
  bool biases = false;  // on every matrix of the layers; qwen2, gpt2 and cosmos have their own in any case
  bool fused_qkv = false;

  uint32_t rope_base = 10000;
  bool rope_freqs = false;
  Text rope_scaling{};  // "linear" or "yarn", from a context `rope_factor` times shorter
  uint32_t rope_factor = 4;
  // 0 leaves each of these three keys out, but gemma4 then has a window of 24 in every other layer.
  uint32_t window = 0;
  uint32_t window_period = 0;
  uint32_t logit_cap = 0;

  // Where some layers are recurrent, the last of each period has attention. The delta rule has `heads` heads of
  // `head_size`, or of 128 if that is less, and `kv_heads` queries and keys.
  uint32_t attention_period = 2;
  bool joined_gates = false;  // the delta rule's newer layout: attn_qkv_gate and ssm_beta_alpha

  // For gemma4, whose full layers have heads of twice `head_size`. With experts, they take their values from their
  // keys.
  uint32_t shared_layers = 0;
  uint32_t layer_embedding = 32;

  // For cosmos.
  uint32_t state_size = 54;
  Dyadic blend{3, -3};  // g, the share of the states' pattern in each head's weights

  uint32_t experts = 0;  // 0 leaves llama and gemma4 without any, and gives the families that always have some eight
  uint32_t experts_used = 2;
  uint32_t expert_hidden = 32;  // llama's experts have `hidden`

  // The rest are for deepseek2, whose queries and keys have `head_size` plain values and then `rotated_size`.
  uint32_t rotated_size = 8;
  uint32_t value_size = 0;  // 0 for `head_size`
  uint32_t latent = 32;
  uint32_t query_rank = 32;  // 0 for one whole matrix, as in the lite models
  bool joined_kv = false;    // the older layout: attn_kv_b, in place of attn_k_b and attn_v_b
  Dyadic yarn_log_multiplier{};
  uint32_t dense_layers = 1;
  uint32_t shared_experts = 1;
  uint32_t expert_groups = 0;
  uint32_t groups_used = 0;
  // As in V3: sigmoid scores, a selection bias, and weights that sum to 2.5. Otherwise bare softmax weights, as in V2.
  bool sigmoid_routing = false;
  bool fused_experts = false;  // ffn_gate_up_exps
  uint32_t nextn_layers = 0;   // after the `layers` that run
};

// The shape of Qwen2.5-0.5B, on which speeds are measured.
inline constexpr Recipe kBenchmarkRecipe{.architecture = "qwen2",
                                         .layers = 24,
                                         .width = 896,
                                         .hidden = 4864,
                                         .heads = 14,
                                         .kv_heads = 2,
                                         .head_size = 64,
                                         .context_length = 32768,
                                         .vocabulary = 151936,
                                         .rope_base = 1000000};

// The widths of Qwen3-30B-A3B and of DeepSeek-V2-Lite, with few enough layers, experts and tokens for about 1 GB.
inline constexpr Recipe kExpertBenchmarkRecipe{.architecture = "qwen3moe",
                                               .layers = 3,
                                               .width = 2048,
                                               .hidden = 6144,
                                               .heads = 32,
                                               .kv_heads = 4,
                                               .head_size = 128,
                                               .context_length = 32768,
                                               .vocabulary = 32000,
                                               .rope_base = 1000000,
                                               .experts = 64,
                                               .experts_used = 8,
                                               .expert_hidden = 768};
inline constexpr Recipe kLatentBenchmarkRecipe{.architecture = "deepseek2",
                                               .layers = 3,
                                               .width = 2048,
                                               .hidden = 10944,
                                               .heads = 16,
                                               .head_size = 128,
                                               .context_length = 32768,
                                               .vocabulary = 32000,
                                               .rope_base = 1000000,
                                               .experts = 48,
                                               .experts_used = 6,
                                               .expert_hidden = 1408,
                                               .rotated_size = 64,
                                               .latent = 512,
                                               .query_rank = 0,
                                               .shared_experts = 2};

// The size of the file in bytes, or 0 for a recipe that write_seeded refuses.
uint64_t seeded_size(const Recipe& recipe);
Status write_seeded(const Recipe& recipe, Span<uint8_t> buffer);
Status write_seeded(const Recipe& recipe, gguf::Sink sink);
// Only the architecture's keys, which are enough to tell whether the model would run. The architecture must exist.
void put_seeded_keys(gguf::Writer& writer, const Recipe& recipe);

}  // namespace nf
