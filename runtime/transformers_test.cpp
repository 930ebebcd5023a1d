// runtime/transformers_test.cpp: logits that Hugging Face transformers 5.17 computed from the same seeded weights.
//
// They check the product and the double-precision reference alike against someone else's reading of each graph.
// `gates/compare_transformers.py --record` prints them; its cases and these recipes must stay alike.
#include <doctest/doctest.h>

#include <cmath>

#include "runtime/model_testing.h"
#include "runtime/reference_testing.h"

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

}  // namespace
}  // namespace nf
