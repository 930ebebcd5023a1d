// runtime/graph/variants_test.cpp: state attention, experts and latent attention, in every form that a file can give
// them.
#include "testing/variants.h"

#include <doctest/doctest.h>

#include <set>

#include "testing/accuracy.h"
#include "testing/distance.h"
#include "testing/files.h"
#include "testing/reference.h"

namespace nf {
namespace {

void load(const EditedFile& file) { const TestModel model(file.bytes()); }

std::vector<int32_t> logits_of(const EditedFile& file, Mode mode = Mode::kLossless) {
  const TestModel model(file.bytes());
  return TestContext(model, {.mode = mode, .kernels = &best_kernels(detect_cpu())}).all_logits(random_tokens(40));
}

void erase_tensors(EditedFile& file, const std::string& part) {
  REQUIRE(std::erase_if(file.tensors, [&](const auto& entry) { return entry.first.find(part) != std::string::npos; }) >
          0);
}

TEST_CASE("every variant meets the lossless bar, with and without outliers") {
  for (const auto& variant : graph_variants()) {
    for (const Outliers outliers : {Outliers::kNone, Outliers::kMassive}) {
      INFO(variant.first, ", outliers ", static_cast<int>(outliers));
      Recipe recipe = variant.second;
      recipe.outliers = outliers;
      if (outliers == Outliers::kNone) recipe.types = kOnlyF32;
      check_lossless(recipe, 70);
    }
  }
}

TEST_CASE("experts and both latent layouts meet the lossless bar in Q2_K mixtures") {
  Recipe older = kDeepSeekV2Lite;
  older.joined_kv = true;
  for (const Recipe& recipe : {kMixtral, kDeepSeekV3, older}) check_lossless(in_q2_k(recipe), 9);
}

TEST_CASE("w8a8 and hybrid stay close to lossless in every variant, when every expert is used") {
  for (const auto& variant : graph_variants()) {
    INFO(variant.first);
    Recipe recipe = variant.second;
    recipe.experts_used = TestModel(recipe).config.experts.count;
    recipe.expert_groups = 0;
    check_fast_modes(recipe);
  }
}

// Where two experts nearly tie, rounding can choose the other one. That token's logits are then far off, in any engine.
// Only the last layer has experts here, so that such a token cannot pass its error on to later ones.
TEST_CASE("w8a8 stays close to lossless on most tokens in every variant, when experts are chosen") {
  for (const auto& variant : graph_variants()) {
    INFO(variant.first);
    Recipe recipe = variant.second;
    recipe.layers = recipe.architecture == "deepseek2" ? recipe.dense_layers + 1 : 1;
    const EditedFile file(recipe);
    const std::vector<double> exact = real_logits(logits_of(file));
    const std::vector<int32_t> fast = logits_of(file, Mode::kW8a8);
    const size_t size = recipe.vocabulary;
    size_t close = 0;
    for (size_t at = 0; at < exact.size(); at += size) {
      close += distance({&exact[at], size}, {&fast[at], size}, size).mean_kl < 4e-3 ? 1U : 0U;
    }
    CHECK(close >= exact.size() / size * 3 / 4);
  }
}

TEST_CASE("cosmos meets the lossless bar with g at 0, between and 1, and each gives other logits") {
  std::set<std::vector<int32_t>> outcomes;
  for (const Dyadic blend : {Dyadic{0, 0}, Dyadic{1, -7}, Dyadic{5, -3}, Dyadic{1, 0}}) {
    INFO("g is ", blend.mantissa, " times 2 to the ", blend.exponent);
    check_lossless({.architecture = "cosmos", .blend = blend});
    // The shape of the published model's sibling.
    check_lossless({.architecture = "cosmos",
                    .layers = 4,
                    .width = 192,
                    .hidden = 768,
                    .head_size = 48,
                    .context_length = 128,
                    .vocabulary = 99,
                    .types = kOnlyF32,
                    .outliers = Outliers::kNone,
                    .tied_head = false,
                    .blend = blend},
                   blend.mantissa == 5 ? 128 : 16);
    outcomes.insert(logits_of(EditedFile({.architecture = "cosmos", .blend = blend})));
  }
  CHECK(outcomes.size() == 4);
}

// GPT-2 has another GELU, so both models lose their feed-forward branches but for the biases.
TEST_CASE("cosmos at g = 0 is GPT-2's attention bit for bit, in every mode") {
  for (const Dyadic blend : {Dyadic{0, 0}, Dyadic{1, -10}}) {
    EditedFile cosmos({.architecture = "cosmos", .blend = blend});
    for (auto& [name, tensor] : cosmos.tensors) {
      if (name.ends_with("ffn_down.weight")) tensor.data.assign(tensor.data.size(), 0);
    }
    EditedFile gpt2({.architecture = "gpt2"});
    for (auto& [name, tensor] : gpt2.tensors) tensor = cosmos.tensors.at(name);
    for (const Mode mode : kAllModes)
      CHECK((logits_of(cosmos, mode) == logits_of(gpt2, mode)) == (blend.mantissa == 0));
  }
}

TEST_CASE("cosmos's seeded vocabulary takes the longest match, with no BOS and a bare backslash") {
  const TestModel model(Recipe{.architecture = "cosmos"});
  constexpr Token kSecondWord = 257;
  CHECK(tokens_of(model.file(), "a \\\n\xFF") == std::vector<Token>{kSecondWord, '\\', '\n', 255});
}

TEST_CASE("each key of routing and of latent YaRN changes the logits as the reference says") {
  const auto flag = [](bool value) { return [value](gguf::Writer& writer, Text key) { writer.put_flag(key, value); }; };
  const Recipe& v2 = kDeepSeekV2Lite;
  const Recipe& v3 = kDeepSeekV3;
  check_edit(kMixtral, [](EditedFile& file) { file.set_count("llama.expert_used_count", 4); });
  check_edit(kMixtral, [](EditedFile& file) { file.set_count("llama.expert_used_count", 1); });
  check_edit(v2, [](EditedFile& file) { file.set_count("deepseek2.expert_gating_func", 2); });
  check_edit(v2, [](EditedFile& file) { file.set_real("deepseek2.expert_weights_scale", 16); });
  check_edit(v2, [&](EditedFile& file) { file.keys["deepseek2.expert_weights_norm"] = flag(true); });
  check_edit(v2, [](EditedFile& file) { file.set_floats("blk.1.exp_probs_b.bias", {0, 0, -1, 0, 0.1F, 0, 2, 0}); });
  check_edit(v2, [](EditedFile& file) {
    file.set_count("deepseek2.expert_group_count", 2).set_count("deepseek2.expert_group_used_count", 1);
  });
  check_edit(v3, [](EditedFile& file) { file.set_count("deepseek2.expert_gating_func", 1); });
  check_edit(v3, [&](EditedFile& file) { file.keys["deepseek2.expert_weights_norm"] = flag(false); });
  check_edit(v3, [](EditedFile& file) { file.set_real("deepseek2.expert_weights_scale", 0); });
  check_edit(v3, [](EditedFile& file) { file.erase("deepseek2.expert_group_count"); });
  check_edit(v3, [](EditedFile& file) { erase_tensors(file, "exp_probs_b"); });
  check_edit(v3, [](EditedFile& file) { file.erase("deepseek2.rope.scaling.yarn_log_multiplier"); });
  check_edit(v3, [](EditedFile& file) { file.set_real("deepseek2.rope.scaling.yarn_log_multiplier", 0); });
  check_edit(v3, [](EditedFile& file) { file.set_real("deepseek2.rope.scaling.attn_factor", 1.25); });
  check_edit(v3, [](EditedFile& file) { file.set_real("deepseek2.rope.scaling.factor", 40); });
}

TEST_CASE("equal router scores go to the lowest experts and groups") {
  for (const Recipe& recipe : {kMixtral, kDeepSeekV3}) {
    check_edit(recipe, [](EditedFile& file) {
      for (auto& [name, tensor] : file.tensors) {
        if (name.ends_with("gate_inp.weight") || name.ends_with("probs_b.bias"))
          tensor.data.assign(tensor.data.size(), 0);
      }
    });
  }
}

// A selection bias can choose experts whose own scores are tiny, which normalising then magnifies.
TEST_CASE("a confident router meets the lossless bar") {
  for (const Recipe& recipe : {kMixtral, kDeepSeekV2Lite, kDeepSeekV3}) {
    check_edit(recipe, [](EditedFile& file) {
      FileBytes& router = file.tensors.at("blk.1.ffn_gate_inp.weight").data;
      constexpr uint32_t kTimes16 = 4U << 23;
      for (size_t at = 0; at < router.size(); at += 4) store_le(&router[at], load_le<uint32_t>(&router[at]) + kTimes16);
    });
  }
}

TEST_CASE("what a file leaves out follows from its sizes") {
  const Recipe lite{.architecture = "deepseek2", .layers = 27, .width = 32, .heads = 1, .experts = 2, .query_rank = 0};
  CHECK(logits_of(EditedFile(lite).erase("deepseek2.attention.q_lora_rank")) == logits_of(EditedFile(lite)));
  Recipe with_nextn = lite;
  with_nextn.nextn_layers = 1;
  CHECK(logits_of(EditedFile(with_nextn).set_count("deepseek2.attention.q_lora_rank", 1536)) ==
        logits_of(EditedFile(with_nextn)));
  const Recipe qwen{.architecture = "qwen3moe", .hidden = 64};
  CHECK(logits_of(EditedFile(qwen).erase("qwen3moe.expert_feed_forward_length")) == logits_of(EditedFile(qwen)));

  // GLM-4.7-Flash, which gates by the sigmoid.
  const Recipe glm{
      .architecture = "deepseek2", .layers = 47, .width = 32, .heads = 1, .vocabulary = 154880, .experts = 3};
  const TestModel model(glm);
  CHECK(model.config.experts.sigmoid);
  check_lossless(model, 3);
}

TEST_CASE("a deepseek2 with no experts meets the lossless bar") {
  EditedFile file({.architecture = "deepseek2", .dense_layers = 2});
  check_lossless(TestModel(file.erase("deepseek2.expert_count").erase("deepseek2.expert_used_count").bytes()));
}

TEST_CASE("a variant's weight that is missing, or has the wrong shape, is named") {
  for (const auto& variant : graph_variants()) {
    const EditedFile whole(variant.second);
    for (const auto& entry : whole.tensors) {
      const std::string& name = entry.first;
      const std::vector<uint64_t>& shape = entry.second.shape;
      if (!name.starts_with("blk.1.") || shape.size() == 1) continue;
      INFO(variant.first);
      const bool fused = name.ends_with("qkv.weight") || name.ends_with("gate_up_exps.weight");
      CHECK_ERROR((fused ? "" : name) + " is missing", load(EditedFile(whole).erase(name)));
      EditedFile file = whole;
      EditedFile::Tensor& tensor = file.tensors[name];
      tensor.shape.back() *= 2;
      tensor.data.resize(2 * tensor.data.size());
      CHECK_ERROR(name + " has the wrong shape", load(file));
      if (shape.size() != 3) continue;
      tensor = entry.second;
      std::swap(tensor.shape[1], tensor.shape[2]);
      CHECK_ERROR(name + " has the wrong shape", load(file));
    }
  }
}

TEST_CASE("a variant's key that is missing or makes no sense is named") {
  const auto v3 = [] { return EditedFile(kDeepSeekV3); };
  for (const std::string key : {"attention.kv_lora_rank", "attention.value_length_mla", "rope.dimension_count",
                                "expert_used_count", "expert_feed_forward_length", "expert_group_used_count"}) {
    CHECK_ERROR(key, load(v3().erase("deepseek2." + key)));
    CHECK_ERROR(key, load(v3().set_count("deepseek2." + key, 0)));
  }
  const std::pair<std::string, uint32_t> faults[] = {
      {"expert_count", 1025},      {"expert_used_count", 13},    {"expert_gating_func", 3},
      {"expert_group_count", 5},   {"expert_group_count", 12},   {"expert_group_used_count", 5},
      {"nextn_predict_layers", 3}, {"rope.dimension_count", 40}, {"rope.dimension_count", 7}};
  for (const auto& fault : faults)
    CHECK_ERROR(fault.first, load(v3().set_count("deepseek2." + fault.first, fault.second)));
  CHECK_ERROR("hold enough experts", load(v3().set_count("deepseek2.expert_used_count", 7)));
  CHECK_ERROR("temperature_scale", load(v3().set_real("deepseek2.attention.temperature_scale", 0.1F)));
  CHECK_ERROR("no rope scaling but YaRN", load(v3().set_text("deepseek2.rope.scaling.type", "linear")));
  CHECK_ERROR("has no place", load(v3().set_count("deepseek2.leading_dense_block_count", 2)));
  CHECK_ERROR("_shexp.weight has no place", load(v3().set_count("deepseek2.expert_shared_count", 0)));

  CHECK_ERROR("expert_count", load(EditedFile({.architecture = "qwen3moe"}).erase("qwen3moe.expert_count")));
  CHECK_ERROR("qwen3.expert_count", load(EditedFile({.architecture = "qwen3"}).set_count("qwen3.expert_count", 8)));
  CHECK_ERROR("llama.expert_gating_func", load(EditedFile(kMixtral).set_count("llama.expert_gating_func", 2)));
  CHECK_ERROR("exp_probs_b.bias has no place",
              load(EditedFile(kMixtral).set_floats("blk.0.exp_probs_b.bias", {0, 0, 0, 0})));
  CHECK_ERROR("key_length must exceed",
              load(EditedFile({.architecture = "cosmos"}).set_count("cosmos.attention.key_length", 16)));
}

struct ArenaSizes {
  uint64_t model;
  uint64_t context;
};

ArenaSizes arena_sizes(const Recipe& recipe, const ContextOptions& options) {
  const TestModel model(recipe);
  Arena for_model;
  Arena for_context;
  check(Model().plan({&model.file(), 1}, for_model));
  Forward forward;
  Sequence sequence;
  check(plan_alone(sequence, forward, model, options, for_context));
  return {for_model.needed(), for_context.needed()};
}

TEST_CASE("more experts add only their scores to the arenas") {
  constexpr uint32_t kFew = 8, kMany = 256, kBatch = 16;
  for (Recipe recipe : {kMixtral, Recipe{.architecture = "qwen3moe"}, kDeepSeekV3}) {
    for (const Mode mode : kAllModes) {
      const ContextOptions options{mode, 64, kBatch, &best_kernels(detect_cpu())};
      recipe.layers = 2;
      recipe.experts = kFew;
      const ArenaSizes few = arena_sizes(recipe, options);
      recipe.experts = kMany;
      const ArenaSizes many = arena_sizes(recipe, options);
      CHECK(many.model == few.model);
      // A score for each token of the batch, and a few numbers to choose and to group by.
      CHECK(many.context - few.context <= (kMany - kFew) * (kBatch + 4) * sizeof(int64_t));
    }
  }
}

TEST_CASE("a latent cache holds only the latent and the rotated key, in either layout") {
  for (const bool joined : {false, true}) {
    const auto bytes_per_token = [joined](uint32_t heads) {
      const Recipe recipe{.architecture = "deepseek2",
                          .layers = 8,
                          .heads = heads,
                          .rotated_size = 32,
                          .latent = 128,
                          .joined_kv = joined};
      const auto size = [&](uint32_t capacity) {
        return arena_sizes(recipe, {.capacity = capacity, .batch = 1}).context;
      };
      return (size(1024) - size(512)) / 512 / recipe.layers;
    };
    // Each value is a 32-bit code. The rest is shifts, and what a context holds for a token whatever its layers.
    CHECK(bytes_per_token(2) >= 4 * (128 + 32));
    CHECK(bytes_per_token(16) <= 5 * (128 + 32));
  }
}

}  // namespace
}  // namespace nf
