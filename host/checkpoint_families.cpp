// host/checkpoint_families.cpp: the rows.
#include "host/checkpoint_families.h"

namespace nf {
namespace {

using enum Side;
using enum ModuleRule::Trait;

constexpr ModuleRule kGatedDecoder[] = {
    {"norm", "output_norm", kWidth},
    {"layers.#.input_layernorm", "blk.#.attn_norm", kWidth},
    {"layers.#.self_attn.q_proj", "blk.#.attn_q", kQueries, kWidth, kOptionalBias | kRotated},
    {"layers.#.self_attn.k_proj", "blk.#.attn_k", kKeys, kWidth, kOptionalBias | kRotated},
    {"layers.#.self_attn.v_proj", "blk.#.attn_v", kKeys, kWidth, kOptionalBias},
    {"layers.#.self_attn.o_proj", "blk.#.attn_output", kWidth, kQueries, kOptionalBias},
    {"layers.#.mlp.gate_proj", "blk.#.ffn_gate", kHidden, kWidth, kOptionalBias},
    {"layers.#.mlp.up_proj", "blk.#.ffn_up", kHidden, kWidth, kOptionalBias},
    {"layers.#.mlp.down_proj", "blk.#.ffn_down", kWidth, kHidden, kOptionalBias},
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

constexpr Family kFamilies[] = {
    {.model_type = "llama",
     .architecture = "llama",
     .modules = {kGatedDecoder, kInputNorms},
     .defaults = R"({"max_position_embeddings": 2048, "rms_norm_eps": 1e-6, "rope_theta": 1e4})"},
    {.model_type = "mistral",
     .architecture = "llama",
     .modules = {kGatedDecoder, kInputNorms},
     .defaults = R"({"max_position_embeddings": 131072, "rms_norm_eps": 1e-6, "rope_theta": 1e4,
                     "num_key_value_heads": 8, "use_sliding_window": true, "sliding_window": 4096})"},
    {.model_type = "qwen2",
     .architecture = "qwen2",
     .modules = {kGatedDecoder, kInputNorms},
     .defaults = R"({"max_position_embeddings": 32768, "rms_norm_eps": 1e-6, "rope_theta": 1e4,
                     "sliding_window": 4096, "max_window_layers": 28})"},
    {.model_type = "qwen3",
     .architecture = "qwen3",
     .modules = {kGatedDecoder, kInputNorms, kHeadNorms},
     .defaults = R"({"max_position_embeddings": 32768, "rms_norm_eps": 1e-6, "rope_theta": 1e4, "head_dim": 128,
                     "sliding_window": 4096, "max_window_layers": 28})"},
    {.model_type = "gemma3_text",
     .architecture = "gemma3",
     .modules = {kGatedDecoder, kInputAndOutputNorms, kHeadNorms},
     .defaults = R"({"max_position_embeddings": 131072, "rms_norm_eps": 1e-6, "rope_theta": 1e6, "head_dim": 256,
                     "hidden_size": 2304, "intermediate_size": 9216, "num_hidden_layers": 26,
                     "num_attention_heads": 8, "num_key_value_heads": 4, "query_pre_attn_scalar": 256,
                     "sliding_window": 4096, "rope_local_base_freq": 1e4, "tie_word_embeddings": true})",
     .spelling = {.activation = "hidden_activation"},
     .norms_lack_one = true},
    {.model_type = "gpt2",
     .architecture = "gpt2",
     .embedding = "wte",
     .modules = {kGpt2},
     .defaults = R"({"n_embd": 768, "n_layer": 12, "n_head": 12, "n_positions": 1024, "layer_norm_epsilon": 1e-5,
                     "tie_word_embeddings": true})",
     .spelling = {"n_embd", "n_inner", "n_layer", "n_head", "n_positions", "layer_norm_epsilon", "activation_function",
                  "attention.layer_norm_epsilon"}},
};

}  // namespace

Span<const Family> families() { return kFamilies; }

}  // namespace nf
