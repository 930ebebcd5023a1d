// runtime/graph/transformers_test.cpp: logits that Hugging Face transformers 5.17 computed from the same seeded
// weights.
//
// They check the product and the double-precision reference alike against someone else's reading of each graph.
// `gates/scripts/compare_transformers.py --record` prints them; its cases and these recipes must stay alike.
#include <doctest/doctest.h>

#include <cmath>

#include "testing/distance.h"
#include "testing/model.h"
#include "testing/reference.h"

namespace nf {
namespace {

constexpr struct { size_t position, token; } kRecorded[] = {{0, 5}, {1, 100}, {20, 200}, {46, 300}, {47, 0}, {47, 319}};

void check_recorded(Recipe recipe, const std::vector<double>& recorded) {
  recipe.context_length = 128;
  recipe.types = kOnlyF32;
  recipe.rope_base = 1000000;
  const TestModel model(recipe);
  std::vector<Token> tokens;
  for (uint32_t position = 0; position < 48; ++position) {
    tokens.push_back(static_cast<Token>((7 * position * position + 3) % recipe.vocabulary));
  }
  const std::vector<double> integer = real_logits(TestContext(model).all_logits(tokens));
  const std::vector<double> reference = reference_logits(model.file(), tokens);
  for (size_t i = 0; i < std::size(kRecorded); ++i) {
    const size_t at = kRecorded[i].position * recipe.vocabulary + kRecorded[i].token;
    INFO("recorded ", recorded.at(i));
    CHECK(std::abs(integer[at] - recorded.at(i)) < 1e-4);
    CHECK(std::abs(reference[at] - recorded.at(i)) < 1e-4);
  }
}

TEST_CASE("llama agrees with transformers: plain, with biases and a separate head, and with linear scaling") {
  check_recorded({}, {0.25800, -0.06019, -0.14476, -4.06729, 2.04253, 3.44959});
  check_recorded({.tied_head = false, .biases = true}, {-0.40347, -1.14908, 0.37030, 0.90693, 0.53373, -1.99123});
  check_recorded({.rope_scaling = "linear"}, {0.25800, -0.29568, -0.02987, -3.40738, 2.75834, 2.24612});
}

TEST_CASE("qwen2 agrees with transformers, with key biases in the hundreds and with YaRN") {
  check_recorded({.architecture = "qwen2", .outliers = Outliers::kMassive},
                 {-1.56703, -2.74543, -0.83423, 2.10709, -0.41580, 3.58554});
  check_recorded({.architecture = "qwen2", .rope_scaling = "yarn"},
                 {-1.50323, -2.60171, 0.71407, 1.22703, -1.07908, 3.55823});
}

TEST_CASE("qwen3 agrees with transformers") {
  check_recorded({.architecture = "qwen3", .head_size = 32}, {0.51418, 2.13052, -0.35859, 0.62394, 1.94845, -3.36314});
}

TEST_CASE("gemma3 agrees with transformers, past its window and under a soft cap") {
  check_recorded({.architecture = "gemma3",
                  .layers = 7,
                  .head_size = 32,
                  .outliers = Outliers::kMassive,
                  .rope_scaling = "linear",
                  .window = 16,
                  .logit_cap = 8},
                 {-3.14028, -0.37552, 0.44514, -1.60638, -3.33137, -2.21270});
}

TEST_CASE("gpt2 agrees with transformers") {
  check_recorded({.architecture = "gpt2"}, {-1.01896, 1.21816, 0.34900, -0.74996, 1.88610, -2.20472});
}

TEST_CASE("Mixtral and qwen3moe agree with transformers") {
  check_recorded({.experts = 8, .experts_used = 3}, {1.83215, -0.87412, -0.42334, -1.04253, -3.45148, -1.56124});
  check_recorded({.architecture = "qwen3moe", .head_size = 32, .experts_used = 3},
                 {2.62371, -2.18152, 0.41178, 2.61729, 0.22776, 4.43898});
}

constexpr Recipe kDeepSeek{
    .architecture = "deepseek2", .layers = 3, .experts_used = 3, .value_size = 32, .shared_experts = 2};

TEST_CASE("DeepSeek V2 agrees with transformers, and so does V2-Lite in both layouts") {
  Recipe recipe = kDeepSeek;
  check_recorded(recipe, {1.27658, -3.28413, -1.35885, -0.19897, -1.20862, 0.00690});
  recipe.query_rank = 0;
  recipe.rope_scaling = "yarn";
  recipe.yarn_log_multiplier = {std::llround(0.0707 * 0x1p40), -40};
  check_recorded(recipe, {-3.19846, -0.46553, 1.86653, -4.13139, 5.04110, 0.17322});
  recipe.joined_kv = true;
  check_recorded(recipe, {1.99412, 2.94298, 1.27471, 3.53653, 3.24776, -0.17404});
}

TEST_CASE("DeepSeek V2 agrees with transformers with no log multiplier, dense layer or shared expert") {
  Recipe recipe = kDeepSeek;
  recipe.layers = 2;
  recipe.rope_scaling = "yarn";
  recipe.dense_layers = recipe.shared_experts = 0;
  check_recorded(recipe, {-3.44889, 2.27427, 0.32091, -1.69265, -3.24751, 2.84831});
}

TEST_CASE("DeepSeek V3 agrees with transformers, also in the older layout with fused experts and a nextn layer") {
  Recipe recipe = kDeepSeek;
  recipe.tied_head = false;
  recipe.rope_scaling = "yarn";
  recipe.yarn_log_multiplier = {std::llround(0.1 * 0x1p40), -40};
  recipe.expert_groups = 4;
  recipe.groups_used = 2;
  recipe.sigmoid_routing = true;
  check_recorded(recipe, {2.88991, -0.71221, -1.37454, -0.60650, 1.95552, -3.49040});
  recipe.joined_kv = recipe.fused_experts = true;
  recipe.nextn_layers = 1;
  check_recorded(recipe, {1.05404, 6.01401, 0.21666, 3.15441, 1.74210, 1.93232});
}

}  // namespace
}  // namespace nf
