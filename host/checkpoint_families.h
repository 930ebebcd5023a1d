// host/checkpoint_families.h: the Hugging Face model types that convert, as tables of names.
#pragma once

#include <string_view>

#include "fixedpoint/span.h"

namespace nf {

// The length of one side of a tensor, in terms of the configuration.
enum class Side : uint8_t { kNone, kWidth, kHidden, kHead, kQueries, kKeys, kFused, kVocabulary, kContext };

// A module's ".weight", and perhaps its ".bias". A '#' in a name stands for each layer's number.
struct ModuleRule {
  enum Trait : uint8_t { kBias = 1, kOptionalBias = 2, kTransposed = 4, kRotated = 8 };

  std::string_view stored;  // after the family's prefix
  std::string_view gguf;
  Side outputs;
  Side inputs = Side::kNone;  // none for a norm
  int traits = 0;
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
};

struct Family {
  std::string_view model_type;
  std::string_view architecture;  // its name in GGUF, and in runtime/architecture.h
  std::string_view embedding = "embed_tokens";
  Span<const ModuleRule> modules[3];
  // What transformers assumes for a key that config.json leaves out, as JSON.
  std::string_view defaults;
  Spelling spelling{};
  bool norms_lack_one = false;
};

// Removed from the front of a stored name, in this order.
inline constexpr std::string_view kStoredPrefixes[] = {"transformer.", "model.", "language_model.", "model."};
// Not part of the language model: old buffers by the ends of their names, and image encoders by the starts.
inline constexpr std::string_view kIgnoredEndings[] = {"rotary_emb.inv_freq", ".attn.bias", ".attn.masked_bias"};
inline constexpr std::string_view kIgnoredStarts[] = {"vision_tower.", "multi_modal_projector."};

Span<const Family> families();

}  // namespace nf
