// runtime/sequence/invariance_test.cpp: a logit depends on the file, the mode and the tokens, and on nothing else.
#include <doctest/doctest.h>

#include <random>

#include "host/os/error.h"
#include "host/os/thread_pool.h"
#include "testing/kernels.h"
#include "testing/model.h"

namespace nf {
namespace {

using Logits = std::vector<int32_t>;

// A prompt, a reply, a second prompt and a second reply.
struct Script {
  std::vector<Token> tokens;

  Origin origin(size_t position) const {
    return position * 4 / tokens.size() % 2 == 0 ? Origin::kPrompt : Origin::kGenerated;
  }
  // The tokens from `position` that have its origin, but no more than `max_count`.
  std::vector<Token> run_at(size_t position, size_t max_count = SIZE_MAX) const {
    size_t end = position;
    while (end < tokens.size() && end - position < max_count && origin(end) == origin(position)) ++end;
    return {tokens.data() + position, tokens.data() + end};
  }
};

struct TrialOutcome {
  Logits logits;
  Digest digest;

  bool operator==(const TrialOutcome&) const = default;
};

TrialOutcome play(const Model& model, const Script& script, const ContextOptions& options,
                  size_t most_at_once = SIZE_MAX) {
  TestContext sequence(model, options);
  Logits logits;
  while (sequence.size() < script.tokens.size()) {
    const Logits rows =
        sequence.all_logits(script.run_at(sequence.size(), most_at_once), script.origin(sequence.size()));
    logits.insert(logits.end(), rows.begin(), rows.end());
  }
  return {logits, sequence.digest()};
}

std::string options_text(const ContextOptions& options) {
  return std::string(kModeNames[static_cast<size_t>(options.mode)]) + ", " + options.kernels->name + ", batch " +
         std::to_string(options.batch) + ", threads " + std::to_string(options.executor.workers);
}

// Against the portable kernels on one thread.
void check_kernel_sets(const Recipe& recipe, size_t count) {
  const TestModel model(recipe);
  const Script script{random_tokens(count, recipe.vocabulary)};
  for (const Mode mode : kAllModes) {
    const TrialOutcome expected = play(model, script, {.mode = mode});
    for (const Kernels* kernels : testing::runnable_kernel_sets()) {
      for (const uint32_t batch : {1U, 7U, 64U}) {
        if (kernels == &kPortableKernels && batch != 1) continue;
        const ContextOptions options{.mode = mode, .batch = batch, .kernels = kernels};
        CHECK_MESSAGE((play(model, script, options) == expected), options_text(options));
      }
    }
  }
}

TEST_CASE("every kernel set gives the same bits in every architecture, with sizes that fit no tile") {
  for (const Architecture& architecture : kArchitectures) {
    INFO(std::string(architecture.name));
    const uint32_t window = architecture.has(kSlidingWindow) ? 19 : 0;
    // The others bring these kernels nothing new, and the self-test runs them on every set.
    if (lists("llama,qwen2,qwen3,gemma3,gpt2,cosmos,qwen3moe,deepseek2,smollm3,qwen35", architecture.name))
      check_kernel_sets({.architecture = architecture.name, .outliers = Outliers::kMassive, .window = window}, 70);
    check_kernel_sets({.architecture = architecture.name,
                       .width = 96,
                       .hidden = 43,
                       .heads = 3,
                       .kv_heads = 1,
                       .head_size = 10,
                       .vocabulary = 261,
                       .logit_cap = window},
                      37);
  }
}

TEST_CASE("every kernel set gives the same bits for a mixture of all the tensor types") {
  const std::vector<TensorType> types = all_tensor_types();
  check_kernel_sets({.layers = 3, .width = 256, .hidden = 256, .head_size = 64, .types = types, .tied_head = false},
                    20);
}

TEST_CASE("threads, batches, context sizes and stepping change no bit, past 512 cached tokens") {
  const Recipe recipes[] = {{.architecture = "qwen2", .outliers = Outliers::kMassive},
                            {.architecture = "gemma3", .window = 100, .window_period = 2}};
  const Script script{random_tokens(600)};
  const struct {
    uint32_t threads, batch, capacity;
    size_t at_once;
  } settings[] = {{1, 1, 600, 600}, {2, 7, 601, 600}, {3, 64, 5000, 600}, {7, 600, 600, 600}, {3, 256, 1024, 1}};
  for (const Recipe& recipe : recipes) {
    const TestModel model(recipe);
    for (const Mode mode : kAllModes) {
      const TrialOutcome expected = play(model, script, {.mode = mode});
      for (const auto& [threads, batch, capacity, at_once] : settings) {
        ThreadPool pool(threads);
        const ContextOptions options{mode, capacity, batch, &best_kernels(detect_cpu()), pool.executor()};
        CHECK_MESSAGE((play(model, script, options, at_once) == expected), options_text(options));
      }
    }
  }
}

TEST_CASE("an observer changes no bit") {
  const TestModel model(Recipe{});
  const Script script{random_tokens(24)};
  size_t seen = 0;
  const Observer counter{[](void* count, const Observation&) { ++*static_cast<size_t*>(count); }, &seen};
  for (const Mode mode : kAllModes) {
    CHECK((play(model, script, {.mode = mode, .observer = counter}) == play(model, script, {.mode = mode})));
  }
  CHECK(seen > 0);
}

TEST_CASE("any mixture of evaluating, appending, straying and rewinding equals a cold run") {
  const TestModel model(Recipe{.architecture = "gemma3", .window = 9, .window_period = 2});
  const Script script{random_tokens(60)};
  const size_t vocabulary = model.config.vocabulary;
  std::mt19937 random(1);
  for (const Mode mode : kAllModes) {
    TestContext cold(model, {.mode = mode});
    while (cold.size() < script.tokens.size())
      check(cold.evaluate(script.run_at(cold.size()), script.origin(cold.size())));
    const Logits all = play(model, script, {.mode = mode}).logits;
    const auto rows_before = [&](size_t end, size_t rows) {
      return Logits(all.data() + (end - rows) * vocabulary, all.data() + end * vocabulary);
    };
    for (const Kernels* kernels : testing::runnable_kernel_sets()) {
      TestContext warm(model, {.mode = mode, .batch = 5, .kernels = kernels});
      for (int move = 0; move < 300; ++move) {
        const uint32_t size = warm.size();
        const auto choice = size == script.tokens.size() ? 0 : random() % 7;
        INFO(options_text(warm.options()), ", move ", move, ", choice ", choice);
        if (choice == 0) {
          check(warm.rewind(size - static_cast<uint32_t>(random() % (min(size, 14U) + 1))));
        } else if (choice == 1) {
          warm.all_logits(random_tokens(1 + random() % 6, 320, static_cast<uint32_t>(move)), Origin(random() % 2));
          warm.last_logits();
          check(warm.rewind(size));
        } else if (choice <= 3) {
          check(warm.append(script.tokens[size], script.origin(size)));
        } else if (choice == 4 && size != 0) {
          REQUIRE(warm.last_logits() == rows_before(size, 1));
        } else {
          // The rows asked for may reach back before the new tokens.
          const std::vector<Token> run = script.run_at(size, random() % 9);
          const size_t rows = random() % (min<size_t>(size + run.size(), 10) + 1);
          Logits found(rows * vocabulary);
          check(warm.evaluate(run, script.origin(size), found));
          REQUIRE(found == rows_before(warm.size(), rows));
        }
        REQUIRE((warm.digest() == cold.digest(warm.size())));
      }
    }
  }
}

TEST_CASE("the digest depends on the mode, each token, each origin and the weights") {
  const TestModel model(Recipe{});
  const TestModel other(Recipe{.seed = 1});
  const auto digest = [](const Model& of, Mode mode, Token first, Origin second) {
    TestContext sequence(of, {.mode = mode});
    check(sequence.append(first, Origin::kPrompt));
    check(sequence.append(9, second));
    return sequence.digest();
  };
  const Digest base = digest(model, Mode::kLossless, 5, Origin::kGenerated);
  CHECK((base == digest(model, Mode::kLossless, 5, Origin::kGenerated)));
  CHECK((base != digest(model, Mode::kHybrid, 5, Origin::kGenerated)));
  CHECK((base != digest(model, Mode::kLossless, 6, Origin::kGenerated)));
  CHECK((base != digest(model, Mode::kLossless, 5, Origin::kPrompt)));
  CHECK((base != digest(other, Mode::kLossless, 5, Origin::kGenerated)));
}

}  // namespace
}  // namespace nf
