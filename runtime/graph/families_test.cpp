// runtime/graph/families_test.cpp: files from llama.cpp's converter, against the logits of transformers in float64.
#include <doctest/doctest.h>

#include <cmath>

#include "gates/accuracy/npy.h"
#include "host/serve/receipt.h"
#include "host/settings/input.h"
#include "testing/accuracy.h"
#include "testing/distance.h"
#include "testing/files.h"
#include "testing/outside.h"
#include "testing/reference.h"
#include "testing/session.h"

namespace nf {
namespace {

double largest_difference(const std::vector<double>& a, const std::vector<double>& b) {
  REQUIRE(a.size() == b.size());
  double largest = 0;
  for (size_t i = 0; i < a.size(); ++i) largest = std::max(largest, std::abs(a[i] - b[i]));
  return largest;
}

// Some steps of transformers run in float32 even in a float64 model, and the reference is as far from those.
constexpr double kWithFloat32 = 1e-4;

void check_family(const std::string& name, double limit = 2e-5) {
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
  CHECK(difference < limit);
  CHECK(largest_difference(reference_logits(model.file(), tokens), expected) < limit);
}

TEST_CASE("qwen3 gives transformers' logits" * doctest::skip(lacks_file(kTestData, "families/qwen3.npy"))) {
  check_family("qwen3");
}

TEST_CASE("smollm3 gives transformers' logits" * doctest::skip(lacks_file(kTestData, "families/smollm3.npy"))) {
  check_family("smollm3");
}

TEST_CASE("granite gives transformers' logits" * doctest::skip(lacks_file(kTestData, "families/granite.npy"))) {
  check_family("granite");
}

TEST_CASE("mistral3 gives transformers' logits" * doctest::skip(lacks_file(kTestData, "families/mistral3.npy"))) {
  check_family("mistral3");
}

TEST_CASE("phi3 gives transformers' logits" * doctest::skip(lacks_file(kTestData, "families/phi3.npy"))) {
  check_family("phi3");
}

TEST_CASE("lfm2 gives transformers' logits" * doctest::skip(lacks_file(kTestData, "families/lfm2.npy"))) {
  check_family("lfm2");
}

TEST_CASE("lfm2moe gives transformers' logits" * doctest::skip(lacks_file(kTestData, "families/lfm2moe.npy"))) {
  check_family("lfm2moe");
}

TEST_CASE("qwen35 with joined gates gives transformers' logits" *
          doctest::skip(lacks_file(kTestData, "families/qwen35.npy"))) {
  check_family("qwen35", kWithFloat32);
}

TEST_CASE("qwen35moe with separate gates gives transformers' logits" *
          doctest::skip(lacks_file(kTestData, "families/qwen35moe.npy"))) {
  check_family("qwen35moe", kWithFloat32);
}

TEST_CASE("gemma4 with a shared cache gives transformers' logits" *
          doctest::skip(lacks_file(kTestData, "families/gemma4.npy"))) {
  check_family("gemma4");
}

TEST_CASE("gemma4 with experts gives transformers' logits" *
          doctest::skip(lacks_file(kTestData, "families/gemma4-experts.npy"))) {
  check_family("gemma4-experts", kWithFloat32);
}

TEST_CASE("gpt-oss gives transformers' logits" * doctest::skip(lacks_file(kTestData, "families/gpt-oss.npy"))) {
  check_family("gpt-oss");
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

TEST_CASE("each of granite's keys changes the logits as the reference says") {
  for (const std::string key : {"embedding_scale", "attention.scale", "residual_scale", "logit_scale"})
    check_edit({.architecture = "granite", .outliers = Outliers::kNone},
               [&](EditedFile& file) { file.erase("granite." + key); });
  check_edit({.architecture = "granite"}, [](EditedFile& file) {
    file.keys["granite.rope.scaling.finetuned"] = [](gguf::Writer& writer, Text key) { writer.put_flag({key}, false); };
  });
}

TEST_CASE("mistral3's queries grow past the original context, and its multiplier takes back YaRN's amplitude") {
  const Recipe recipe{.architecture = "mistral3", .context_length = 48, .rope_scaling = "yarn"};
  for (const std::string key : {"attention.temperature_scale", "rope.scaling.yarn_log_multiplier"})
    check_edit(recipe, [&](EditedFile& file) { file.erase("mistral3." + key); });
}

TEST_CASE("windows outside Gemma keep the global RoPE, in every layer of phi3 and every other one of gpt-oss") {
  check_lossless({.architecture = "phi3", .rope_base = 500, .window = 7}, 80);
  check_lossless({.architecture = "gpt-oss", .layers = 3, .rope_base = 500, .rope_scaling = "yarn", .window = 7}, 80);
}

TEST_CASE("a sink may take all of a softmax or none of it") {
  check_edit({.architecture = "gpt-oss"}, [](EditedFile& file) {
    file.set_floats("blk.0.attn_sinks.weight", {1e8, -1e8, 30, -30});
  });
}

TEST_CASE("gemma4 meets the lossless bar with a shared cache, with experts, and with no layer embeddings") {
  const Recipe shared{.architecture = "gemma4", .layers = 5, .shared_layers = 3, .layer_embedding = 48};
  check_lossless(shared, 80);
  check_lossless({.architecture = "gemma4", .layer_embedding = 0, .experts = 4});

  // Positions that are no output stop before the shared layers.
  const TestModel model(shared);
  const std::vector<int32_t> all = TestContext(model).all_logits(random_tokens(30));
  TestContext last_only(model);
  check(last_only.evaluate(random_tokens(30), Origin::kPrompt));
  CHECK(last_only.last_logits() == std::vector(all.end() - shared.vocabulary, all.end()));
}

TEST_CASE("a list that does not suit the layers is refused") {
  const auto load = [](const EditedFile& file) { const TestModel model(file.bytes()); };
  const auto with_heads = [](const std::string& family, const std::vector<uint64_t>& heads) {
    return EditedFile(Recipe{.architecture = family})
        .set_array(family + ".attention.head_count_kv", gguf::ValueType::kI32, heads);
  };
  CHECK_ERROR("a size from 0 to 4 for each layer", load(with_heads("lfm2", {0, 2, 2})));
  CHECK_ERROR("a size from 1 to 4 for each layer", load(with_heads("gemma4", {0, 2})));
  CHECK_ERROR("cannot share 3", load(with_heads("gemma4", {3, 4})));
  const EditedFile gemma(Recipe{.architecture = "gemma4"});
  CHECK_ERROR("layer 1 with no cache", load(EditedFile(gemma).set_count("gemma4.attention.shared_kv_layers", 1)));
  for (const float divisor : {-1e30F, NAN, INFINITY, 0.0F})
    CHECK_ERROR("not positive", load(EditedFile(gemma).set_float("rope_freqs.weight", 2, divisor)));
}

TEST_CASE("phi3 takes its long factors only when asked, and receipts and states record that") {
  EditedFile file(Recipe{.architecture = "phi3", .rope_freqs = true});
  const ModelOnDisk disk(file.set_count("phi3.rope.scaling.original_context_length", 32).bytes());
  const std::vector<Token> tokens = random_tokens(20);
  std::string other_state;
  for (const uint32_t long_rope : {0U, 1U}) {
    const LoadedModel model(disk.path(), {0, {}, nullptr, long_rope});
    const Model& weights = model.handle().weights;
    const std::vector<int32_t> logits = TestContext(weights).all_logits(tokens);
    CHECK(largest_difference(real_logits(logits), reference_logits(model.files().parts()[0], tokens, long_rope != 0)) <
          1e-4);
    CHECK(weights.config.context_length == (long_rope != 0 ? 1024 : 32));
    if (long_rope == 0) CHECK_ERROR("short RoPE factors end at 32", TestContext(weights, {.capacity = 33}));

    const Session session(model.handle(), context_options(NF_LOSSLESS, 32));
    check(session.sequence().evaluate(tokens, Origin::kPrompt));
    const JsonDocument receipt(Receipt::of(*session.handle(), tokens.size(), {}, {}).json(), "receipt");
    CHECK(Receipt::read(receipt.root()).long_rope == (long_rope != 0));
    if (long_rope != 0)
      CHECK_ERROR("other RoPE factors",
                  call_api(nf_restore, session.handle(), other_state.data(), other_state.size(), 0U));
    other_state = session.save();
  }
}

}  // namespace
}  // namespace nf
