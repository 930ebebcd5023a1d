// runtime/selftest/seeded_model_test.cpp: seeded models are the same everywhere, and as hard as they claim to be.
#include <doctest/doctest.h>

#include <algorithm>
#include <cmath>

#include "testing/files.h"
#include "testing/model.h"

namespace nf {
namespace {

uint64_t start_of_hash(const FileBytes& bytes) {
  Sha256 hash;
  hash.add(bytes);
  return load_le<uint64_t>(hash.finish().bytes);
}

// Of every value that a step yields for 16 tokens, in rising order.
std::vector<double> magnitudes_at(const Recipe& recipe, Step step, int32_t layer) {
  std::vector<double> all;
  for (const std::vector<double>& values : observe(TestModel(recipe), random_tokens(16), step, layer)) {
    for (const double value : values) all.push_back(std::abs(value));
  }
  std::sort(all.begin(), all.end());
  return all;
}

TEST_CASE("a recipe gives the same bytes on every machine, in a buffer or through a sink") {
  using enum TensorType;
  const std::vector<TensorType> types{kF32,  kF16,  kQ4_0, kQ4_1,   kQ5_0,   kQ5_1, kQ8_0,  kQ2_K,  kQ3_K,
                                      kQ4_K, kQ5_K, kQ6_K, kIQ4_NL, kIQ4_XS, kBF16, kTQ1_0, kTQ2_0, kMXFP4};
  Recipe recipe{.layers = 3, .width = 256, .hidden = 256, .types = types, .biases = true, .rope_freqs = true};
  const FileBytes bytes = seeded_file(recipe);
  CHECK(start_of_hash(bytes) == 0xE6BCC019865937C2);

  FileBytes streamed;
  const auto append = [](void* file, Bytes more) {
    static_cast<FileBytes*>(file)->insert(static_cast<FileBytes*>(file)->end(), more.begin(), more.end());
  };
  check(write_seeded(recipe, gguf::Sink{append, &streamed}));
  CHECK(streamed == bytes);
  recipe.seed = 1;
  CHECK(seeded_file(recipe) != bytes);
}

TEST_CASE("a bad recipe and a small buffer are errors") {
  constexpr TensorType kUnknown[] = {TensorType{40}};
  CHECK_ERROR("no architecture called mamba", seeded_file({.architecture = "mamba"}));
  CHECK_ERROR("sizes are from 1", seeded_file({.heads = 0}));
  CHECK_ERROR("sizes are from 1", seeded_file({.types = {}}));
  CHECK_ERROR("NVFP4", seeded_file({.types = kUnknown}));
  FileBytes small(static_cast<size_t>(seeded_size({}) - 1));
  CHECK(write_seeded({}, small).code == Code::kArenaTooSmall);
}

TEST_CASE("a row that fits no block of its type falls back to Q8_0, and then to F16") {
  constexpr TensorType kWide[] = {TensorType::kQ4_K};
  const TestModel model(Recipe{.width = 256, .hidden = 100, .types = kWide});
  CHECK(model.weights(0, "ffn_up").weight.type == TensorType::kQ4_K);
  CHECK(model.weights(0, "attn_output").weight.type == TensorType::kQ8_0);
  CHECK(model.weights(0, "ffn_down").weight.type == TensorType::kF16);
}

TEST_CASE("outliers are as large as those of trained models") {
  for (const Architecture& architecture : kArchitectures) {
    INFO(std::string(architecture.name));
    const Recipe recipe{.architecture = architecture.name, .outliers = Outliers::kMassive};
    const std::vector<double> stream = magnitudes_at(recipe, Step::kFeedForwardResidual, 0);
    CHECK(stream.back() > 1e5);
    CHECK(stream.back() > 1000 * stream[stream.size() / 2]);
    const Step activation = architecture.experts == Experts::kAlways ? Step::kExpertActivation : Step::kActivation;
    CHECK(magnitudes_at(recipe, activation, 1).back() > (architecture.has(kClampedSwiglu) ? 1 : 1000));
  }
  CHECK(magnitudes_at({.architecture = "qwen2"}, Step::kKey, 0).back() > 200);
  CHECK(magnitudes_at({.architecture = "qwen2", .outliers = Outliers::kNone}, Step::kKey, 0).back() < 10);
}

TEST_CASE("some scales are subnormal, and about half are negative") {
  const TestModel model(Recipe{});
  const Matrix& matrix = model.embedding.weight;
  uint32_t subnormal = 0;
  uint32_t negative = 0;
  for (uint32_t row = 0; row < matrix.rows; ++row) {
    const auto scale = load_le<uint16_t>(matrix.row(row));
    subnormal += (scale & kFloat16.infinity()) == 0 && (scale & 0x3FF) != 0 ? 1U : 0U;
    negative += (scale & kFloat16.sign_bit()) != 0 ? 1U : 0U;
  }
  CHECK(subnormal > 0);
  CHECK(negative > matrix.rows / 3);
}

TEST_CASE("a deep model's outliers do not grow out of range") {
  for (const Architecture& architecture : kArchitectures) {
    const TestModel model(Recipe{.architecture = architecture.name, .layers = 32, .outliers = Outliers::kMassive});
    CHECK_NOTHROW(TestContext(model, {.kernels = &best_kernels(detect_cpu())}).all_logits(random_tokens(64)));
  }
}

TEST_CASE("the vocabulary has words, and a token for any byte") {
  const TestModel model(Recipe{});
  constexpr Token kBos = 1, kByte0 = 3, kSpace = 259;
  CHECK(tokens_of(model.file(), "z!") == std::vector<Token>{kBos, kSpace, kSpace + 26, kByte0 + '!'});
  CHECK(tokens_of(model.file(), "a").size() == 2);
}

}  // namespace
}  // namespace nf
