// runtime/selftest/seeded_model.cpp: checks a recipe, and writes its keys and then its other parts.
#include "runtime/selftest/seeded_model.h"

#include "runtime/selftest/seeded_parts.h"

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
  const bool made_for_experts = latent || architecture.experts == Experts::kAlways;
  experts = recipe.experts == 0 && made_for_experts ? kDefaultExperts : recipe.experts;
  expert_hidden = experts == 0 ? 0 : made_for_experts ? recipe.expert_hidden : recipe.hidden;
  value_size = latent && recipe.value_size != 0 ? recipe.value_size : recipe.head_size;
  stored_layers = recipe.layers + (latent ? recipe.nextn_layers : 0);
}

void put_seeded_keys(Writer& writer, const Recipe& recipe) {
  const SeededShape shape(recipe);
  const Architecture& architecture = shape.architecture;
  const bool latent = shape.has_latent();
  const bool rotates = architecture.positions != Positions::kLearned;
  const bool scaled = !recipe.rope_scaling.empty();
  const uint32_t state_size = shape.has_states() ? recipe.state_size : 0;
  const bool states_head_size = !latent && (state_size != 0 || recipe.heads * recipe.head_size != recipe.width);
  const Text prefix = recipe.architecture;
  writer.put_text("general.architecture", prefix);
  writer.put_text("general.name", "seeded");
  const Number numbers[] = {
      {"context_length", recipe.context_length},
      {"embedding_length", recipe.width},
      {"block_count", shape.stored_layers},
      {"feed_forward_length", recipe.hidden},
      {"attention.head_count", recipe.heads},
      {"attention.head_count_kv", architecture.layer_norms || latent ? 0 : recipe.kv_heads},
      {"attention.key_length", states_head_size ? recipe.head_size + state_size : 0},
      {"attention.value_length", states_head_size ? recipe.head_size : 0},
      {"attention.sliding_window", recipe.window},
      {"attention.sliding_window_pattern", recipe.window_period},
      {"final_logit_softcapping", recipe.logit_cap, true},
      {"rope.freq_base", rotates ? recipe.rope_base : 0, true},
      {"rope.scaling.factor", scaled ? recipe.rope_factor : 0, true},
      {"rope.scaling.original_context_length", scaled ? recipe.context_length / recipe.rope_factor : 0},
      {"expert_count", shape.experts},
      {"expert_used_count", shape.experts != 0 ? recipe.experts_used : 0},
      {"expert_feed_forward_length", latent || architecture.experts == Experts::kAlways ? shape.expert_hidden : 0},
  };
  put_numbers(writer, prefix, numbers);
  if (latent) put_latent_keys(writer, recipe, shape);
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
