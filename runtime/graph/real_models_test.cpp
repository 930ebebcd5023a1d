// runtime/graph/real_models_test.cpp: the accuracy bars on trained weights. docs/models.md says where the files come
// from.
#include <doctest/doctest.h>

#include <algorithm>

#include "host/os/files.h"
#include "host/os/thread_pool.h"
#include "testing/model.h"
#include "testing/reference.h"

namespace nf {
namespace {

constexpr const char* kData = "NOFLOAT_TEST_DATA";
constexpr const char* kModels = "NOFLOAT_TEST_MODELS";

FileBytes bytes_at(const std::string& path) {
  const std::string bytes = read_file(path);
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

// `peer_kl` is llama.cpp's distance from exact arithmetic on the same file, or 0 if the file is not quantised.
void check_bars(const char* folder, const std::string& name, double lossless_kl, double peer_kl = 0) {
  constexpr uint32_t kTokens = 640;  // past Gemma's window of 512
  const std::string path = outside_file(folder, name);
  const std::string corpus = outside_file(kData, "wiki.test.raw");
  if (path.empty() || corpus.empty()) return;
  const TestModel model(bytes_at(path));
  const std::vector<Token> text = tokens_of(model.file(), read_file(corpus).substr(0, 10000));
  REQUIRE(text.size() >= 1024);
  ThreadPool pool(default_thread_count());
  ContextOptions options{.capacity = kTokens, .kernels = &best_kernels(detect_cpu()), .executor = pool.executor()};

  const std::vector<Token> tokens(text.begin(), text.begin() + kTokens);
  const Distance found = distance(reference_logits(model.file(), tokens),
                                  TestContext(model, options).all_logits(tokens), model.config.vocabulary);
  MESSAGE(name, ", lossless: mean KL ", found.mean_kl, ", worst logit ", found.worst_logit);
  CHECK(found.mean_kl <= lossless_kl);
  CHECK(found.worst_logit <= 1e-3);
  if (peer_kl == 0) return;

  const std::vector<double> exact = real_logits(scored_logits(model, options, text));
  for (const Mode mode : {Mode::kW8a8, Mode::kHybrid}) {
    options.mode = mode;
    const double kl = distance(exact, scored_logits(model, options, text), model.config.vocabulary).mean_kl;
    MESSAGE(name, ", ", std::string(kModeNames[static_cast<size_t>(mode)]), ": mean KL ", kl);
    CHECK(kl > 0);
    CHECK(kl <= peer_kl / 3);
  }
}

TEST_CASE("real weights: SmolLM2 in BF16 meets the bars") { check_bars(kModels, "SmolLM2-BF16.gguf", 3e-12); }
TEST_CASE("real weights: SmolLM2 in Q8_0 meets the bars") { check_bars(kModels, "SmolLM2-Q8_0.gguf", 3e-12, 2.4e-3); }
TEST_CASE("real weights: SmolLM2 in Q4_1 meets the bars") { check_bars(kModels, "SmolLM2-Q4_1.gguf", 1e-9, 2.9e-3); }
TEST_CASE("real weights: Gemma 3 meets the bars") { check_bars(kModels, "gemma3-270m-Q4_K_M.gguf", 1e-9, 3.1e-3); }
TEST_CASE("real weights: GPT-2 meets the bars") { check_bars(kModels, "gpt2-F32.gguf", 1e-9); }
TEST_CASE("real weights: stories260K meets the bars") { check_bars(kData, "stories260K.gguf", 1e-9); }

void check_continuation(const char* folder, const std::string& name, const std::string& prompt,
                        const std::vector<Token>& expected) {
  const std::string path = outside_file(folder, name);
  if (path.empty()) return;
  const TestModel model(bytes_at(path));
  TestContext context(model, {.capacity = 64, .kernels = &best_kernels(detect_cpu())});
  check(context.evaluate(tokens_of(model.file(), prompt), Origin::kPrompt));
  std::vector<Token> found;
  while (found.size() < expected.size()) {
    const std::vector<int32_t> logits = context.last_logits();
    found.push_back(static_cast<Token>(std::max_element(logits.begin(), logits.end()) - logits.begin()));
    check(context.append(found.back(), Origin::kGenerated));
  }
  CHECK_MESSAGE(found == expected, name);
}

TEST_CASE("real weights: stories260K, whose padding id is outside its vocabulary, tells its published story") {
  check_continuation(kData, "stories260K.gguf", "",
                     {403, 407, 261, 378, 432, 383, 286, 261, 376, 298, 315, 421, 395, 317, 426, 338,
                      401, 396, 267, 337, 410, 408, 419, 292, 411, 322, 265, 282, 295, 433, 426, 385});
}

TEST_CASE("real weights: SmolLM2 and GPT-2 continue a prompt as transformers does") {
  const std::string prompt = "The capital of France is";
  check_continuation(kModels, "SmolLM2-BF16.gguf", prompt,
                     {7042, 30, 7042, 314, 260, 3995, 2240, 281, 4649, 284, 260, 3575});
  check_continuation(kModels, "gpt2-F32.gguf", prompt, {262, 3139, 286, 262, 4141, 2066, 11, 290, 262, 3139, 286, 262});
}

}  // namespace
}  // namespace nf
