// runtime/graph/families_test.cpp: files from llama.cpp's converter, against the logits of transformers in float64.
#include <doctest/doctest.h>

#include <cmath>

#include "gates/accuracy/npy.h"
#include "host/settings/input.h"
#include "testing/edited_file.h"
#include "testing/files.h"
#include "testing/outside.h"
#include "testing/reference.h"

namespace nf {
namespace {

double largest_difference(const std::vector<double>& a, const std::vector<double>& b) {
  REQUIRE(a.size() == b.size());
  double largest = 0;
  for (size_t i = 0; i < a.size(); ++i) largest = std::max(largest, std::abs(a[i] - b[i]));
  return largest;
}

void check_family(const std::string& name) {
  const auto read = [](const std::string& file) { return read_file(outside_file(kTestData, "families/" + file)); };
  const std::string file = read(name + ".gguf");
  const std::string recorded = read(name + ".npy");
  const NpyArray array = read_npy(bytes_of(recorded), name);
  std::vector<int64_t> fixed(array.size());
  array.read(0, 32, 60, fixed);
  std::vector<double> expected(fixed.size());
  for (size_t i = 0; i < fixed.size(); ++i) expected[i] = std::ldexp(static_cast<double>(fixed[i]), -32);

  const TestModel model(FileBytes(file.begin(), file.end()));
  const std::vector<Token> tokens = parse_ids(read("ids.txt"));
  const double difference = largest_difference(real_logits(TestContext(model).all_logits(tokens)), expected);
  MESSAGE(name, ": worst logit ", difference);
  CHECK(difference < 2e-5);
  CHECK(largest_difference(reference_logits(model.file(), tokens), expected) < 2e-5);
}

TEST_CASE("qwen3 gives transformers' logits" * doctest::skip(lacks_file(kTestData, "families/qwen3.npy"))) {
  check_family("qwen3");
}

TEST_CASE("smollm3 gives transformers' logits" * doctest::skip(lacks_file(kTestData, "families/smollm3.npy"))) {
  check_family("smollm3");
}

TEST_CASE("smollm3 has no RoPE in every fourth layer, unless the file lists other layers") {
  const std::string key = "smollm3.attention.rope_pattern";
  const std::vector<Token> tokens = random_tokens(20);
  const Recipe recipe{.architecture = "smollm3", .layers = 5};
  const auto logits_with = [&](const std::vector<uint64_t>& pattern) {
    const TestModel model(EditedFile(recipe).set_array(key, gguf::ValueType::kBool, pattern).bytes());
    std::vector<int32_t> logits = TestContext(model).all_logits(tokens);
    CHECK(largest_difference(real_logits(logits), reference_logits(model.file(), tokens)) < 1e-4);
    return logits;
  };
  const std::vector<int32_t> unlisted = TestContext(TestModel(recipe)).all_logits(tokens);
  CHECK(logits_with({1, 1, 1, 0, 1}) == unlisted);
  CHECK(logits_with({1, 0, 1, 1, 1}) != unlisted);
  CHECK(logits_with({1, 1, 1, 1, 1}) == TestContext(TestModel(Recipe{.layers = 5})).all_logits(tokens));
  CHECK_ERROR("a Boolean for each layer", logits_with({1, 1, 1, 0}));
}

}  // namespace
}  // namespace nf
