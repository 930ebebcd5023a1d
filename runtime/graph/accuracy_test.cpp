// runtime/graph/accuracy_test.cpp: every architecture, option and tensor type against the double-precision reference.
#include "testing/accuracy.h"

#include <doctest/doctest.h>

#include <cmath>

#include "testing/distance.h"
#include "testing/reference.h"

namespace nf {
namespace {

TEST_CASE("the distance between rows has its closed form") {
  const std::vector<double> even{5, 5, 0, 0};
  const Distance found = distance(even, std::vector<int32_t>{0, 1 << 20, 3 << 20, 3 << 20}, 2);
  CHECK(found.mean_kl == doctest::Approx(std::log(std::cosh(0.5)) / 2).epsilon(1e-12));
  CHECK(found.worst_logit == 5);
}

TEST_CASE("every architecture meets the lossless bar, with and without outliers") {
  for (const Architecture& architecture : kArchitectures) {
    for (const Outliers outliers : {Outliers::kNone, Outliers::kUsual, Outliers::kMassive}) {
      INFO(std::string(architecture.name), ", outliers ", static_cast<int>(outliers));
      check_lossless({.architecture = architecture.name, .layers = 3, .outliers = outliers});
      check_lossless({.architecture = architecture.name, .seed = 1, .types = kOnlyF32, .outliers = outliers});
    }
  }
}

TEST_CASE("every architecture meets the lossless bar with a separate head, biases, fused QKV and ragged sizes") {
  for (const Architecture& architecture : kArchitectures) {
    INFO(std::string(architecture.name));
    check_lossless({.architecture = architecture.name, .tied_head = false, .biases = true});
    check_lossless({.architecture = architecture.name, .biases = true, .fused_qkv = true});
    check_lossless({.architecture = architecture.name,
                    .width = 42,
                    .hidden = 172,
                    .heads = 7,
                    .kv_heads = 1,
                    .head_size = 6,
                    .vocabulary = 263});
    check_lossless(
        {.architecture = architecture.name, .width = 96, .hidden = 37, .heads = 3, .kv_heads = 3, .head_size = 32});
  }
}

TEST_CASE("every tensor type meets the lossless bar, alone and in a mixture") {
  const std::vector<TensorType> types = all_tensor_types();
  REQUIRE(types.size() == 27);
  Recipe recipe{.width = 256, .hidden = 512, .head_size = 64, .vocabulary = 261, .outliers = Outliers::kMassive};
  for (const TensorType& type : types) {
    INFO(std::string(type_info(type).name));
    recipe.types = {&type, 1};
    const TestModel model(recipe);
    REQUIRE(model.weights(1, "ffn_down").weight.type == type);
    check_lossless(model, 9);
  }
  recipe.layers = 3;
  recipe.types = types;
  check_lossless(recipe, 9);
}

TEST_CASE("scaled rotations meet the lossless bar, past the original context") {
  for (const char* architecture : {"llama", "qwen2"}) {
    for (const char* scaling : {"linear", "yarn", "none"}) {
      INFO(std::string(architecture), " ", std::string(scaling));
      check_lossless({.architecture = architecture, .context_length = 256, .rope_scaling = scaling}, 100);
    }
  }
  check_lossless({.rope_base = 500000, .rope_freqs = true}, 100);
  check_lossless({.head_size = 128, .context_length = 2048, .rope_base = 1000000, .rope_scaling = "yarn"});
}

TEST_CASE("a sliding window meets the lossless bar on both sides of its edge") {
  check_lossless({.architecture = "gemma3", .layers = 7, .rope_base = 1000000, .rope_scaling = "linear", .window = 17});
  check_lossless({.architecture = "gemma3", .window = 1, .window_period = 2});
  check_lossless({.architecture = "gemma3", .window = 64, .window_period = 2, .logit_cap = 5}, 150);
}

// As in Gemma 3 270M, whose feed-forward branch falls to 1e-4 before a norm with weights in the hundreds.
FileBytes gemma_with_faint_branch() {
  const Recipe recipe{.architecture = "gemma3", .types = kOnlyF32, .outliers = Outliers::kNone};
  EditedFile file(recipe);
  file.set_floats("blk.0.ffn_norm.weight", std::vector<float>(recipe.width, 1.0F / 1024));
  file.set_floats("blk.0.post_ffw_norm.weight", std::vector<float>(recipe.width, 256));
  return file.bytes();
}

TEST_CASE("a faint branch that ends in a norm meets the lossless bar") {
  check_lossless(TestModel(gemma_with_faint_branch()));
}

TEST_CASE("an observer sees a faint branch in Q24, and changes its bits only by writing to it") {
  const TestModel model(gemma_with_faint_branch());
  const std::vector<Token> tokens = random_tokens(3);
  const std::vector<double> gate = observe(model, tokens, Step::kGate, 0)[2];
  const std::vector<double> up = observe(model, tokens, Step::kUp, 0)[2];
  const std::vector<double> hidden = observe(model, tokens, Step::kActivation, 0)[2];
  for (size_t i = 0; i < hidden.size(); ++i) CHECK(std::abs(hidden[i] - gate[i] / 2 * up[i]) < 1e-7);

  const auto logits_with = [&](void (*callback)(void*, const Observation&)) {
    return TestContext(model, {.observer = {callback}}).all_logits(tokens);
  };
  CHECK(logits_with([](void*, const Observation&) {}) == logits_with(nullptr));
  CHECK(logits_with([](void*, const Observation& seen) {
          if (seen.step == Step::kDown && seen.layer == 0) fill(seen.values.data(), seen.values.size(), 0);
        }) != logits_with(nullptr));
}

TEST_CASE("a Gemma of 62 layers scales its scores by the width over the heads") {
  check_lossless(
      {.architecture = "gemma3", .layers = 62, .width = 32, .hidden = 32, .heads = 2, .kv_heads = 1, .head_size = 8},
      12);
}

TEST_CASE("a Qwen2 with key biases in the hundreds meets the lossless bar over 1000 tokens") {
  check_lossless({.architecture = "qwen2", .heads = 2, .kv_heads = 1, .head_size = 32, .rope_base = 1000000}, 1000);
}

TEST_CASE("each rarer key and tensor changes the logits as the reference says") {
  const Recipe llama;
  const Recipe yarn{.context_length = 256, .rope_scaling = "yarn"};
  const Recipe gemma{.architecture = "gemma3", .window = 16};
  check_edit(llama, [](EditedFile& file) { file.set_real("llama.rope.scale_linear", 2.5); });
  check_edit(llama, [](EditedFile& file) { file.set_real("llama.rope.scaling.attn_factor", 1.25); });
  check_edit(llama, [](EditedFile& file) { file.set_count("llama.rope.dimension_count", 6); });
  check_edit(llama, [](EditedFile& file) { file.set_real("llama.attention.layer_norm_rms_epsilon", 0.3F); });
  check_edit(llama, [](EditedFile& file) {
    file.set_floats("output.bias", std::vector<float>(320, 0.1F)).set_float("output.bias", 7, -3);
  });
  check_edit(yarn, [](EditedFile& file) { file.set_real("llama.rope.scaling.yarn_beta_fast", 2); });
  check_edit(yarn, [](EditedFile& file) { file.set_real("llama.rope.scaling.yarn_beta_slow", 8); });
  check_edit(yarn, [](EditedFile& file) { file.set_real("llama.rope.scaling.factor", 0.5); });
  check_edit(yarn, [](EditedFile& file) { file.erase("llama.rope.scaling.original_context_length"); });
  check_edit(gemma, [](EditedFile& file) { file.set_real("gemma3.rope.freq_base_swa", 100); });
  check_edit(gemma, [](EditedFile& file) { file.set_count("gemma3.attention.sliding_window", 0); });
  check_edit(gemma, [](EditedFile& file) { file.set_count("gemma3.attention.sliding_window_pattern", 1); });
  check_edit(gemma, [](EditedFile& file) { file.set_real("gemma3.final_logit_softcapping", 30); });
}

TEST_CASE("w8a8 and hybrid stay close to lossless in every architecture and block type") {
  for (const Architecture& architecture : kArchitectures) {
    INFO(std::string(architecture.name));
    // Nothing drowns a choice of experts that rounding tips in gpt-oss, whose activations are clamped. So it uses all.
    const uint32_t experts = architecture.has(kClampedSwiglu) ? Recipe{}.experts_used : 0;
    check_fast_modes({.architecture = architecture.name, .outliers = Outliers::kMassive, .experts = experts});
  }
  for (const TensorType& type : all_tensor_types()) {
    INFO(std::string(type_info(type).name));
    if (!type_info(type).quantised()) continue;
    check_fast_modes({.layers = 1, .width = 256, .hidden = 256, .head_size = 64, .types = {&type, 1}});
  }
}

TEST_CASE("float matrices take the lossless product in every mode") {
  constexpr TensorType kFloats[] = {TensorType::kF32, TensorType::kF16, TensorType::kBF16};
  const TestModel model(Recipe{.types = kFloats});
  const std::vector<Token> tokens = random_tokens(20);
  CHECK(model.quantised_matrices == 0);
  const std::vector<int32_t> exact = TestContext(model).all_logits(tokens);
  CHECK(TestContext(model, {.mode = Mode::kHybrid}).all_logits(tokens, Origin::kGenerated) == exact);
  TestContext fast(model, {.mode = Mode::kW8a8});
  CHECK(distance(real_logits(exact), fast.all_logits(tokens), model.config.vocabulary).mean_kl < 1e-5);  // its cache
  CHECK(fast.eight_bit_products() == 0);
}

}  // namespace
}  // namespace nf
