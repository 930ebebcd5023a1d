// host/convert/checkpoint_config.cpp: sizes, sliding windows, and the settings that must have their usual values.
#include "host/convert/checkpoint_config.h"

#include "runtime/model/config.h"

namespace nf {
namespace {

constexpr uint32_t kMaxSize = 1 << 24;

// Boolean settings that change the graph, each with the one value that converts.
struct Switch {
  std::string_view key;
  bool usual;
};
constexpr Switch kSwitches[] = {
    {"scale_attn_weights", true}, {"scale_attn_by_inverse_layer_idx", false}, {"add_cross_attention", false},
    {"rope_interleaved", false},  {"use_bidirectional_attention", false},     {"is_causal", true},
    {"rope_interleave", true}};

const Family& family_of(const Json& root) {
  const Json model_type = root["model_type"];
  // The larger Gemma 3 models wrap their language model together with an image encoder.
  const std::string_view name = model_type.string() == "gemma3" ? "gemma3_text" : model_type.string();
  std::string known;
  for (const Family& family : families()) {
    if (family.model_type == name) return family;
    known += (known.empty() ? "" : ", ") + std::string(family.model_type);
  }
  model_type.fail("is " + printable(name) + ", and only these convert: " + known);
}

bool is_named(Activation activation, std::string_view name) {
  if (activation == Activation::kSilu) return name == "silu" || name == "swish";
  if (activation == Activation::kGeluErf) return name == "gelu" || name == "gelu_python";
  return name == "gelu_new" || name == "gelu_pytorch_tanh" || name == "gelu_fast";
}

}  // namespace

void CheckpointConfig::require_switch(const Json& value, bool usual) {
  if (!value.absent() && value.boolean(false) != usual) value.fail(usual ? "must be true" : "must be false");
}

uint32_t CheckpointConfig::size_in(const Json& value) {
  if (value.count() == 0 || value.count() > kMaxSize) value.fail("should be from 1 to " + std::to_string(kMaxSize));
  return value.count();
}

Dyadic CheckpointConfig::positive_in(const Json& value) {
  const Dyadic real = value.real();
  if (real.mantissa <= 0 || abs(real.integer_bits()) > 120) value.fail("should be above 0, and fit a 32-bit float");
  return real;
}

CheckpointConfig::CheckpointConfig(const std::string& path)
    : document_(JsonDocument::read(path)),
      family_(&family_of(document_.root())),
      defaults_(std::string(family_->defaults), "the default for config.json") {
  for (const Architecture& row : is_encoder() ? Span<const Architecture>(kEncoders) : kArchitectures) {
    if (row.name == family_->architecture) architecture_ = &row;
  }
  const CheckpointConfig& config = *this;
  const Spelling& spelling = family_->spelling;
  const auto size_or = [&](std::string_view name, uint32_t fallback) {
    return config[name].found() ? size_in(config[name]) : fallback;
  };
  layers_ = size_in(config[spelling.layers]);
  width_ = size_in(config[spelling.width]);
  hidden_ = size_or(spelling.hidden, 4 * width_);
  heads_ = size_in(config[spelling.heads]);
  kv_heads_ = size_or("num_key_value_heads", heads_);
  head_size_ = rope_size_ = value_size_ = size_or("head_dim", width_ / heads_);
  context_ = size_in(config[spelling.context]);
  if (architecture_->mixer == MixerKind::kMla) read_mla();
  if (!spelling.experts.empty()) read_experts();
  check_graph();
  refuse_unknown_settings();
  gguf::Writer trial;
  put_keys(trial);
}

Json CheckpointConfig::operator[](std::string_view key) const {
  const Json root = document_.root();
  for (const auto& [name, alias] : family_->aliases) {
    if (key == name && root[alias].found()) return root[alias];
  }
  const Json own = wraps_text_model() ? root["text_config"] : root;
  if (!own[key].absent()) return own[key];
  const bool of_whole_model =
      key.ends_with("_token_id") || key == "tie_word_embeddings" || key == "quantization_config";
  if (of_whole_model && !root[key].absent()) return root[key];
  return defaults_.root()[key].absent() ? own[key] : defaults_.root()[key];
}

uint64_t CheckpointConfig::length_of(Side side) const {
  switch (side) {
    case Side::kWidth:
      return width_;
    case Side::kHidden:
      return hidden_;
    case Side::kHead:
      return head_size_;
    case Side::kHeads:
      return heads_;
    case Side::kQueries:
      return uint64_t{heads_} * head_size_;
    case Side::kKeys:
      return uint64_t{kv_heads_} * head_size_;
    case Side::kFused:
      return length_of(Side::kQueries) + 2 * length_of(Side::kKeys);
    case Side::kContext:
      return context_;
    case Side::kExperts:
      return experts_;
    case Side::kExpertHidden:
      return expert_hidden_;
    case Side::kSharedHidden:
      return uint64_t{shared_experts_} * expert_hidden_;
    case Side::kQueryRank:
      return query_rank_;
    case Side::kLatent:
      return kv_rank_;
    case Side::kLatentAndRope:
      return kv_rank_ + rope_size_;
    case Side::kNopeKey:
      return head_size_ - rope_size_;
    case Side::kValue:
      return value_size_;
    case Side::kValues:
      return uint64_t{heads_} * value_size_;
    case Side::kTokenTypes:
      return size_in((*this)["type_vocab_size"]);
    case Side::kScore:
      return 1;
    default:
      return 0;
  }
}

bool CheckpointConfig::has(Where where, uint32_t layer) const {
  const bool routed = experts_ != 0 && layer >= dense_layers_;
  switch (where) {
    case Where::kDense:
      return !routed;
    case Where::kRouted:
      return routed;
    case Where::kShared:
      return routed && shared_experts_ != 0;
    case Where::kWholeQuery:
      return query_rank_ == 0;
    case Where::kCompressedQuery:
      return query_rank_ != 0;
    default:
      return true;
  }
}

bool CheckpointConfig::has_bias(const ModuleRule& rule) const {
  const Biases biases = family_->biases;
  if (rule.gguf.starts_with("blk.#.ffn")) return biases == Biases::kBySettings && (*this)["mlp_bias"].boolean(false);
  if (biases == Biases::kQkv) return !rule.gguf.ends_with("attn_output");
  return biases != Biases::kNone && (*this)["attention_bias"].boolean(false);
}

void CheckpointConfig::check_graph() const {
  const CheckpointConfig& config = *this;
  const Spelling& spelling = family_->spelling;
  if (layers_ > Config::kMaxLayers) config[spelling.layers].fail("is over " + std::to_string(Config::kMaxLayers));
  if (heads_ % kv_heads_ != 0) config[spelling.heads].fail("is not a multiple of the number of key-value heads");
  if (kv_rank_ == 0 && !config["head_dim"].found() && width_ % heads_ != 0)
    config[spelling.heads].fail("does not divide the width");
  if (config["quantization_config"].found()) {
    config["quantization_config"].fail("marks a checkpoint that is already quantised: convert the original");
  }
  if (config["attn_logit_softcapping"].found()) config["attn_logit_softcapping"].fail("is not supported");
  if (config["per_layer_config"].size() != 0) config["per_layer_config"].fail("is not supported");
  if (is_encoder()) {
    for (const char* name : {"is_decoder", "is_causal", "add_cross_attention"}) require_switch(config[name], false);
    if (const Json positions = config["position_embedding_type"]; positions.string("absolute") != "absolute") {
      positions.fail("is " + printable(positions.string()) + ", and only absolute converts");
    }
  } else {
    for (const Switch& setting : kSwitches) require_switch(config[setting.key], setting.usual);
  }
  if (const Json name = config[spelling.activation];
      name.found() && !is_named(architecture_->activation, name.string())) {
    name.fail("is " + printable(name.string()) + ", which GGUF's " + architecture_->name + " cannot express");
  }
  const uint32_t scalar = layers_ == architecture_->wide_scale_layers ? width_ / heads_ : head_size_;
  if (config["query_pre_attn_scalar"].count(scalar) != scalar) {
    config["query_pre_attn_scalar"].fail("must be " + std::to_string(scalar) + " in a GGUF model of this shape");
  }
}

// The window of some layer, in an architecture that has none in GGUF; otherwise 0.
uint32_t CheckpointConfig::unapplied_window() const {
  const CheckpointConfig& config = *this;
  const Windows windows = family_->windows;
  if (windows == Windows::kNone || !config["sliding_window"].found()) return 0;
  if (family_->switches_window && !config["use_sliding_window"].boolean(false)) return 0;
  bool slides = true;
  if (windows != Windows::kEveryLayer && config["layer_types"].found()) {
    slides = false;
    for (const Json& type : config["layer_types"]) slides = slides || type.string() != "full_attention";
  } else if (windows == Windows::kListedOrLast) {
    slides = config["max_window_layers"].count(0) < layers_;
  }
  return slides ? size_in(config["sliding_window"]) : 0;
}

// One layer in this many has full attention, so it is 1 if no layer has a sliding window.
uint32_t CheckpointConfig::window_period() const {
  const CheckpointConfig& config = *this;
  if (architecture_->window_period == 0) return 1;
  uint32_t period = config["sliding_window_pattern"].count(architecture_->window_period);
  if (const Json types = config["layer_types"]; types.found()) {
    period = 1;
    while (period <= layers_ && types.at(period - 1).string() != "full_attention") ++period;
    for (uint32_t layer = 0; layer < layers_; ++layer) {
      if (types.at(layer).string() != ((layer + 1) % period == 0 ? "full_attention" : "sliding_attention")) {
        types.fail("should repeat some sliding layers and then a full one");
      }
    }
  }
  if (period == 0) config["sliding_window_pattern"].fail("should not be 0");
  return period;
}

void CheckpointConfig::put_window(gguf::Writer& writer) const {
  const uint32_t period = window_period();
  if (period == 1) return;
  writer.put_count(key("attention.sliding_window"), size_in((*this)["sliding_window"]));
  if (period != architecture_->window_period) writer.put_count(key("attention.sliding_window_pattern"), period);
}

void CheckpointConfig::put_keys(gguf::Writer& writer) const {
  const CheckpointConfig& config = *this;
  writer.put_text("general.architecture", family_->architecture);
  // A sliding window changes nothing within its own length, so the key caps the context there.
  const uint32_t window = unapplied_window();
  if (!is_encoder())
    writer.put_count(key("context_length"), window != 0 ? min(scaled_context(), window) : scaled_context());
  if (window != 0) writer.put_count(key("attention.sliding_window"), window);
  writer.put_count(key("block_count"), layers_);
  writer.put_count(key("embedding_length"), width_);
  writer.put_count(key("feed_forward_length"), hidden_);
  writer.put_count(key("attention.head_count"), heads_);
  // GGUF describes an MLA cache as one KV head.
  if (!is_encoder()) {
    writer.put_count(key("attention.head_count_kv"), kv_rank_ != 0 ? 1 : kv_heads_);
    writer.put_count(key("attention.key_length"), kv_rank_ != 0 ? kv_rank_ + rope_size_ : head_size_);
    writer.put_count(key("attention.value_length"), kv_rank_ != 0 ? kv_rank_ : head_size_);
  }
  if (kv_rank_ != 0) put_mla(writer);
  if (experts_ != 0) put_experts(writer);
  writer.put_real(key(family_->spelling.gguf_epsilon), positive_in(config[family_->spelling.epsilon]));
  if (architecture_->positions != Positions::kLearned) put_rope(writer);
  if (architecture_->window_period == 0) return;
  put_window(writer);
  if (const Json cap = config["final_logit_softcapping"]; cap.found()) {
    if (wraps_text_model()) cap.fail("must be null: transformers applies it in gemma3_text, and not in gemma3");
    writer.put_real(key("final_logit_softcapping"), positive_in(cap));
  }
}

}  // namespace nf
