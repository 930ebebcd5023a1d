// runtime/config.cpp: reads and checks a model's metadata.
#include "runtime/config.h"

#include "fixedpoint/elementary.h"
#include "gguf/keys.h"
#include "simd/kv_head.h"
#include "simd/matrix.h"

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

// The keys, of the kinds that shape a graph, which are read below or which change nothing.
constexpr const char* kUnderstoodKeys[] = {
    "attention.causal",
    "attention.head_count",
    "attention.head_count_kv",
    "attention.key_length",
    "attention.layer_norm_epsilon",
    "attention.layer_norm_rms_epsilon",
    "attention.sliding_window",
    "attention.sliding_window_pattern",
    "attention.value_length",
    "final_logit_softcapping",
    "rope.dimension_count",
    "rope.freq_base",
    "rope.freq_base_swa",
    "rope.scale_linear",
    "rope.scaling.attn_factor",
    "rope.scaling.factor",
    "rope.scaling.finetuned",
    "rope.scaling.original_context_length",
    "rope.scaling.type",
    "rope.scaling.yarn_beta_fast",
    "rope.scaling.yarn_beta_slow",
};

bool shapes_the_graph(Text key) {
  return key.starts_with("attention.") || key.starts_with("rope.") || key.starts_with("expert") ||
         key.starts_with("swiglu") || key.starts_with("nextn") || key.ends_with("_scale") ||
         key.ends_with("softcapping");
}

// Such a key is harmless only when it is 0, which switches its feature off.
Status refuse_unknown_keys(const gguf::File& file, Text architecture) {
  for (const gguf::Entry& entry : file.entries()) {
    const size_t dot = architecture.size();
    if (!entry.key.starts_with(architecture) || !entry.key.from(dot).starts_with(".")) continue;
    const Text key = entry.key.from(dot + 1);
    bool harmless = !shapes_the_graph(key) || (!entry.is_array && size_of(entry.type) != 0 && entry.bits() == 0);
    for (const char* understood : kUnderstoodKeys) harmless = harmless || key == understood;
    if (!harmless)
      return {Code::kUnsupported, "the key {name} would change the result, and is not supported", entry.key};
  }
  return {};
}

// Keys with their ranges.
class Settings : public gguf::Keys {
 public:
  using Keys::Keys;

  // A fallback of 0 makes the key required.
  uint32_t size(Text key, uint32_t limit, uint32_t fallback = 0) {
    const uint32_t value = fallback == 0 ? count(key) : count(key, fallback);
    if (value >= 1 && value <= limit) return value;
    fail({.code = Code::kUnsupported,
          .what = "{name} is {a}, and must be from 1 to {b}",
          .name = key,
          .a = value,
          .b = limit});
    return 1;
  }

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
};

void read_sizes(Settings& keys, Config& config) {
  config.context_length = min(keys.size("context_length", UINT32_MAX), Config::kMaxContext);
  config.layers = keys.size("block_count", Config::kMaxLayers);
  config.width = keys.size("embedding_length", kMaxColumns);
  config.hidden = keys.size("feed_forward_length", kMaxColumns);
  config.heads = keys.size("attention.head_count", config.width);
  config.kv_heads = keys.size("attention.head_count_kv", config.heads, config.heads);
  const uint32_t largest_head = min(KvHead::kMaxSize, kMaxColumns / config.heads);
  config.key_size = keys.size("attention.key_length", largest_head, config.width / config.heads);
  config.value_size = keys.size("attention.value_length", largest_head, config.width / config.heads);
  if (config.heads % config.kv_heads != 0) {
    keys.fail({.code = Code::kMalformed,
               .what = "{a} query heads cannot share {b} key heads equally",
               .a = config.heads,
               .b = config.kv_heads});
  }
}

void read_window(Settings& keys, Config& config) {
  config.window = keys.count("attention.sliding_window", 0);
  if (keys.find("attention.sliding_window_pattern").is_array) {
    keys.fail({Code::kUnsupported, "attention.sliding_window_pattern is a list of layers, which is not supported"});
  }
  config.window_period = keys.count("attention.sliding_window_pattern", config.architecture->window_period);
  if (config.architecture->window_period != 0) return;
  if (config.window != 0 && config.window < config.context_length) {
    keys.fail(
        {Code::kUnsupported, "attention.sliding_window is not supported in a {name} model", config.architecture->name});
  }
  config.window = 0;
}

void read_rotation(Settings& keys, Config& config) {
  if (config.architecture->positions == Positions::kLearned) return;
  config.rotated_size = keys.size("rope.dimension_count", config.key_size, config.key_size);
  if (config.rotated_size % 2 != 0) keys.fail({Code::kMalformed, "rope.dimension_count is odd"});

  RotationConfig& rotation = config.rotation;
  rotation.amplitude = keys.positive("rope.scaling.attn_factor", rotation.amplitude, -4, 4);
  config.window_rotation = rotation;
  config.window_rotation.base = keys.positive("rope.freq_base_swa", {10000, 0}, 1, 64);
  rotation.base = keys.positive("rope.freq_base", {10000, 0}, 1, 64);

  const Text type = keys.text("rope.scaling.type", "linear");
  if (type == "none") return;
  rotation.yarn = type == "yarn";
  if (!rotation.yarn && type != "linear")
    keys.fail({Code::kUnsupported, "rope scaling of type '{name}' is not supported", type});
  const Text factor = keys.has("rope.scaling.factor") ? "rope.scaling.factor" : "rope.scale_linear";
  rotation.factor = keys.positive_or_zero(factor, rotation.factor, -8, 20);
  if (!rotation.yarn) return;
  rotation.original_context = keys.size("rope.scaling.original_context_length", UINT32_MAX, config.context_length);
  rotation.fast_turns = keys.positive("rope.scaling.yarn_beta_fast", rotation.fast_turns, -16, 16);
  rotation.slow_turns = keys.positive("rope.scaling.yarn_beta_slow", rotation.slow_turns, -16, 16);
}

Dyadic square_root(uint32_t n, int sign) { return exp2(sign * log2({n, 0}) / 2); }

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
  NF_TRY(refuse_unknown_keys(file, name));

  Settings keys(file, name, poll);
  read_sizes(keys, *this);
  read_window(keys, *this);
  read_rotation(keys, *this);
  if (!keys.flag("attention.causal", true))
    keys.fail({Code::kUnsupported, "attention.causal is false: this model does not generate text"});
  const Text epsilon_key =
      architecture->centred_norms ? "attention.layer_norm_epsilon" : "attention.layer_norm_rms_epsilon";
  keys.require(epsilon_key);
  epsilon = keys.positive_or_zero(epsilon_key, {}, -150, 16);
  logit_cap = keys.positive_or_zero("final_logit_softcapping", {}, -4, 11);

  const uint32_t score_size = layers == architecture->wide_scale_layers ? width / heads : key_size;
  score_scale = to_factor(square_root(score_size, -1) * Dyadic{kLog2E, -kUnitBits});
  embedding_scale = to_factor(square_root(width, 1));
  return keys.status();
}

}  // namespace nf
