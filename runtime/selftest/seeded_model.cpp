// runtime/selftest/seeded_model.cpp: checks a recipe, and writes its keys and then its other parts.
#include "runtime/selftest/seeded_model.h"

#include "runtime/selftest/seeded_parts.h"
#include "simd/delta_step.h"

namespace nf {
namespace {

using gguf::Writer;

constexpr uint32_t kLargestSize = 1 << 24;
constexpr uint32_t kDefaultExperts = 8;

Status check(const Recipe& recipe) {
  if (architecture_of(recipe) == nullptr) {
    return {Code::kBadArgument, "there is no architecture called {name}", recipe.architecture};
  }
  const SeededShape shape(recipe);
  if (!is_built(shape.architecture) || (!kExpertsBuilt && shape.experts != 0)) {
    return {Code::kUnsupported, "this build cannot seed such a {name} model", recipe.architecture};
  }
  const uint64_t sizes[] = {recipe.layers,
                            recipe.width,
                            recipe.hidden,
                            recipe.vocabulary,
                            recipe.context_length,
                            recipe.rope_factor,
                            recipe.types.size(),
                            uint64_t{recipe.head_size} * recipe.heads,
                            uint64_t{recipe.head_size} * recipe.kv_heads,
                            recipe.state_size,
                            recipe.attention_period,
                            recipe.latent,
                            uint64_t{recipe.rotated_size} * recipe.heads,
                            uint64_t{shape.value_size} * recipe.heads,
                            uint64_t{recipe.expert_hidden} * max(recipe.shared_experts, 1U)};
  for (const uint64_t size : sizes) {
    if (size != 0 && size <= kLargestSize) continue;
    return {.code = Code::kBadArgument, .what = "a recipe's sizes are from 1 to {a}", .a = kLargestSize};
  }
  for (const TensorType type : recipe.types) {
    if (!type_info(type).runs()) return {Code::kBadArgument, "cannot seed the type {name}", type_info(type).name};
  }
  return {};
}

// A key whose value is 0 is left out.
struct Number {
  const char* key;
  uint32_t value;
  bool is_real = false;
};

void put_numbers(Writer& writer, Text prefix, Span<const Number> numbers) {
  for (const auto& [key, value, is_real] : numbers) {
    if (value != 0 && is_real) writer.put_real({prefix, key}, {value, 0});
    if (value != 0 && !is_real) writer.put_count({prefix, key}, value);
  }
}

// The newer MLA layout describes its cache as one KV head, and gives the true head sizes under other keys.
void put_latent_keys(Writer& writer, const Recipe& recipe, const SeededShape& shape) {
  constexpr uint32_t kSigmoid = 2;
  const Text prefix = recipe.architecture;
  const uint32_t key_size = recipe.head_size + recipe.rotated_size;
  const bool joined = recipe.joined_kv;
  const Number numbers[] = {
      {"attention.head_count_kv", joined ? recipe.heads : 1},
      {"attention.key_length", joined ? key_size : recipe.latent + recipe.rotated_size},
      {"attention.value_length", joined ? shape.value_size : recipe.latent},
      {"attention.key_length_mla", joined ? 0 : key_size},
      {"attention.value_length_mla", joined ? 0 : shape.value_size},
      {"attention.kv_lora_rank", recipe.latent},
      {"rope.dimension_count", recipe.rotated_size},
      {"leading_dense_block_count", recipe.dense_layers},
      {"nextn_predict_layers", recipe.nextn_layers},
      {"expert_group_count", recipe.expert_groups},
      {"expert_group_used_count", recipe.groups_used},
      {"expert_gating_func", recipe.sigmoid_routing ? kSigmoid : 0},
  };
  put_numbers(writer, prefix, numbers);
  // llama.cpp needs these two even when they are 0.
  writer.put_count({prefix, "attention.q_lora_rank"}, recipe.query_rank);
  writer.put_count({prefix, "expert_shared_count"}, recipe.shared_experts);
  if (recipe.yarn_log_multiplier.mantissa != 0) {
    writer.put_real({prefix, "rope.scaling.yarn_log_multiplier"}, recipe.yarn_log_multiplier);
  }
  if (!recipe.sigmoid_routing) return;
  writer.put_flag({prefix, "expert_weights_norm"}, true);
  writer.put_real({prefix, "expert_weights_scale"}, {5, -1});
}

template <class Value>
void put_by_layer(Writer& writer, const gguf::Name& key, gguf::ValueType type, uint32_t layers, Value value_at) {
  writer.begin_array(key, type, layers);
  for (uint32_t layer = 0; layer < layers; ++layer) writer.put_element(uint64_t{value_at(layer)});
}

void put_short_conv_keys(Writer& writer, const Recipe& recipe, const SeededShape& shape) {
  constexpr uint32_t kSigmoid = 2;
  const Text prefix = recipe.architecture;
  put_by_layer(writer, {prefix, "attention.head_count_kv"}, gguf::ValueType::kI32, recipe.layers,
               [&](uint32_t layer) { return shape.is_recurrent(layer) ? 0 : recipe.kv_heads; });
  writer.put_count({prefix, "shortconv.l_cache"}, SeededShape::kShortConvTaps);
  if (!shape.has(kKeyedRouting)) return;
  writer.put_count({prefix, "leading_dense_block_count"}, recipe.dense_layers);
  writer.put_count({prefix, "expert_gating_func"}, kSigmoid);
}

void put_delta_rule_keys(Writer& writer, const Recipe& recipe, const SeededShape& shape) {
  const Number numbers[] = {
      {"full_attention_interval", recipe.attention_period},
      {"ssm.conv_kernel", SeededShape::kDeltaTaps},
      {"ssm.state_size", shape.delta_size},
      {"ssm.group_count", recipe.kv_heads},
      {"ssm.time_step_rank", recipe.heads},
      {"ssm.inner_size", recipe.heads * shape.delta_size},
      {"expert_shared_feed_forward_length", shape.expert_hidden},
  };
  put_numbers(writer, recipe.architecture, numbers);
}

void put_window_head_keys(Writer& writer, const Recipe& recipe, const SeededShape& shape) {
  constexpr uint32_t kDefaultWindow = 24;
  const Text prefix = recipe.architecture;
  put_by_layer(writer, {prefix, "attention.sliding_window_pattern"}, gguf::ValueType::kBool, recipe.layers,
               [&](uint32_t layer) { return !shape.has_wide_heads(layer); });
  const Number numbers[] = {
      {"attention.sliding_window", recipe.window == 0 ? kDefaultWindow : 0},
      {"attention.key_length", 2 * recipe.head_size},
      {"attention.value_length", 2 * recipe.head_size},
      {"attention.key_length_swa", recipe.head_size},
      {"attention.value_length_swa", recipe.head_size},
      {"attention.shared_kv_layers", recipe.shared_layers},
      {"rope.dimension_count_swa", recipe.head_size},
  };
  put_numbers(writer, prefix, numbers);
  writer.put_count({prefix, "embedding_length_per_layer_input"}, recipe.layer_embedding);
}

// The keys that only a few families have.
void put_rare_keys(Writer& writer, const Recipe& recipe, const SeededShape& shape) {
  const Text prefix = recipe.architecture;
  if (shape.has_latent()) put_latent_keys(writer, recipe, shape);
  if (shape.has_short_conv()) put_short_conv_keys(writer, recipe, shape);
  if (shape.has_delta_rule()) put_delta_rule_keys(writer, recipe, shape);
  if (shape.has(kWindowHeads)) put_window_head_keys(writer, recipe, shape);
  if (shape.has(kRopeSections)) {
    put_by_layer(writer, {prefix, "rope.dimension_sections"}, gguf::ValueType::kI32, 4,
                 [&](uint32_t section) { return section == 0 ? recipe.head_size / 2 : 0; });
  }
  if (shape.has(kBidirectional)) writer.put_flag({prefix, "attention.causal"}, false);
  if (shape.has(kTokenTypes)) writer.put_count("tokenizer.ggml.token_type_count", SeededShape::kTokenTypeCount);
  if (kPoolingBuilt && (shape.has(kBidirectional) || recipe.pooling != Pooling::kNone))
    writer.put_count({prefix, "pooling_type"}, static_cast<uint8_t>(max(recipe.pooling, Pooling::kMean)));
  if (shape.has(kKeyedScales)) {
    writer.put_real({prefix, "embedding_scale"}, {3, 0});
    writer.put_real({prefix, "attention.scale"}, {3, -4});
    writer.put_real({prefix, "residual_scale"}, {7, -3});
    writer.put_real({prefix, "logit_scale"}, {3, -1});
  }
  if (shape.has(kQueryTemperature) && !recipe.rope_scaling.empty()) {
    writer.put_real({prefix, "attention.temperature_scale"}, {1, -2});
    writer.put_real({prefix, "rope.scaling.yarn_log_multiplier"}, {3, -2});
  }
}

void put_header(Writer& writer, const Recipe& recipe) {
  put_seeded_keys(writer, recipe);
  put_seeded_vocabulary(writer, recipe);
  put_seeded_tensors(writer, recipe, SeededPass::kList);
}

template <class Destination>
Status write_to(const Recipe& recipe, Destination destination) {
  NF_TRY(check(recipe));
  Writer measured;
  put_header(measured, recipe);
  Writer writer(measured, destination);
  put_header(writer, recipe);
  put_seeded_tensors(writer, recipe, SeededPass::kValues);
  return writer.finish();
}

}  // namespace

SeededShape::SeededShape(const Recipe& recipe) : architecture(*architecture_of(recipe)) {
  const bool latent = has_latent();
  experts = recipe.experts == 0 && made_for_experts() && !has(kDenseBesideExperts) ? kDefaultExperts : recipe.experts;
  expert_hidden = experts == 0 ? 0 : made_for_experts() ? recipe.expert_hidden : recipe.hidden;
  value_size = latent && recipe.value_size != 0 ? recipe.value_size : recipe.head_size;
  stored_layers = recipe.layers + (latent ? recipe.nextn_layers : 0);
  period = !has(kWindowHeads) ? recipe.attention_period : recipe.window_period != 0 ? recipe.window_period : 2;
  delta_size = min(round_up(recipe.head_size, 8U), DeltaStep::kMaxSize);
}

void put_seeded_keys(Writer& writer, const Recipe& recipe) {
  const SeededShape shape(recipe);
  const Architecture& architecture = shape.architecture;
  const bool latent = shape.has_latent();
  const bool rotates = architecture.positions != Positions::kLearned;
  const bool scaled = !recipe.rope_scaling.empty();
  const uint32_t state_size = shape.has_states() ? recipe.state_size : 0;
  const bool states_head_size =
      !latent && !shape.has(kWindowHeads) && (state_size != 0 || recipe.heads * recipe.head_size != recipe.width);
  const Text prefix = recipe.architecture;
  writer.put_text("general.architecture", prefix);
  writer.put_text("general.name", "seeded");
  const Number numbers[] = {
      {"context_length", recipe.context_length},
      {"embedding_length", recipe.width},
      {"block_count", shape.stored_layers},
      {"feed_forward_length", recipe.hidden},
      {"attention.head_count", recipe.heads},
      {"attention.head_count_kv", architecture.layer_norms || latent || shape.has_short_conv() ? 0 : recipe.kv_heads},
      {"attention.key_length", states_head_size ? recipe.head_size + state_size : 0},
      {"attention.value_length", states_head_size ? recipe.head_size : 0},
      {"attention.sliding_window", recipe.window},
      {"attention.sliding_window_pattern", shape.has(kWindowHeads) ? 0 : recipe.window_period},
      {"final_logit_softcapping", recipe.logit_cap, true},
      {"rope.freq_base", rotates ? recipe.rope_base : 0, true},
      {"rope.scaling.factor", scaled ? recipe.rope_factor : 0, true},
      {"rope.scaling.original_context_length", scaled ? recipe.context_length / recipe.rope_factor : 0},
      {"expert_count", shape.experts},
      {"expert_used_count", shape.experts != 0 ? recipe.experts_used : 0},
      {"expert_feed_forward_length", shape.made_for_experts() ? shape.expert_hidden : 0},
  };
  put_numbers(writer, prefix, numbers);
  put_rare_keys(writer, recipe, shape);
  if (scaled) writer.put_text({prefix, "rope.scaling.type"}, recipe.rope_scaling);
  const Text epsilon = architecture.layer_norms ? "attention.layer_norm_epsilon" : "attention.layer_norm_rms_epsilon";
  writer.put_real({prefix, epsilon}, {1, -20});
}

uint64_t seeded_size(const Recipe& recipe) {
  if (!check(recipe).ok()) return 0;
  Writer measured;
  put_header(measured, recipe);
  return measured.size();
}

Status write_seeded(const Recipe& recipe, Span<uint8_t> buffer) { return write_to(recipe, buffer); }
Status write_seeded(const Recipe& recipe, gguf::Sink sink) { return write_to(recipe, sink); }

}  // namespace nf
