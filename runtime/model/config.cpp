// runtime/model/config.cpp: reads and checks a model's metadata.
#include "runtime/model/config.h"

#include "fixedpoint/elementary.h"
#include "gguf/keys.h"
#include "runtime/model/known_keys.h"
#include "simd/attention/kv_head.h"
#include "simd/product/matrix.h"

namespace nf {
namespace {

#ifdef NF_ARCHITECTURES
static_assert(!any_name(NF_ARCHITECTURES,
                        [](Text name) {
                          for (const Architecture& known : kArchitectures) {
                            if (name == known.name) return false;
                          }
                          return true;
                        }),
              "NF_ARCHITECTURES lists a name that is not in kArchitectures");
#endif

// Keys with their ranges. One that is never looked up is refused, unless known_keys.cpp knows it to change nothing.
class Settings : public gguf::Keys {
 public:
  using Keys::Keys;

  // Accepts keys that cannot matter, given what was read.
  template <class... Names>
  void ignore(const Names&... names) {
    const char* const all[] = {names...};
    for (const char* name : all) find(name);
  }

  // Only these sizes may be listed for each layer. Any other list, such as one of windows, has another meaning.
  uint32_t count(Text key, uint32_t fallback) {
    const bool by_layer =
        key.ends_with("feed_forward_length") || key.starts_with("attention.head_count") || key == "expert_used_count";
    if (!by_layer && find(key).is_array) fail({Code::kUnsupported, "{name} is a list, which is not supported", key});
    return Keys::count(key, fallback);
  }

  // A fallback of 0 makes the key required.
  uint32_t size(Text key, uint32_t limit, uint32_t fallback = 0) {
    if (fallback == 0) require(key);
    const uint32_t value = count(key, fallback);
    if (value >= 1 && value <= limit) return value;
    fail({.code = Code::kUnsupported,
          .what = "{name} is {a}, and must be from 1 to {b}",
          .name = key,
          .a = value,
          .b = limit});
    return 1;
  }

  // The same, for a key that may be absent or 0.
  uint32_t size_or_zero(Text key, uint32_t limit) { return count(key, 0) == 0 ? 0 : size(key, limit); }

  // From 2^least_bits to just under 2^most_bits.
  Dyadic positive(Text key, Dyadic fallback, int least_bits, int most_bits) {
    const Dyadic value = real(key, fallback);
    if (value.mantissa > 0 && value.integer_bits() > least_bits && value.integer_bits() <= most_bits) return value;
    fail({Code::kUnsupported, "{name} is outside the range that makes sense for it", key});
    return fallback;
  }

  // The same, for a key where 0 stands for the fallback.
  Dyadic positive_or_zero(Text key, Dyadic fallback, int least_bits, int most_bits) {
    return real(key, {}).mantissa == 0 ? fallback : positive(key, fallback, least_bits, most_bits);
  }

  // For a key that may only confirm a positive value, to within a millionth.
  void expect_near(Text key, Dyadic value) {
    const Dyadic stated = real(key, value);
    if (stated.mantissa > 0 && abs(log2(stated) - log2(value)) >> (kLogBits - 20) == 0) return;
    fail({Code::kUnsupported, "{name} has a value that is not supported", key});
  }
};

void read_sizes(Settings& keys, Config& config) {
  config.context_length = min(keys.size("context_length", UINT32_MAX), Config::kMaxContext);
  config.layers = config.stored_layers = keys.size("block_count", Config::kMaxLayers);
  config.width = keys.size("embedding_length", kMaxColumns);
  config.hidden = keys.size("feed_forward_length", kMaxColumns);
  config.heads = keys.size("attention.head_count", config.width);
}

uint32_t largest_head(const Config& config) { return min(KvHead::kMaxSize, kMaxColumns / config.heads); }

void read_heads(Settings& keys, Config& config) {
  config.kv_heads = keys.size("attention.head_count_kv", config.heads, config.heads);
  config.key_size = keys.size("attention.key_length", largest_head(config), config.width / config.heads);
  config.value_size = keys.size("attention.value_length", largest_head(config), config.width / config.heads);
  if (config.heads % config.kv_heads != 0) {
    keys.fail({.code = Code::kMalformed,
               .what = "{a} query heads cannot share {b} key heads equally",
               .a = config.heads,
               .b = config.kv_heads});
  }
}

// The key length counts a head and the state.
void read_states(Settings& keys, Config& config) {
  if (config.key_size <= config.value_size) {
    keys.fail({Code::kMalformed, "attention.key_length must exceed attention.value_length by the size of the state"});
    return;
  }
  config.state_size = config.key_size - config.value_size;
  config.key_size = config.value_size;
}

void read_latent(Settings& keys, Config& config) {
  LatentConfig& latent = config.latent;
  latent.size = keys.size("attention.kv_lora_rank", largest_head(config));
  config.layers -= keys.size_or_zero("nextn_predict_layers", config.layers - 1);
  // No key marks the models that have no query latent, so other engines know them by these sizes and ignore the rank.
  const bool lite = config.layers == 26 || config.layers == 27 || (config.layers == 48 && config.vocabulary == 128256);
  latent.query_size = lite ? 0 : keys.size_or_zero("attention.q_lora_rank", kMaxColumns);
  latent.expanding = keys.count("attention.key_length_mla", 0) == 0;
  // These repeat what the keys below and the tensors' shapes say.
  keys.ignore("attention.q_lora_rank", "attention.head_count_kv", "attention.key_length", "attention.value_length",
              "attention.value_length_mla");
  keys.ignore("rope.scaling.yarn_log_multiplier");  // without YaRN
  config.kv_heads = 1;
  config.key_size =
      keys.size(latent.expanding ? "attention.key_length" : "attention.key_length_mla", largest_head(config));
  config.value_size =
      keys.size(latent.expanding ? "attention.value_length" : "attention.value_length_mla", largest_head(config));
  config.rotated_size = keys.size("rope.dimension_count", config.key_size - 1);
}

void read_routing(Settings& keys, Config& config) {
  ExpertConfig& experts = config.experts;
  experts.first_layer = keys.count("leading_dense_block_count", 0);
  experts.shared = keys.size_or_zero("expert_shared_count", kMaxColumns / experts.hidden);
  experts.normalised = keys.flag("expert_weights_norm", false);
  experts.scale = keys.positive_or_zero("expert_weights_scale", experts.scale, -16, 6);
  const uint32_t gating = keys.size_or_zero("expert_gating_func", 2);
  const bool unmarked_sigmoid = (config.layers == 47 || config.layers == 48) && config.vocabulary == 154880;
  experts.sigmoid = gating == 2 || (gating == 0 && unmarked_sigmoid);
  experts.groups = max<uint32_t>(keys.size_or_zero("expert_group_count", experts.count), 1);
  if (experts.groups == 1) {
    keys.ignore("expert_group_used_count");
    return;
  }
  experts.used_groups = keys.size("expert_group_used_count", experts.groups);
  const uint32_t group_size = experts.count / experts.groups;
  if (experts.count % experts.groups != 0 || group_size < 2 || experts.used > experts.used_groups * group_size) {
    keys.fail(
        {Code::kMalformed, "expert_group_count must make equal groups of two or more, which hold enough experts"});
  }
}

void read_experts(Settings& keys, Config& config) {
  const Architecture& architecture = *config.architecture;
  if (architecture.experts == Experts::kOptional && keys.count("expert_count", 0) == 0) {
    keys.ignore("expert_used_count", "expert_feed_forward_length");
    if (!architecture.keyed_routing) return;
    keys.ignore("leading_dense_block_count", "expert_shared_count", "expert_weights_norm", "expert_weights_scale",
                "expert_gating_func", "expert_group_count", "expert_group_used_count");
    return;
  }
  ExpertConfig& experts = config.experts;
  experts.count = keys.size("expert_count", ExpertConfig::kMaxCount);
  experts.used = keys.size("expert_used_count", min(experts.count, ExpertConfig::kMaxUsed));
  const uint32_t usual = architecture.experts == Experts::kAlways ? config.hidden / experts.used : config.hidden;
  experts.hidden = keys.size("expert_feed_forward_length", kMaxColumns, architecture.keyed_routing ? 0 : usual);
  if (architecture.keyed_routing) read_routing(keys, config);
}

void read_window(Settings& keys, Config& config) {
  config.window = keys.count("attention.sliding_window", 0);
  config.window_period = keys.count("attention.sliding_window_pattern", config.architecture->window_period);
  if (config.architecture->window_period != 0) return;
  if (config.window != 0 && config.window < config.context_length) {
    keys.fail(
        {Code::kUnsupported, "attention.sliding_window is not supported in a {name} model", config.architecture->name});
  }
  config.unapplied_window = config.window;
  config.window = 0;
}

void read_yarn(Settings& keys, Config& config) {
  RopeConfig& rotation = config.rotation;
  rotation.original_context = keys.size("rope.scaling.original_context_length", UINT32_MAX, config.context_length);
  rotation.fast_turns = keys.positive("rope.scaling.yarn_beta_fast", rotation.fast_turns, -16, 16);
  rotation.slow_turns = keys.positive("rope.scaling.yarn_beta_slow", rotation.slow_turns, -16, 16);
  if (log2(rotation.factor) == 0) return;
  // Arithmetic version 1 rounds the ends of the ramp in all these families, so their files cannot turn that off.
  rotation.truncate = keys.flag("rope.scaling.yarn_truncate", true);
  if (!rotation.truncate) {
    keys.fail({Code::kUnsupported, "{name} is false, which is not supported", "rope.scaling.yarn_truncate"});
  }
  keys.expect_near("rope.scaling.yarn_ext_factor", {1, 0});
}

void read_rotation(Settings& keys, Config& config) {
  if (config.architecture->positions == Positions::kLearned) return;
  if (!config.has_latent()) config.rotated_size = keys.size("rope.dimension_count", config.key_size, config.key_size);
  if (config.rotated_size % 2 != 0) keys.fail({Code::kMalformed, "rope.dimension_count is odd"});

  RopeConfig& rotation = config.rotation;
  rotation.amplitude = keys.positive("rope.scaling.attn_factor", rotation.amplitude, -4, 4);
  config.window_rotation = rotation;
  if (config.architecture->window_period != 0)
    config.window_rotation.base = keys.positive("rope.freq_base_swa", config.window_rotation.base, 1, 64);
  rotation.base = keys.positive("rope.freq_base", rotation.base, 1, 64);

  // Each is read below if the type of scaling uses it.
  keys.ignore("rope.scaling.factor", "rope.scale_linear", "rope.scaling.original_context_length",
              "rope.scaling.yarn_beta_fast", "rope.scaling.yarn_beta_slow", "rope.scaling.yarn_truncate",
              "rope.scaling.yarn_ext_factor");
  const Text type = keys.text("rope.scaling.type", "linear");
  if (type == "none") return;
  rotation.yarn = type == "yarn";
  if (!rotation.yarn && type != "linear")
    keys.fail({Code::kUnsupported, "rope scaling of type '{name}' is not supported", type});
  const Text factor = keys.has("rope.scaling.factor") ? "rope.scaling.factor" : "rope.scale_linear";
  rotation.factor = keys.positive_or_zero(factor, rotation.factor, -8, 20);
  if (rotation.yarn) read_yarn(keys, config);
}

Dyadic square_root(uint32_t n, int sign) { return exp2(sign * log2({n, 0}) / 2); }

// YaRN sharpens attention by a factor that grows with the log of its own. That scales the rotated values; under latent
// attention, where most values are not rotated, it scales the scores instead or as well.
void read_scales(Settings& keys, Config& config) {
  RopeConfig& rotation = config.rotation;
  const bool wide = config.layers == config.architecture->wide_scale_layers;
  Dyadic scale = square_root(wide ? config.width / config.heads : config.key_size, -1);
  if (rotation.yarn && rotation.factor.integer_bits() > 0) {
    const int64_t log_factor = ln(rotation.factor);
    const Dyadic slope =
        config.has_latent() ? keys.positive_or_zero("rope.scaling.yarn_log_multiplier", {}, -16, 1) : Dyadic{};
    const int64_t growth = slope.mantissa != 0 ? (slope * Dyadic{log_factor, 0}).to_fixed(0) : log_factor / 10;
    const Dyadic sharpness = rotation.amplitude * Dyadic{(int64_t{1} << kLogBits) + growth, -kLogBits};
    if (slope.mantissa == 0) rotation.amplitude = sharpness;
    if (config.has_latent()) scale = scale * sharpness * sharpness;
  } else if (config.has_latent() && (log2(rotation.factor) != 0 || log2(rotation.amplitude) != 0)) {
    keys.fail({Code::kUnsupported, "latent attention supports no rope scaling but YaRN with a factor of 1 or more"});
  }
  // Converters fill this key from a setting that replaces the amplitude, or from one that multiplies it, and do not say
  // which. Only where it equals the amplitude do transformers and llama.cpp agree for both.
  keys.expect_near("rope.scaling.yarn_attn_factor", rotation.amplitude);
  config.score_scale = to_factor(scale * Dyadic{kLog2E, -kUnitBits});
  config.embedding_scale = to_factor(square_root(config.width, 1));
}

}  // namespace

Status Config::read(const gguf::File& file, uint32_t embedding_rows, Poll poll) {
  *this = {.vocabulary = embedding_rows};
  gguf::Keys general(file, "general");
  const Text name = general.text("architecture");
  NF_TRY(general.status());
  for (const Architecture& known : kArchitectures) {
    if (name == known.name) architecture = &known;
  }
  if (architecture == nullptr) return {Code::kUnsupported, "the architecture '{name}' is not supported", name};
  if (!is_built(*architecture)) return {Code::kUnsupported, "this build leaves out the architecture '{name}'", name};

  Settings keys(file, name, poll);
  read_sizes(keys, *this);
  kMlaBuilt && architecture->latent_attention ? read_latent(keys, *this) : read_heads(keys, *this);
  if (kCosmosBuilt && architecture->state_attention) read_states(keys, *this);
  if (kExpertsBuilt && architecture->experts != Experts::kNever) read_experts(keys, *this);
  read_window(keys, *this);
  read_rotation(keys, *this);
  if (!keys.flag("attention.causal", true))
    keys.fail({Code::kUnsupported, "attention.causal is false: this model does not generate text"});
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
