// runtime/graph/real_models_test.cpp: accuracy on trained weights. docs/models.md says where the files come from.
#include <doctest/doctest.h>

#include <algorithm>

#include "host/os/files.h"
#include "host/os/thread_pool.h"
#include "testing/distance.h"
#include "testing/model.h"
#include "testing/reference.h"

namespace nf {
namespace {

struct RealModel {
  const char* folder;  // kTestData or kTestModels
  const char* name;
};
constexpr RealModel kSmolLm2Bf16{kTestModels, "SmolLM2-BF16.gguf"};
constexpr RealModel kSmolLm2Q8{kTestModels, "SmolLM2-Q8_0.gguf"};
constexpr RealModel kSmolLm2Q4{kTestModels, "SmolLM2-Q4_1.gguf"};
constexpr RealModel kGemma3{kTestModels, "gemma3-270m-Q4_K_M.gguf"};
constexpr RealModel kGpt2{kTestModels, "gpt2-F32.gguf"};
constexpr RealModel kStories{kTestData, "stories260K.gguf"};

doctest::skip needs(const RealModel& model) { return {lacks_file(model.folder, model.name)}; }
doctest::skip needs_wikitext_and(const RealModel& model) {
  return {lacks_file(model.folder, model.name) || lacks_file(kTestData, "wiki.test.raw")};
}

FileBytes bytes_of(const RealModel& model) {
  const std::string bytes = read_file(outside_file(model.folder, model.name));
  return {bytes.begin(), bytes.end()};
}

// The logits that llama-perplexity scores in its first two chunks, so that the figures compare with its own.
std::vector<int32_t> scored_logits(const TestModel& model, const ContextOptions& options,
                                   const std::vector<Token>& text) {
  constexpr size_t kChunk = 512;
  const std::vector<Token> bos = tokens_of(model.file(), "");
  std::vector<int32_t> logits;
  for (const Token* chunk : {&text[0], &text[kChunk]}) {
    std::vector<Token> prompt(chunk, chunk + kChunk / 2);
    if (!bos.empty()) prompt[0] = bos[0];
    TestContext context(model, options);
    check(context.evaluate(prompt, Origin::kPrompt));
    const std::vector<int32_t> rows = context.all_logits({chunk + kChunk / 2, chunk + kChunk - 1}, Origin::kGenerated);
    logits.insert(logits.end(), rows.begin(), rows.end());
  }
  return logits;
}

// Upper limits on the mean KL, in nats.
struct Limits {
  double lossless;       // from float64
  double eight_bit = 0;  // of w8a8 and hybrid, from lossless; 0 if the file is not quantised
};

// Returns the float64 logits.
std::vector<double> check_lossless(const TestModel& model, const ContextOptions& options,
                                   const std::vector<Token>& tokens, double limit) {
  std::vector<double> exact = reference_logits(model.file(), tokens);
  const Distance found = distance(exact, TestContext(model, options).all_logits(tokens), model.config.vocabulary);
  MESSAGE("lossless: mean KL ", found.mean_kl, ", worst logit ", found.worst_logit);
  CHECK(found.mean_kl <= limit);
  CHECK(found.worst_logit <= 1e-3);
  return exact;
}

void check_on_wikitext(const RealModel& file, const Limits& limits) {
  constexpr uint32_t kTokens = 640;  // past Gemma's window of 512
  const TestModel model(bytes_of(file));
  const std::vector<Token> text =
      tokens_of(model.file(), read_file(outside_file(kTestData, "wiki.test.raw")).substr(0, 10000));
  REQUIRE(text.size() >= 1024);
  ThreadPool pool(default_thread_count());
  ContextOptions options{.capacity = kTokens, .kernels = &best_kernels(detect_cpu()), .executor = pool.executor()};
  check_lossless(model, options, {text.begin(), text.begin() + kTokens}, limits.lossless);
  if (limits.eight_bit == 0) return;

  const std::vector<double> exact = real_logits(scored_logits(model, options, text));
  for (const Mode mode : {Mode::kW8a8, Mode::kHybrid}) {
    options.mode = mode;
    const double kl = distance(exact, scored_logits(model, options, text), model.config.vocabulary).mean_kl;
    MESSAGE(std::string(kModeNames[static_cast<size_t>(mode)]), ": mean KL ", kl);
    CHECK(kl > 0);
    CHECK(kl <= limits.eight_bit);
  }
}

// The most that rounds to the README's 2e-13 and 6e-4.
TEST_CASE("real weights: SmolLM2 in Q8_0 has the README's accuracy" * needs_wikitext_and(kSmolLm2Q8)) {
  check_on_wikitext(kSmolLm2Q8, {2.5e-13, 6.5e-4});
}
TEST_CASE("real weights: SmolLM2 in BF16 is accurate" * needs_wikitext_and(kSmolLm2Bf16)) {
  check_on_wikitext(kSmolLm2Bf16, {3e-12});
}
// These two 8-bit limits are a third of llama.cpp's KL on the same file.
TEST_CASE("real weights: SmolLM2 in Q4_1 is accurate" * needs_wikitext_and(kSmolLm2Q4)) {
  check_on_wikitext(kSmolLm2Q4, {1e-9, 2.9e-3 / 3});
}
TEST_CASE("real weights: Gemma 3 is accurate" * needs_wikitext_and(kGemma3)) {
  check_on_wikitext(kGemma3, {1e-9, 3.1e-3 / 3});
}
TEST_CASE("real weights: GPT-2 is accurate" * needs_wikitext_and(kGpt2)) { check_on_wikitext(kGpt2, {1e-9}); }
TEST_CASE("real weights: stories260K is accurate" * needs_wikitext_and(kStories)) {
  check_on_wikitext(kStories, {1e-9});
}

// This one needs only what `-hf` fetches.
TEST_CASE("real weights: SmolLM2 in Q8_0 is accurate on a short text" * needs(kSmolLm2Q8)) {
  const TestModel model(bytes_of(kSmolLm2Q8));
  const std::vector<Token> tokens = tokens_of(
      model.file(),
      "The ferry leaves the harbour at seven, and reaches the island two hours later. In winter it carries mostly "
      "post, flour and fuel; in summer, walkers fill the upper deck. The first lighthouse there was built in 1841, and "
      "its keeper wrote down the weather every morning for thirty years.");
  ContextOptions options{.capacity = 128, .kernels = &best_kernels(detect_cpu())};
  const std::vector<double> exact = check_lossless(model, options, tokens, 3e-12);
  options.mode = Mode::kW8a8;
  const double kl = distance(exact, TestContext(model, options).all_logits(tokens), model.config.vocabulary).mean_kl;
  MESSAGE("w8a8: mean KL ", kl);
  CHECK(kl > 1e-9);
  CHECK(kl <= 2.4e-3 / 3);
}

std::vector<Token> greedy_continuation(const RealModel& file, const std::string& prompt, size_t count) {
  const TestModel model(bytes_of(file));
  TestContext context(model, {.capacity = 64, .kernels = &best_kernels(detect_cpu())});
  check(context.evaluate(tokens_of(model.file(), prompt), Origin::kPrompt));
  std::vector<Token> tokens;
  while (tokens.size() < count) {
    const std::vector<int32_t> logits = context.last_logits();
    tokens.push_back(static_cast<Token>(std::max_element(logits.begin(), logits.end()) - logits.begin()));
    check(context.append(tokens.back(), Origin::kGenerated));
  }
  return tokens;
}

TEST_CASE("real weights: stories260K, whose padding id is outside its vocabulary, tells its published story" *
          needs(kStories)) {
  CHECK(greedy_continuation(kStories, "", 32) ==
        std::vector<Token>{403, 407, 261, 378, 432, 383, 286, 261, 376, 298, 315, 421, 395, 317, 426, 338,
                           401, 396, 267, 337, 410, 408, 419, 292, 411, 322, 265, 282, 295, 433, 426, 385});
}

TEST_CASE("real weights: SmolLM2 in BF16 continues a prompt as transformers does" * needs(kSmolLm2Bf16)) {
  CHECK(greedy_continuation(kSmolLm2Bf16, "The capital of France is", 12) ==
        std::vector<Token>{7042, 30, 7042, 314, 260, 3995, 2240, 281, 4649, 284, 260, 3575});
}

TEST_CASE("real weights: GPT-2 continues a prompt as transformers does" * needs(kGpt2)) {
  CHECK(greedy_continuation(kGpt2, "The capital of France is", 12) ==
        std::vector<Token>{262, 3139, 286, 262, 4141, 2066, 11, 290, 262, 3139, 286, 262});
}

}  // namespace
}  // namespace nf
