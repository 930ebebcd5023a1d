// host/convert/checkpoint_rope.cpp: the RoPE settings of config.json, in their old and new forms.
#include "fixedpoint/elementary.h"
#include "host/convert/checkpoint_config.h"

namespace nf {
namespace {

constexpr int kBits = 32;  // the fraction bits of the factors here
constexpr int64_t kWhole = int64_t{1} << kBits;

std::string_view type_of(const Json& rope) { return rope["rope_type"].string(rope["type"].string("default")); }

int64_t factor_in(const Json& value) {
  const Dyadic real = value.real();
  if (real.mantissa <= 0 || real.integer_bits() < -9 || real.integer_bits() > 14) {
    value.fail("should be from 0.001 to 16000");
  }
  return real.to_fixed(kBits);
}

// Of two positive factors.
int64_t ratio(int64_t a, int64_t b) {
  return static_cast<int64_t>(divide(Wide::of(a) << kBits, static_cast<uint64_t>(b)).low);
}

// YaRN's mscale: 1 + weight * ln(factor) / 10.
int64_t yarn_gain(int64_t factor, int64_t weight = kWhole) {
  const int64_t tenth_of_log = round_shift(max<int64_t>(ln({factor, -kBits}), 0) / 10, kLogBits - kBits);
  return kWhole + multiply_saturating(weight, tenth_of_log, kBits);
}

void require_usual(const Json& value, int64_t usual) {
  if (value.found() && factor_in(value) != usual * kWhole) value.fail("must be " + std::to_string(usual));
}

}  // namespace

// Newer files have "rope_parameters", perhaps for each type of layer. Older ones have "rope_scaling", for the full
// layers, with the base beside it.
Json CheckpointConfig::rope(std::string_view layer_type) const {
  Json older = (*this)["rope_scaling"];
  const Json newer = (*this)["rope_parameters"];
  if (layer_type == "full_attention" && older.size() != 0) return older;
  return architecture_->window_period != 0 ? newer[layer_type] : newer;
}

// Refuses settings that transformers would drop, because of where they are or how they are spelled.
void CheckpointConfig::check_rope_keys() const {
  const Json older = (*this)["rope_scaling"];
  const Json newer = (*this)["rope_parameters"];
  const bool by_layer = architecture_->window_period != 0;
  if (const Json nested = rope()["full_attention"]; nested.found()) nested.fail("has no meaning here");
  if (by_layer && !newer["full_attention"].found() && (type_of(newer) != "default" || newer["rope_theta"].found())) {
    newer.fail("must give its settings under full_attention and sliding_attention");
  }
  if (older.size() == 0) return;
  if (by_layer && older["type"].string("default") != "default" && !older["rope_type"].found()) {
    older["type"].fail("must be spelled rope_type in this type of model");
  }
  // Gemma merges the two, with the older on top. The others keep only the older.
  for (const Json& value : by_layer ? newer["full_attention"] : newer) {
    const bool is_base = value.key() == "rope_theta";
    const bool is_plain = value.is_string() && value.string() == "default";
    if (!value.found() || is_plain || older[value.key()].found()) continue;
    if (is_base && kFloat32.encode(value.real()) == kFloat32.encode(rope_base())) continue;
    older.fail("lacks the " + printable(value.key()) + " of rope_parameters: put all the settings in one of the two");
  }
}

Dyadic CheckpointConfig::rope_base() const {
  for (const Json& settings : {rope(), (*this)["rope_parameters"]["full_attention"]}) {
    if (settings["rope_theta"].found()) return positive_in(settings["rope_theta"]);
  }
  return positive_in((*this)["rope_theta"]);
}

uint32_t CheckpointConfig::original_context() const {
  const Json outer = (*this)["original_max_position_embeddings"];
  const Json inner = rope()["original_max_position_embeddings"];
  // The outer one does not reach settings that are given for each type of layer.
  if (outer.found() && architecture_->window_period == 0) return size_in(outer);
  return inner.found() ? size_in(inner) : context_;
}

// People turn YaRN on without raising max_position_embeddings.
uint32_t CheckpointConfig::scaled_context() const {
  if (type_of(rope()) != "yarn") return context_;
  const int64_t stretched = multiply_saturating(factor_in(rope()["factor"]), original_context(), kBits);
  return max(context_, static_cast<uint32_t>(min<int64_t>(stretched, 1 << 24)));
}

void CheckpointConfig::put_rope(gguf::Writer& writer) const {
  check_rope_keys();
  const Json settings = rope();
  if (rope_size_ % 2 != 0) (*this)[family_->spelling.heads].fail("leaves heads of an odd size, which cannot rotate");
  require_usual((*this)["partial_rotary_factor"], 1);
  require_usual(settings["partial_rotary_factor"], 1);
  writer.put_count(key("rope.dimension_count"), rope_size_);
  writer.put_real(key("rope.freq_base"), rope_base());
  if (architecture_->window_period != 0) {
    const Json local = rope("sliding_attention");
    if (type_of(local) != "default") local.fail("scales the rotation of sliding layers, which GGUF cannot express");
    require_usual(local["partial_rotary_factor"], 1);
    const Json base = local["rope_theta"].found() ? local["rope_theta"] : (*this)["rope_local_base_freq"];
    writer.put_real(key("rope.freq_base_swa"), positive_in(base));
  }

  const std::string_view type = type_of(settings);
  if (type == "default" || (type == "llama3" && family_->architecture == "llama")) return;
  if (type != "linear" && type != "yarn") {
    settings.fail("has the type " + printable(type) + ", and only linear, yarn and Llama's llama3 convert");
  }
  const int64_t factor = factor_in(settings["factor"]);
  if (kv_rank_ != 0 && (type != "yarn" || factor <= kWhole)) {
    settings.fail("must be yarn, with a factor above 1, under latent attention");
  }
  writer.put_text(key("rope.scaling.type"), type);
  writer.put_real(key("rope.scaling.factor"), settings["factor"].real());
  if (type == "linear") return;

  writer.put_count(key("rope.scaling.original_context_length"), original_context());
  require_usual(settings["beta_fast"], 32);
  require_usual(settings["beta_slow"], 1);
  require_switch(settings["truncate"], true);
  if (kv_rank_ != 0) {
    put_mla_yarn(writer);
    return;
  }
  if (settings["mscale_all_dim"].found()) settings["mscale_all_dim"].fail("is not supported");
  if (const Json amplitude = settings["attention_factor"]; amplitude.found()) {
    // It replaces YaRN's own amplitude, which GGUF's key multiplies.
    const int64_t multiplier = ratio(factor_in(amplitude), yarn_gain(factor));
    if (window_period() != 1 && abs(multiplier - kWhole) > kWhole >> 20) {
      amplitude.fail("is for the full layers alone, and GGUF would apply it to the sliding ones too");
    }
    writer.put_real(key("rope.scaling.attn_factor"), {multiplier, -kBits});
  }
}

// transformers multiplies the rotated values by an amplitude, and the scores by the square of a sharpness. In GGUF
// those are a and a (1 + L ln s), with the log multiplier L; without it, both are a times YaRN's own gain.
void CheckpointConfig::put_mla_yarn(gguf::Writer& writer) const {
  const Json settings = rope();
  const int64_t factor = factor_in(settings["factor"]);
  const auto weight = [&](std::string_view name) {
    return settings[name].found() && settings[name].real().mantissa != 0 ? factor_in(settings[name]) : 0;
  };
  const int64_t sharpness = yarn_gain(factor, weight("mscale_all_dim"));
  int64_t amplitude = yarn_gain(factor);
  if (weight("mscale") != 0 && weight("mscale_all_dim") != 0)
    amplitude = ratio(yarn_gain(factor, weight("mscale")), sharpness);
  if (settings["attention_factor"].found()) amplitude = factor_in(settings["attention_factor"]);
  if (amplitude > sharpness) {
    settings["mscale_all_dim"].fail(
        "must scale the scores at least as much as the rotation is scaled, for GGUF to express it");
  }
  if (amplitude == sharpness) {
    amplitude = ratio(amplitude, yarn_gain(factor));
  } else {
    const int64_t log_factor = round_shift(ln({factor, -kBits}), kLogBits - kBits);
    writer.put_real(key("rope.scaling.yarn_log_multiplier"),
                    {ratio(ratio(sharpness, amplitude) - kWhole, max<int64_t>(log_factor, 1)), -kBits});
  }
  if (amplitude != kWhole) writer.put_real(key("rope.scaling.attn_factor"), {amplitude, -kBits});
}

// Llama 3 keeps the high frequencies, divides the low ones by the whole factor, and interpolates between. A pair's
// frequency is measured in turns over the original context.
std::vector<uint32_t> CheckpointConfig::rope_freq_factors() const {
  const Json settings = rope();
  if (type_of(settings) != "llama3") return {};
  const int64_t factor = factor_in(settings["factor"]);
  const int64_t few = factor_in(settings["low_freq_factor"]);
  const int64_t many = factor_in(settings["high_freq_factor"]);
  if (many < few) settings["high_freq_factor"].fail("is below the low one");
  const int64_t log_first = log2({original_context(), 0}) - log2({kHalfPi, 2 - kUnitBits});
  const int64_t log_step = log2(rope_base()) / (head_size_ / 2);
  std::vector<uint32_t> divisors;
  for (uint32_t pair = 0; pair < head_size_ / 2; ++pair) {
    const int64_t turns = exp2(min(log_first - pair * log_step, int64_t{20} << kLogBits)).to_fixed(kBits);
    const int64_t blend = turns >= many ? kWhole : turns <= few ? 0 : ratio(turns - few, many - few);
    const int64_t divisor = ratio(factor, kWhole + multiply_saturating(blend, factor - kWhole, kBits));
    divisors.push_back(static_cast<uint32_t>(kFloat32.encode({divisor, -kBits})));
  }
  return divisors;
}

}  // namespace nf
