// runtime/graph/forward_test.cpp: single steps of the forward pass against values worked out by hand.
#include <doctest/doctest.h>

#include <cmath>

#include "testing/edited_file.h"

namespace nf {
namespace {

using Vector = std::vector<double>;

void check_near(const Vector& found, const Vector& expected, double tolerance = 1e-6) {
  REQUIRE(found.size() == expected.size());
  for (size_t i = 0; i < found.size(); ++i) CHECK_MESSAGE(std::abs(found[i] - expected[i]) <= tolerance, "value ", i);
}

Recipe one_head_of_four(Text architecture) {
  return {.architecture = architecture,
          .width = 4,
          .heads = 1,
          .kv_heads = 1,
          .head_size = 4,
          .types = kOnlyF32,
          .outliers = Outliers::kNone};
}

// The rotation, at `position`, of a query that is the same for every token.
Vector rotated(EditedFile file, const std::vector<float>& query, size_t position, int32_t layer = 0) {
  const std::string name = "blk." + std::to_string(layer) + ".attn_q";
  file.set_floats(name + ".weight", std::vector<float>(16), {4, 4}).set_floats(name + ".bias", query);
  return observe(TestModel(file.bytes()), random_tokens(position + 1), Step::kQueryRotation, layer)[position];
}

TEST_CASE("llama rotates adjacent pairs, and Qwen split halves") {
  check_near(rotated(EditedFile(one_head_of_four("llama")), {1, 0, 0, 0}, 1), {std::cos(1), std::sin(1), 0, 0});
  check_near(rotated(EditedFile(one_head_of_four("qwen2")), {1, 0, 0, 0}, 1), {std::cos(1), 0, std::sin(1), 0});
}

TEST_CASE("rope_freqs divides each pair's angle") {
  const EditedFile file = EditedFile(one_head_of_four("llama")).set_floats("rope_freqs.weight", {1, 8});
  check_near(rotated(file, {1, 0, 1, 0}, 800), {std::cos(800), std::sin(800), std::cos(1), std::sin(1)});
}

TEST_CASE("Gemma's local layers use a base of 10000 when the file names only the global one") {
  Recipe recipe = one_head_of_four("gemma3");
  recipe.rope_base = 1000000;
  recipe.window = 512;
  recipe.window_period = 2;
  EditedFile file(recipe);
  for (const char* name : {"blk.0.attn_q_norm.weight", "blk.1.attn_q_norm.weight"}) file.set_floats(name, {0, 1, 0, 0});
  check_near(rotated(file, {100, 100, 100, 100}, 100, 0), {0, std::cos(1), 0, std::sin(1)});
  check_near(rotated(file, {100, 100, 100, 100}, 100, 1), {0, std::cos(0.1), 0, std::sin(0.1)});
}

TEST_CASE("Gemma scales the embedding, and adds nothing to its norms' weights") {
  EditedFile file(one_head_of_four("gemma3"));
  file.set_floats("token_embd.weight", std::vector<float>(4 * 320, 1.5), {4, 320});
  const TestModel model(file.set_floats("blk.0.attn_norm.weight", {1, 1, 1, 1}).bytes());
  check_near(observe(model, {5}, Step::kEmbedding, -1)[0], {3, 3, 3, 3});
  check_near(observe(model, {5}, Step::kAttentionNorm, 0)[0], {1, 1, 1, 1});
}

TEST_CASE("the head size is the file's key length, not the width over the heads") {
  const TestModel model(Recipe{.architecture = "qwen3", .width = 32, .heads = 2, .kv_heads = 1, .head_size = 32});
  const auto step = [&model](Step which) { return observe(model, {5, 6}, which, 0); };
  const Vector plain = step(Step::kQueryNorm)[1];
  const Vector query = step(Step::kQueryRotation)[1];
  REQUIRE(query.size() == 64);
  const double slowest = std::pow(10000, -30.0 / 32);
  check_near({query[31]}, {plain[15] * std::sin(slowest) + plain[31] * std::cos(slowest)});

  const std::vector<Vector> keys = step(Step::kKeyRotation);
  const std::vector<Vector> values = step(Step::kValue);
  double lead = 0;
  for (size_t i = 0; i < 32; ++i) lead += query[i] * (keys[0][i] - keys[1][i]) / std::sqrt(32);
  const double share = 1 / (1 + std::exp(-lead));
  check_near({step(Step::kAttention)[1][0]}, {share * values[0][0] + (1 - share) * values[1][0]});
}

}  // namespace
}  // namespace nf
