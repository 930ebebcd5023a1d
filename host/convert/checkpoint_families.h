// host/convert/checkpoint_families.h: the Hugging Face model types that convert, as tables of names.
#pragma once

#include <string_view>

#include "fixedpoint/span.h"

namespace nf {

// A dimension of a tensor, in terms of the configuration.
enum class Side : uint8_t {
  kNone,
  kWidth,
  kHidden,
  kHead,
  kHeads,
  kQueries,
  kKeys,
  kFused,
  kVocabulary,
  kContext,
  kExperts,
  kExpertHidden,
  kSharedHidden,
  kQueryRank,
  kLatent,
  kLatentAndRope,
  kNopeKey,  // one MLA head's key, without its RoPE part
  kValue,    // one MLA head's value
  kValues,
  kTokenTypes,
  kScore,  // a reranker has one
};

// The layers that have a module.
enum class Where : uint8_t { kAll, kDense, kRouted, kShared, kWholeQuery, kCompressedQuery };

// A module's ".weight", and perhaps its ".bias". A '#' in a name stands for each layer's number, and a '*' for
// that of each matrix in a stack.
struct ModuleRule {
  // With kBare, the names are those of one tensor, and take no ending.
  enum Trait : uint8_t { kBias = 1, kOptionalBias = 2, kTransposed = 4, kRotated = 8, kBare = 16 };

  std::string_view stored;  // after the family's prefix
  std::string_view gguf;
  Side outputs;
  Side inputs = Side::kNone;  // none for a norm
  int traits = 0;
  Where where = Where::kAll;
  Side stack = Side::kNone;
};

// A fused tensor that holds one or two matrices for each expert or head, and the modules that it splits into.
struct FusedRule {
  struct Part {
    std::string_view module;
    Side outputs = Side::kNone;
  };

  std::string_view stored;
  Side stack;
  Side inputs;
  Part parts[2];
};

// What config.json calls each setting.
struct Spelling {
  std::string_view width = "hidden_size";
  std::string_view hidden = "intermediate_size";
  std::string_view layers = "num_hidden_layers";
  std::string_view heads = "num_attention_heads";
  std::string_view context = "max_position_embeddings";
  std::string_view epsilon = "rms_norm_eps";
  std::string_view activation = "hidden_act";
  std::string_view gguf_epsilon = "attention.layer_norm_rms_epsilon";
  std::string_view experts{};  // empty for a family that has none
  std::string_view expert_hidden = "moe_intermediate_size";
};

enum class Routing : uint8_t {
  kNormalisedSoftmax,  // the only kind that GGUF has outside deepseek2
  kSoftmax,
  kBiasedSigmoid,
};

// The optional biases that transformers builds. It drops any other that a checkpoint holds.
enum class Biases : uint8_t {
  kNone,
  kQkv,
  kAttentionBySetting,  // attention_bias
  kBySettings,          // that, and mlp_bias
};

// The layers that have the sliding_window, in a family whose GGUF architecture has none.
enum class Windows : uint8_t {
  kNone,
  kEveryLayer,
  kListedOrEvery,  // by layer_types, if there are any
  kListedOrLast,   // likewise, or else those from max_window_layers on
};

// Another name for a setting, which transformers prefers to the usual one.
struct Alias {
  std::string_view name;
  std::string_view alias;
};

struct Family {
  std::string_view model_type;
  std::string_view architecture;  // its name in GGUF, and in runtime/model/architecture.h
  std::string_view embedding = "embed_tokens";
  Span<const ModuleRule> modules[4];
  // What transformers assumes for a key that config.json leaves out, as JSON.
  std::string_view defaults;
  Spelling spelling{};
  Span<const Alias> aliases{};
  Biases biases = Biases::kNone;
  Windows windows = Windows::kNone;
  bool switches_window = false;  // by use_sliding_window
  bool norms_minus_one = false;
  Routing routing = Routing::kNormalisedSoftmax;
  Span<const ModuleRule> ranking_head{};  // an encoder's
  bool skips_positions = false;           // those up to the padding token's id, as in RoBERTa
};

// Removed from the front of a stored name, in this order.
inline constexpr std::string_view kStoredPrefixes[] = {"transformer.", "model.", "language_model.",
                                                       "model.",       "bert.",  "roberta."};
// Mixtral's and early BERT's words inside a stored name, and the others' for the same thing.
inline constexpr std::string_view kStoredSynonyms[][2] = {{".block_sparse_moe.", ".mlp."},
                                                          {".w1.", ".gate_proj."},
                                                          {".w2.", ".down_proj."},
                                                          {".w3.", ".up_proj."},
                                                          {"LayerNorm.gamma", "LayerNorm.weight"},
                                                          {"LayerNorm.beta", "LayerNorm.bias"}};
// Not part of the language model: old buffers by the ends of their names, and image encoders by the starts.
inline constexpr std::string_view kIgnoredEndings[] = {"rotary_emb.inv_freq", ".attn.bias", ".attn.masked_bias",
                                                       "embeddings.position_ids", "embeddings.token_type_ids"};
inline constexpr std::string_view kIgnoredStarts[] = {"vision_tower.", "multi_modal_projector."};
// The starts of an encoder's heads that only served its pre-training.
inline constexpr std::string_view kUnusedHeads[] = {"pooler.", "cls.", "lm_head."};

Span<const Family> families();
Span<const FusedRule> fused_rules();

}  // namespace nf
