// host/convert/checkpoint_families.cpp: the table of families, and their tensor names.
#include "host/convert/checkpoint_families.h"

namespace nf {
namespace {

using enum Side;
using enum Where;
using enum ModuleRule::Trait;

constexpr ModuleRule kAttention[] = {
    {"norm", "output_norm", kWidth},
    {"layers.#.input_layernorm", "blk.#.attn_norm", kWidth},
    {"layers.#.self_attn.q_proj", "blk.#.attn_q", kQueries, kWidth, kOptionalBias | kRotated},
    {"layers.#.self_attn.k_proj", "blk.#.attn_k", kKeys, kWidth, kOptionalBias | kRotated},
    {"layers.#.self_attn.v_proj", "blk.#.attn_v", kKeys, kWidth, kOptionalBias},
    {"layers.#.self_attn.o_proj", "blk.#.attn_output", kWidth, kQueries, kOptionalBias},
};

// DeepSeek already stores its RoPE rows in adjacent pairs.
constexpr ModuleRule kLatentAttention[] = {
    {"norm", "output_norm", kWidth},
    {"layers.#.input_layernorm", "blk.#.attn_norm", kWidth},
    {"layers.#.self_attn.q_proj", "blk.#.attn_q", kQueries, kWidth, 0, kWholeQuery},
    {"layers.#.self_attn.q_a_proj", "blk.#.attn_q_a", kQueryRank, kWidth, 0, kCompressedQuery},
    {"layers.#.self_attn.q_a_layernorm", "blk.#.attn_q_a_norm", kQueryRank, kNone, 0, kCompressedQuery},
    {"layers.#.self_attn.q_b_proj", "blk.#.attn_q_b", kQueries, kQueryRank, 0, kCompressedQuery},
    {"layers.#.self_attn.kv_a_proj_with_mqa", "blk.#.attn_kv_a_mqa", kLatentAndRope, kWidth},
    {"layers.#.self_attn.kv_a_layernorm", "blk.#.attn_kv_a_norm", kLatent},
    {"layers.#.self_attn.kv_b_proj.*.keys", "blk.#.attn_k_b", kLatent, kNopeKey, kTransposed, kAll, kHeads},
    {"layers.#.self_attn.kv_b_proj.*.values", "blk.#.attn_v_b", kValue, kLatent, 0, kAll, kHeads},
    {"layers.#.self_attn.o_proj", "blk.#.attn_output", kWidth, kValues},
};

constexpr ModuleRule kFeedForward[] = {
    {"layers.#.mlp.gate_proj", "blk.#.ffn_gate", kHidden, kWidth, kOptionalBias, kDense},
    {"layers.#.mlp.up_proj", "blk.#.ffn_up", kHidden, kWidth, kOptionalBias, kDense},
    {"layers.#.mlp.down_proj", "blk.#.ffn_down", kWidth, kHidden, kOptionalBias, kDense},
    {"layers.#.mlp.gate", "blk.#.ffn_gate_inp", kExperts, kWidth, 0, kRouted},
    {"layers.#.mlp.experts.*.gate_proj", "blk.#.ffn_gate_exps", kExpertHidden, kWidth, 0, kRouted, kExperts},
    {"layers.#.mlp.experts.*.up_proj", "blk.#.ffn_up_exps", kExpertHidden, kWidth, 0, kRouted, kExperts},
    {"layers.#.mlp.experts.*.down_proj", "blk.#.ffn_down_exps", kWidth, kExpertHidden, 0, kRouted, kExperts},
    {"layers.#.mlp.shared_experts.gate_proj", "blk.#.ffn_gate_shexp", kSharedHidden, kWidth, 0, kShared},
    {"layers.#.mlp.shared_experts.up_proj", "blk.#.ffn_up_shexp", kSharedHidden, kWidth, 0, kShared},
    {"layers.#.mlp.shared_experts.down_proj", "blk.#.ffn_down_shexp", kWidth, kSharedHidden, 0, kShared},
};

constexpr ModuleRule kSelectionBias[] = {
    {"layers.#.mlp.gate.e_score_correction_bias", "blk.#.exp_probs_b.bias", kExperts, kNone, kBare, kRouted}};

constexpr FusedRule kJoined[] = {
    {"layers.#.self_attn.kv_b_proj.weight",
     kHeads,
     kLatent,
     {{"layers.#.self_attn.kv_b_proj.*.keys", kNopeKey}, {"layers.#.self_attn.kv_b_proj.*.values", kValue}}},
    {"layers.#.mlp.experts.gate_up_proj",
     kExperts,
     kWidth,
     {{"layers.#.mlp.experts.*.gate_proj", kExpertHidden}, {"layers.#.mlp.experts.*.up_proj", kExpertHidden}}},
    {"layers.#.mlp.experts.down_proj", kExperts, kExpertHidden, {{"layers.#.mlp.experts.*.down_proj", kWidth}}},
};

constexpr ModuleRule kInputNorms[] = {{"layers.#.post_attention_layernorm", "blk.#.ffn_norm", kWidth}};

constexpr ModuleRule kInputAndOutputNorms[] = {
    {"layers.#.post_attention_layernorm", "blk.#.post_attention_norm", kWidth},
    {"layers.#.pre_feedforward_layernorm", "blk.#.ffn_norm", kWidth},
    {"layers.#.post_feedforward_layernorm", "blk.#.post_ffw_norm", kWidth},
};

constexpr ModuleRule kHeadNorms[] = {
    {"layers.#.self_attn.q_norm", "blk.#.attn_q_norm", kHead},
    {"layers.#.self_attn.k_norm", "blk.#.attn_k_norm", kHead},
};

constexpr ModuleRule kGpt2[] = {
    {"wpe", "position_embd", kContext, kWidth},
    {"ln_f", "output_norm", kWidth, kNone, kBias},
    {"h.#.ln_1", "blk.#.attn_norm", kWidth, kNone, kBias},
    {"h.#.attn.c_attn", "blk.#.attn_qkv", kFused, kWidth, kBias | kTransposed},
    {"h.#.attn.c_proj", "blk.#.attn_output", kWidth, kWidth, kBias | kTransposed},
    {"h.#.ln_2", "blk.#.ffn_norm", kWidth, kNone, kBias},
    {"h.#.mlp.c_fc", "blk.#.ffn_up", kHidden, kWidth, kBias | kTransposed},
    {"h.#.mlp.c_proj", "blk.#.ffn_down", kWidth, kHidden, kBias | kTransposed},
};

constexpr Alias kGpt2Aliases[] = {{"n_embd", "hidden_size"},
                                  {"n_head", "num_attention_heads"},
                                  {"n_layer", "num_hidden_layers"},
                                  {"n_positions", "max_position_embeddings"}};

constexpr ModuleRule kBert[] = {
    {"embeddings.token_type_embeddings", "token_types", kTokenTypes, kWidth},
    {"embeddings.position_embeddings", "position_embd", kContext, kWidth},
    {"embeddings.LayerNorm", "token_embd_norm", kWidth, kNone, kBias},
    {"encoder.layer.#.attention.self.query", "blk.#.attn_q", kWidth, kWidth, kBias},
    {"encoder.layer.#.attention.self.key", "blk.#.attn_k", kWidth, kWidth, kBias},
    {"encoder.layer.#.attention.self.value", "blk.#.attn_v", kWidth, kWidth, kBias},
    {"encoder.layer.#.attention.output.dense", "blk.#.attn_output", kWidth, kWidth, kBias},
    {"encoder.layer.#.attention.output.LayerNorm", "blk.#.attn_output_norm", kWidth, kNone, kBias},
    {"encoder.layer.#.intermediate.dense", "blk.#.ffn_up", kHidden, kWidth, kBias},
    {"encoder.layer.#.output.dense", "blk.#.ffn_down", kWidth, kHidden, kBias},
    {"encoder.layer.#.output.LayerNorm", "blk.#.layer_output_norm", kWidth, kNone, kBias},
};

constexpr ModuleRule kBertHead[] = {{"pooler.dense", "cls", kWidth, kWidth, kBias},
                                    {"classifier", "cls.output", kScore, kWidth, kBias}};
constexpr ModuleRule kRobertaHead[] = {{"classifier.dense", "cls", kWidth, kWidth, kBias},
                                       {"classifier.out_proj", "cls.output", kScore, kWidth, kBias}};

constexpr Family bert_family(std::string_view model_type, bool is_roberta) {
  return {.model_type = model_type,
          .architecture = "bert",
          .embedding = "embeddings.word_embeddings",
          .modules = {kBert},
          .defaults = R"({"hidden_size": 768, "intermediate_size": 3072, "num_hidden_layers": 12,
                          "num_attention_heads": 12, "max_position_embeddings": 512, "type_vocab_size": 2,
                          "layer_norm_eps": 1e-12, "pad_token_id": 1})",
          .spelling = {.epsilon = "layer_norm_eps", .gguf_epsilon = "attention.layer_norm_epsilon"},
          .ranking_head = is_roberta ? kRobertaHead : kBertHead,
          .skips_positions = is_roberta};
}

constexpr Family kFamilies[] = {
    {.model_type = "llama",
     .architecture = "llama",
     .modules = {kAttention, kFeedForward, kInputNorms},
     .defaults = R"({"max_position_embeddings": 2048, "rms_norm_eps": 1e-6, "rope_theta": 1e4})",
     .biases = Biases::kBySettings},
    {.model_type = "mistral",
     .architecture = "llama",
     .modules = {kAttention, kFeedForward, kInputNorms},
     .defaults = R"({"max_position_embeddings": 131072, "rms_norm_eps": 1e-6, "rope_theta": 1e4,
                     "num_key_value_heads": 8, "sliding_window": 4096})",
     .windows = Windows::kListedOrEvery},
    {.model_type = "mixtral",
     .architecture = "llama",
     .modules = {kAttention, kFeedForward, kInputNorms},
     .defaults = R"({"max_position_embeddings": 131072, "rms_norm_eps": 1e-5, "rope_theta": 1e6,
                     "num_key_value_heads": 8, "num_local_experts": 8, "num_experts_per_tok": 2})",
     .spelling = {.experts = "num_local_experts", .expert_hidden = "intermediate_size"},
     .windows = Windows::kEveryLayer},
    {.model_type = "qwen2",
     .architecture = "qwen2",
     .modules = {kAttention, kFeedForward, kInputNorms},
     .defaults = R"({"max_position_embeddings": 32768, "rms_norm_eps": 1e-6, "rope_theta": 1e4,
                     "sliding_window": 4096, "max_window_layers": 28})",
     .biases = Biases::kQkv,
     .windows = Windows::kListedOrLast,
     .switches_window = true},
    {.model_type = "qwen3",
     .architecture = "qwen3",
     .modules = {kAttention, kFeedForward, kInputNorms, kHeadNorms},
     .defaults = R"({"max_position_embeddings": 32768, "rms_norm_eps": 1e-6, "rope_theta": 1e4, "head_dim": 128,
                     "sliding_window": 4096, "max_window_layers": 28})",
     .biases = Biases::kAttentionBySetting,
     .windows = Windows::kListedOrLast,
     .switches_window = true},
    {.model_type = "qwen3_moe",
     .architecture = "qwen3moe",
     .modules = {kAttention, kFeedForward, kInputNorms, kHeadNorms},
     .defaults = R"({"max_position_embeddings": 32768, "rms_norm_eps": 1e-6, "rope_theta": 1e4, "sliding_window": 4096,
                     "num_key_value_heads": 4, "num_experts": 128, "num_experts_per_tok": 8,
                     "moe_intermediate_size": 768, "norm_topk_prob": false})",
     .spelling = {.experts = "num_experts"},
     .biases = Biases::kAttentionBySetting,
     .windows = Windows::kEveryLayer,
     .switches_window = true},
    {.model_type = "deepseek_v2",
     .architecture = "deepseek2",
     .modules = {kLatentAttention, kFeedForward, kInputNorms},
     .defaults = R"({"max_position_embeddings": 2048, "rms_norm_eps": 1e-6, "rope_theta": 1e4, "kv_lora_rank": 512,
                     "q_lora_rank": 1536, "qk_nope_head_dim": 128, "qk_rope_head_dim": 64, "v_head_dim": 128,
                     "n_routed_experts": 64, "n_shared_experts": 2, "moe_intermediate_size": 1407,
                     "routed_scaling_factor": 1})",
     .spelling = {.experts = "n_routed_experts"},
     .routing = Routing::kSoftmax},
    {.model_type = "deepseek_v3",
     .architecture = "deepseek2",
     .modules = {kLatentAttention, kFeedForward, kInputNorms, kSelectionBias},
     .defaults = R"({"max_position_embeddings": 4096, "rms_norm_eps": 1e-6, "rope_theta": 1e4, "kv_lora_rank": 512,
                     "q_lora_rank": 1536, "qk_nope_head_dim": 128, "qk_rope_head_dim": 64, "v_head_dim": 128,
                     "n_routed_experts": 256, "n_shared_experts": 1, "moe_intermediate_size": 2048,
                     "routed_scaling_factor": 2.5, "num_experts_per_tok": 8, "first_k_dense_replace": 3,
                     "n_group": 8, "topk_group": 4, "norm_topk_prob": true, "num_mtp_layers": 1})",
     .spelling = {.experts = "n_routed_experts"},
     .routing = Routing::kBiasedSigmoid},
    {.model_type = "gemma3_text",
     .architecture = "gemma3",
     .modules = {kAttention, kFeedForward, kInputAndOutputNorms, kHeadNorms},
     .defaults = R"({"max_position_embeddings": 131072, "rms_norm_eps": 1e-6, "rope_theta": 1e6, "head_dim": 256,
                     "hidden_size": 2304, "intermediate_size": 9216, "num_hidden_layers": 26,
                     "num_attention_heads": 8, "num_key_value_heads": 4, "query_pre_attn_scalar": 256,
                     "sliding_window": 4096, "rope_local_base_freq": 1e4, "tie_word_embeddings": true})",
     .spelling = {.activation = "hidden_activation"},
     .biases = Biases::kAttentionBySetting,
     .norms_minus_one = true},
    {.model_type = "gpt2",
     .architecture = "gpt2",
     .embedding = "wte",
     .modules = {kGpt2},
     .defaults = R"({"n_embd": 768, "n_layer": 12, "n_head": 12, "n_positions": 1024, "layer_norm_epsilon": 1e-5,
                     "tie_word_embeddings": true})",
     .spelling = {"n_embd", "n_inner", "n_layer", "n_head", "n_positions", "layer_norm_epsilon", "activation_function",
                  "attention.layer_norm_epsilon"},
     .aliases = kGpt2Aliases},
    bert_family("bert", false),
    bert_family("roberta", true),
    bert_family("xlm-roberta", true),
};

}  // namespace

Span<const Family> families() { return kFamilies; }
Span<const FusedRule> fused_rules() { return kJoined; }

}  // namespace nf
