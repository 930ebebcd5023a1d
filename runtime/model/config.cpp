// runtime/model/config.cpp: reads and checks a model's metadata, and describes each layer.
#include "runtime/model/config.h"

#include "fixedpoint/elementary.h"
#include "runtime/model/key_reader.h"
#include "runtime/model/known_keys.h"

namespace nf {
namespace {

#ifdef NF_ARCHITECTURES
static_assert(!any_name(NF_ARCHITECTURES,
                        [](Text name) {
                          return !any_architecture([name](const Architecture& known) { return name == known.name; });
                        }),
              "NF_ARCHITECTURES lists a name that is not in kArchitectures or kEncoders");
#endif

bool is_mla(const Config& config) { return kMlaBuilt && config.architecture->mixer == MixerKind::kMla; }

// Firmware links only the mixers that it can reach from here.
const Mixer& mixer_of(MixerKind kind) {
  if (kMlaBuilt && kind == MixerKind::kMla) return kMla;
  if (kCosmosBuilt && kind == MixerKind::kCosmos) return kCosmos;
  return kAttention;
}

const Mixer* recurrent_mixer_of(MixerKind kind) {
  if (kShortConvBuilt && kind == MixerKind::kShortConv) return &kShortConv;
  return kDeltaRuleBuilt && kind == MixerKind::kDeltaRule ? &kDeltaRule : nullptr;
}

bool is_last_of(uint32_t period, uint32_t index) { return period != 0 && (index + 1) % period == 0; }

uint32_t size_at(const gguf::Entry& list, uint32_t index, uint32_t otherwise) {
  return list.found() ? static_cast<uint32_t>(list.integer(index)) : otherwise;
}

bool is_recurrent(const Config& config, uint32_t index) {
  if (!kRecurrenceBuilt || config.recurrent_mixer == nullptr) return false;
  if (config.recurrent_pattern.found()) return config.recurrent_pattern.bits(index) != 0;
  if (config.attention_period != 0) return !is_last_of(config.attention_period, index);
  return size_at(config.kv_head_counts, index, 1) == 0;
}

// For a layer with no cache of its own: the last that has one and is of its kind, or kOwnCache if there is none.
uint32_t lender_of(const Config& config, uint32_t index) {
  for (uint32_t lender = config.caching_layers; lender-- > 0;) {
    if (config.has_window(lender) == config.has_window(index)) return lender;
  }
  return LayerSpec::kOwnCache;
}

void read_layers(KeyReader& keys, Config& config) {
  const Architecture& architecture = *config.architecture;
  config.context_length = min(keys.size("context_length", UINT32_MAX), Config::kMaxContext);
  config.layers = config.stored_layers = keys.size("block_count", Config::kMaxLayers);
  config.width = keys.size("embedding_length", kMaxColumns);
  config.layer = {.mixer = &mixer_of(architecture.mixer),
                  .feed_forward = &kDenseFfn,
                  .post_norms = architecture.post_norms,
                  .qk_norms = architecture.qk_norms,
                  .activation = architecture.activation,
                  .gated = architecture.gated};
  kDenseFfn.read_keys(keys, config);
  config.layer.heads = keys.size("attention.head_count", config.width);
  config.layer.mixer->branch.read_keys(keys, config);
  config.recurrent_mixer = recurrent_mixer_of(architecture.mixer);
  if (kRecurrenceBuilt && config.recurrent_mixer != nullptr) config.recurrent_mixer->branch.read_keys(keys, config);
  if (kExpertsBuilt && architecture.experts != Experts::kNever) kMixtureOfExperts.read_keys(keys, config);
  if (config.has(kLayerEmbeddings)) kLayerEmbedding.read_keys(keys, config);
  config.caching_layers = config.layers;
}

void read_window_heads(KeyReader& keys, Config& config) {
  keys.size("attention.sliding_window", UINT32_MAX);
  keys.require("attention.sliding_window_pattern");
  config.window_pattern = keys.flags("attention.sliding_window_pattern", config.layers);
  config.window_head = {keys.size("attention.key_length_swa", config.max_head_size()),
                        keys.size("attention.value_length_swa", config.max_head_size())};
}

void read_shared_cache(KeyReader& keys, Config& config) {
  config.caching_layers -= keys.size_or_zero("attention.shared_kv_layers", config.layers - 1);
  for (uint32_t index = config.caching_layers; index < config.layers; ++index) {
    if (lender_of(config, index) != LayerSpec::kOwnCache) continue;
    keys.fail({.code = Code::kMalformed,
               .what = "attention.shared_kv_layers leaves layer {a} with no cache of its kind to read",
               .a = index});
  }
}

void read_window(KeyReader& keys, Config& config) {
  config.window = keys.count("attention.sliding_window", 0);
  if (config.has(kWindowHeads)) return read_window_heads(keys, config);
  config.window_period = keys.count("attention.sliding_window_pattern", config.architecture->window_period);
  if (config.has(kSlidingWindow)) return;
  if (config.window != 0 && config.window < config.context_length) {
    keys.fail(
        {Code::kUnsupported, "attention.sliding_window is not supported in a {name} model", config.architecture->name});
  }
  config.unapplied_window = config.window;
  config.window = 0;
}

void read_yarn(KeyReader& keys, Config& config) {
  RopeConfig& rope = config.ropes[Config::kFullRope];
  rope.original_context = keys.size("rope.scaling.original_context_length", UINT32_MAX, config.context_length);
  rope.fast_turns = keys.positive("rope.scaling.yarn_beta_fast", rope.fast_turns, -16, 16);
  rope.slow_turns = keys.positive("rope.scaling.yarn_beta_slow", rope.slow_turns, -16, 16);
  if (log2(rope.factor) == 0) return;
  // Arithmetic version 1 rounds the ends of the ramp in the other families, so their files cannot turn that off.
  rope.truncate = keys.flag("rope.scaling.yarn_truncate", !config.has(kUntruncatedYarn));
  if (!rope.truncate && !config.has(kUntruncatedYarn)) {
    keys.fail({Code::kUnsupported, "{name} is false, which is not supported", "rope.scaling.yarn_truncate"});
  }
  keys.expect_near("rope.scaling.yarn_ext_factor", {1, 0});
}

void read_window_rope(KeyReader& keys, Config& config) {
  const RopeConfig& full = config.ropes[Config::kFullRope];
  RopeConfig& rope = config.ropes[Config::kWindowRope];
  rope.size = config.window != 0 ? full.size : 0;
  if (config.has(kWindowHeads))
    rope.size = keys.size("rope.dimension_count_swa", config.window_head.key_size, config.window_head.key_size);
  if (rope.size % 2 != 0) keys.fail({Code::kMalformed, "rope.dimension_count_swa is odd"});
  rope.base = keys.positive("rope.freq_base_swa", rope.base, 1, 64);
  rope.amplitude = full.amplitude;
}

// Other engines choose the divisors by the size of the context or of the sequence, and so change earlier results.
void read_long_rope(KeyReader& keys, Config& config, bool wanted) {
  const uint32_t original = keys.size("rope.scaling.original_context_length", UINT32_MAX, config.context_length);
  if (original >= config.context_length) return;
  config.long_rope = wanted;
  if (!wanted) config.context_length = config.short_rope_limit = original;
}

void read_rope(KeyReader& keys, Config& config) {
  if (config.architecture->positions == Positions::kLearned) return;
  if (!is_mla(config))
    config.layer.rope_size = keys.size("rope.dimension_count", config.layer.key_size, config.layer.key_size);
  if (config.layer.rope_size % 2 != 0) keys.fail({Code::kMalformed, "rope.dimension_count is odd"});
  if (config.architecture->nope_period != 0) config.rope_pattern = keys.flags("attention.rope_pattern", config.layers);

  RopeConfig& rope = config.ropes[Config::kFullRope];
  rope.size = config.layer.rope_size;
  rope.amplitude = keys.positive("rope.scaling.attn_factor", rope.amplitude, -4, 4);
  rope.base = keys.positive("rope.freq_base", rope.base, 1, 64);
  if (config.has(kOwnWindowRope)) read_window_rope(keys, config);
  if (config.has(kRopeSections)) keys.ignore("rope.dimension_sections", "n_deepstack_layers");
  if (config.has(kKeyedScales) && !keys.flag("rope.scaling.finetuned", true)) rope.size = config.layer.rope_size = 0;

  // Each is read below if the type of scaling uses it.
  keys.ignore("rope.scaling.factor", "rope.scale_linear", "rope.scaling.original_context_length",
              "rope.scaling.yarn_beta_fast", "rope.scaling.yarn_beta_slow", "rope.scaling.yarn_truncate",
              "rope.scaling.yarn_ext_factor");
  const Text type = keys.text("rope.scaling.type", "linear");
  if (type == "none") return;
  rope.yarn = type == "yarn";
  if (!rope.yarn && type != "linear")
    keys.fail({Code::kUnsupported, "rope scaling of type '{name}' is not supported", type});
  const Text factor = keys.has("rope.scaling.factor") ? "rope.scaling.factor" : "rope.scale_linear";
  rope.factor = keys.positive_or_zero(factor, rope.factor, -8, 20);
  if (rope.yarn) read_yarn(keys, config);
}

Dyadic square_root(uint32_t n, int sign) { return exp2(sign * log2({n, 0}) / 2); }

// Returns the scale of the scores.
Dyadic read_keyed_scales(KeyReader& keys, Config& config, Dyadic usual) {
  const auto factor_at = [&keys](Text key) { return to_factor(keys.positive_or_zero(key, {1, 0}, -9, 9)); };
  config.embedding_scale = factor_at("embedding_scale");
  config.branch_scale = factor_at("residual_scale");
  const Dyadic divisor = factor_at("logit_scale");
  config.output_scale = reciprocal(divisor.mantissa);
  config.output_scale.exponent -= divisor.exponent;
  return keys.positive_or_zero("attention.scale", usual, -16, 4);
}

// Such a model sharpens attention through its queries, and so takes back part or all of what YaRN does to that end.
void read_query_temperature(KeyReader& keys, Config& config) {
  config.query_temperature = keys.positive_or_zero("attention.temperature_scale", {}, -16, 1);
  config.original_context = keys.size("rope.scaling.original_context_length", UINT32_MAX, config.context_length);
  RopeConfig& rope = config.ropes[Config::kFullRope];
  const Dyadic share = keys.positive_or_zero("rope.scaling.yarn_log_multiplier", {}, -16, 2);
  if (share.mantissa == 0 || !rope.yarn || rope.factor.integer_bits() <= 0) return;
  const int64_t growth = (share * Dyadic{ln(rope.factor) / 10, 0}).to_fixed(0);
  rope.amplitude = rope.amplitude * exp2(-log2({(int64_t{1} << kLogBits) + growth, -kLogBits}));
}

// YaRN sharpens attention by a factor that grows with the log of its own. That scales the rotated values; under
// MLA, where most values are not rotated, it scales the scores instead or as well.
void read_scales(KeyReader& keys, Config& config) {
  RopeConfig& rope = config.ropes[Config::kFullRope];
  const bool wide = config.layers == config.architecture->wide_scale_layers;
  Dyadic scale = square_root(wide ? config.width / config.layer.heads : config.layer.key_size, -1);
  if (rope.yarn && rope.factor.integer_bits() > 0) {
    const int64_t log_factor = ln(rope.factor);
    const Dyadic slope =
        is_mla(config) ? keys.positive_or_zero("rope.scaling.yarn_log_multiplier", {}, -16, 1) : Dyadic{};
    const int64_t growth = slope.mantissa != 0 ? (slope * Dyadic{log_factor, 0}).to_fixed(0) : log_factor / 10;
    const Dyadic sharpness = rope.amplitude * Dyadic{(int64_t{1} << kLogBits) + growth, -kLogBits};
    if (slope.mantissa == 0) rope.amplitude = sharpness;
    if (is_mla(config)) scale = scale * sharpness * sharpness;
  } else if (is_mla(config) && (log2(rope.factor) != 0 || log2(rope.amplitude) != 0)) {
    keys.fail({Code::kUnsupported, "latent attention supports no rope scaling but YaRN with a factor of 1 or more"});
  }
  if (config.has(kQueryTemperature)) read_query_temperature(keys, config);
  // Converters fill this key from a setting that replaces the amplitude, or from one that multiplies it, and do not say
  // which. Only where it equals the amplitude do transformers and llama.cpp agree for both.
  keys.expect_near("rope.scaling.yarn_attn_factor", rope.amplitude);
  if (config.architecture->scaled_embedding) config.embedding_scale = to_factor(square_root(config.width, 1));
  if (config.has(kKeyedScales)) scale = read_keyed_scales(keys, config, scale);
  if (config.has(kNormalisedValues)) scale = {1, 0};
  config.layer.score_scale = to_factor(scale * Dyadic{kLog2E, -kUnitBits});
}

// A pooling_type that is not known counts as none, since a decoder generates whatever it says.
void read_pooling(KeyReader& keys, Config& config) {
  const gguf::Entry type = keys.find("pooling_type");
  if (type.found() && !type.is_array && type.is_integer() && type.bits() <= static_cast<uint8_t>(Pooling::kRank))
    config.pooling = static_cast<Pooling>(type.bits());
  // The tensors themselves give these sizes.
  if (config.has(kRankingHead)) keys.ignore("classifier.output_labels");
  if (config.has(kDenseLayers))
    keys.ignore("dense_2_feat_in", "dense_2_feat_out", "dense_3_feat_in", "dense_3_feat_out");
}

}  // namespace

bool Config::has_window(uint32_t index) const {
  if (has(kWindowHeads)) return window_pattern.found() && window_pattern.bits(index) != 0;
  return kWindowsBuilt && window != 0 && !is_last_of(window_period, index);
}

LayerSpec Config::describe(uint32_t index) const {
  LayerSpec spec = layer;
  if (has(kSharedCache) && index >= caching_layers) spec.cache_layer = lender_of(*this, index);
  if (has(kSizesByLayer)) {
    spec.kv_heads = size_at(kv_head_counts, min(index, spec.cache_layer), spec.kv_heads);
    spec.hidden = size_at(hidden_sizes, index, spec.hidden);
  }
  const bool has_rope =
      rope_pattern.found() ? rope_pattern.bits(index) != 0 : !is_last_of(architecture->nope_period, index);
  if (spec.rope_size != 0 && has_rope) spec.rope = kFullRope;
  if (has_window(index)) {
    spec.window = min(window, kMaxContext);
    if (has(kOwnWindowRope)) spec.rope = kWindowRope, spec.rope_size = ropes[kWindowRope].size;
    if (has(kWindowHeads)) spec.key_size = window_head.key_size, spec.value_size = window_head.value_size;
  }
  if (is_recurrent(*this, index)) spec.mixer = recurrent_mixer;
  if (kExpertsBuilt && experts.count != 0 && index >= experts.first_layer) {
    spec.feed_forward = has(kDenseBesideExperts) ? &kDenseAndExperts : &kMixtureOfExperts;
    if (!has(kDenseBesideExperts)) spec.hidden = experts.shared_hidden;
  }
  return spec;
}

Status Config::read(const gguf::File& file, uint32_t embedding_rows, Poll poll, bool wants_long_rope) {
  *this = {.vocabulary = embedding_rows};
  gguf::Keys general(file, "general");
  const Text name = general.text("architecture");
  NF_TRY(general.status());
  architecture = find_architecture(name);
  if (architecture == nullptr) return {Code::kUnsupported, "the architecture '{name}' is not supported", name};
  if (!is_built(*architecture)) return {Code::kUnsupported, "this build leaves out the architecture '{name}'", name};

  KeyReader keys(file, name, poll);
  read_layers(keys, *this);
  read_window(keys, *this);
  if (has(kSharedCache)) read_shared_cache(keys, *this);
  read_rope(keys, *this);
  if (has(kLongRope)) read_long_rope(keys, *this, wants_long_rope);
  if (keys.flag("attention.causal", !is_encoder()) == is_encoder()) {
    keys.fail({Code::kUnsupported, is_encoder() ? "attention.causal is true, which is not supported in an encoder"
                                                : "attention.causal is false: this model does not generate text"});
  }
  if (kPoolingBuilt) read_pooling(keys, *this);
  if (const Text layout = keys.text("tensor_data_layout", "reference");
      layout != "reference" && layout != "Meta AI original pth") {
    keys.fail({Code::kUnsupported, "tensor_data_layout is '{name}', which is not supported", layout});
  }
  const Text epsilon_key =
      architecture->layer_norms ? "attention.layer_norm_epsilon" : "attention.layer_norm_rms_epsilon";
  keys.require(epsilon_key);
  epsilon = keys.positive_or_zero(epsilon_key, {}, -150, 16);
  logit_cap = keys.positive_or_zero("final_logit_softcapping", {}, -4, 11);
  read_scales(keys, *this);
  NF_TRY(keys.status());
  return refuse_unknown_keys(keys);
}

}  // namespace nf
