// gates/inspect/probe_test.cpp: collapsed caches are flagged, and healthy ones that look alike are not.
#include "gates/inspect/probe.h"

#include <doctest/doctest.h>

#include "testing/recorder.h"
#include "testing/statistic.h"

namespace nf {
namespace {

Probe probe_of(const FileBytes& file, const std::vector<Token>& tokens = random_tokens(32)) {
  return probe(runner_of(TestModel(file)), tokens, {});
}

std::string collapsed(const Probe& result) {
  std::string list;
  for (const Probed& probed : result.vectors) {
    if (!probed.collapse.empty()) list.append(probed.kind).append(" " + probed.site.layer_name() + ";");
  }
  CHECK(result.verdict.outcome == (list.empty() ? Verdict::kPass : Verdict::kFail));
  return list;
}

float zero(size_t /*row*/, size_t /*column*/, const std::vector<float>& /*weights*/) { return 0; }
float first_row(size_t /*row*/, size_t column, const std::vector<float>& weights) { return weights[column]; }

// The last layer's matrix mostly reads a channel that is the same for every token, so all give nearly one vector.
FileBytes drowned(const Recipe& recipe, const std::string& matrix) {
  EditedFile file(recipe);
  const auto columns = size_t{recipe.width};
  change_matrix(file, "token_embd.weight", [&](size_t row, size_t column, auto& weights) {
    return column == 0 ? 3.0F : weights[row * columns + column];
  });
  return change_matrix(file, matrix,
                       [&](size_t row, size_t column, auto& weights) {
                         return weights[row * columns + column] * (column == 0 ? 100.0F : 1.0F);
                       })
      .bytes();
}

TEST_CASE("cosines and lengths are those of plane geometry") {
  const VectorList vectors{{3 * kOne, 4 * kOne}, {-4 * kOne, 3 * kOne}, {-6 * kOne, -8 * kOne}};
  const Cosines cosines(vectors);
  CHECK(cosines.mean.places(6).c_str() == std::string("-0.333333"));
  CHECK(cosines.minimum.places(6).c_str() == std::string("-1.000000"));
  CHECK(cosines.maximum.places(6).c_str() == std::string("0.000000"));
  CHECK(to_double(cosines.mean_magnitude) == doctest::Approx(1.0 / 3));
  CHECK(to_double(lengths_of(vectors).mean) == doctest::Approx(20.0 / 3));
  CHECK(to_double(lengths_of(vectors).maximum) == doctest::Approx(10));
  CHECK(centred({{1, 10}, {3, 20}}) == VectorList{{-1, -5}, {1, 5}});
  CHECK(to_double(Cosines({{1, 0}, {int64_t{1} << 46, int64_t{1} << 46}}).mean) == doctest::Approx(std::sqrt(0.5)));
}

TEST_CASE("probe passes a seeded model of each architecture") {
  for (const Architecture& architecture : kArchitectures) {
    INFO(std::string(architecture.name));
    const Probe result = probe_of(seeded_file({.architecture = architecture.name}));
    const bool recurrent = architecture.mixer == MixerKind::kShortConv || architecture.mixer == MixerKind::kDeltaRule;
    CHECK(result.vectors.size() == (recurrent ? 4 : 6));
    CHECK(collapsed(result) == "");
  }
}

TEST_CASE("probe passes a Qwen2 whose key biases make its keys look alike") {
  const Probe result = probe_of(seeded_file({.architecture = "qwen2"}));
  CHECK(collapsed(result) == "");
  CHECK(to_double(result.vectors[0].cosines.mean) > 0.99);
  CHECK(to_double(result.vectors[0].centred.mean_magnitude) < 0.9);
}

TEST_CASE("probe flags keys or values that have collapsed, even behind a bias and rotation") {
  const Recipe recipe{.architecture = "qwen2", .types = kOnlyF32, .outliers = Outliers::kNone};
  const auto broken = [&](const std::string& matrix, auto change) {
    EditedFile file(recipe);
    return collapsed(probe_of(change_matrix(file, matrix, change).bytes()));
  };
  CHECK(broken("blk.1.attn_k.weight", zero) == "keys 1;");
  CHECK(broken("blk.0.attn_k.weight", first_row) == "keys 0;");
  CHECK(broken("blk.1.attn_v.weight", zero) == "values 1;");
  CHECK(collapsed(probe_of(drowned(recipe, "blk.1.attn_v.weight"))) == "values 1;");
}

TEST_CASE("probe flags a broken latent projection") {
  const Recipe recipe{.architecture = "deepseek2", .types = kOnlyF32, .outliers = Outliers::kNone};
  const std::string matrix = "blk.1.attn_kv_a_mqa.weight";
  for (const auto change : {zero, first_row}) {
    EditedFile file(recipe);
    CHECK(collapsed(probe_of(change_matrix(file, matrix, change).bytes())) == "latent 1;rotated key 1;");
  }
  const Probe result = probe_of(drowned(recipe, matrix));
  CHECK(collapsed(result).starts_with("latent 1;"));
  CHECK(to_double(result.vectors[3].cosines.mean) == doctest::Approx(0.99).epsilon(0.005));
}

TEST_CASE("a text of too few different tokens proves nothing, so the probe is skipped") {
  CHECK(probe_of(seeded_file({}), std::vector<Token>(40, 7)).verdict.outcome == Verdict::kSkip);
}

}  // namespace
}  // namespace nf
