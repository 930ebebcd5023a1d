// runtime/sequence/sequence_test.cpp: a call is right, or it is an error that leaves the sequence as it was.
#include <doctest/doctest.h>

#include <algorithm>

#include "host/os/thread_pool.h"
#include "testing/files.h"
#include "testing/fragile_model.h"
#include "testing/kernels.h"

namespace nf {
namespace {

constexpr uint32_t kVocabulary = Recipe{}.vocabulary;

// What a caller can see of a sequence, and what it would do next.
struct Visible {
  std::vector<Token> tokens;
  Digest digest;
  std::vector<int32_t> logits;
  std::vector<int32_t> next_logits;

  explicit Visible(TestContext& sequence)
      : tokens(sequence.tokens().begin(), sequence.tokens().end()),
        digest(sequence.digest()),
        logits(sequence.last_logits()) {
    next_logits = sequence.all_logits({7, 8}, Origin::kGenerated);
    check(sequence.rewind(sequence.size() - 2));
  }
  bool operator==(const Visible&) const = default;
};

TEST_CASE("a range error names the earliest position, with its layer and step, whatever the batch") {
  const TestModel model(fragile_model());
  const std::pair<Token, const char*> faults[] = {{kFailsInHead, "in step logits"},
                                                  {kFailsInLayer1, "in layer 1, step ffn_norm"},
                                                  {kFailsInLayer0, "in layer 0, step attn_norm"},
                                                  {kFailsInEmbedding, "in step embedding"}};
  ThreadPool pool(3);
  for (const Kernels* kernels : testing::runnable_kernel_sets()) {
    for (const Mode mode : kAllModes) {
      for (const uint32_t batch : {1U, 7U, 64U}) {
        TestContext sequence(model, {mode, 64, batch, kernels, batch == 64 ? pool.executor() : Executor{}});
        sequence.all_logits(random_tokens(5, kOrdinaryTokens));
        const Visible before(sequence);
        // Each later position fails at an earlier step, so a batch meets the faults in the wrong order.
        std::vector<Token> tokens = random_tokens(30, kOrdinaryTokens, 2);
        for (size_t i = std::size(faults); i-- > 0;) {
          INFO(std::string(kernels->name), ", mode ", static_cast<int>(mode), ", batch ", batch);
          tokens[10 + i] = faults[i].first;
          for (const Origin origin : {Origin::kPrompt, Origin::kGenerated}) {
            CHECK_ERROR("position " + std::to_string(15 + i) + ", " + faults[i].second,
                        sequence.all_logits(tokens, origin));
            CHECK((Visible(sequence) == before));
          }
        }
      }
    }
  }
}

TEST_CASE("an appended token that fails does so when it runs, and rewinding it clears the error") {
  const TestModel model(fragile_model());
  TestContext sequence(model);
  sequence.all_logits({1, 2, 3});
  const Visible before(sequence);
  check(sequence.append(kFailsInLayer1, Origin::kGenerated));
  const Status status = sequence.append(4, Origin::kGenerated);
  CHECK(status.code == Code::kOutOfRange);
  CHECK(status.a == 3);
  CHECK(status.layer == 1);
  CHECK(sequence.size() == 4);
  CHECK_ERROR("position 3", sequence.last_logits());
  check(sequence.rewind(3));
  CHECK((Visible(sequence) == before));
}

TEST_CASE("huge weights in any tensor are a range error, never a wrapped result") {
  for (const Architecture& architecture : kArchitectures) {
    const EditedFile whole(
        Recipe{.architecture = architecture.name, .layers = 1, .types = kOnlyF32, .outliers = Outliers::kNone});
    for (const auto& entry : whole.tensors) {
      // Loading refuses the first four. The rest only enter functions that level off.
      const auto is_named = [&](const char* part) { return (entry.first + "$").find(part) != std::string::npos; };
      const char* const others[] = {".conv.", "ssm_conv1d", "ssm_a$", "rope_freqs", "ssm_dt", "attn_sinks"};
      if (std::ranges::any_of(others, is_named)) continue;
      INFO(std::string(architecture.name), " ", entry.first);
      EditedFile file = whole;
      for (size_t i = 0; i < entry.second.data.size() / 4; ++i)
        file.set_float(entry.first, i, i % 3 == 0 ? -2e8F : 2e8F);
      const TestModel model(file.bytes());
      // The gate scales the difference between two mixes of values, and with one value they are equal.
      const std::string position =
          entry.first.ends_with("attn_gate.weight") && architecture.mixer == MixerKind::kCosmos ? "1" : "0";
      for (const Kernels* kernels : testing::runnable_kernel_sets()) {
        CHECK_ERROR("out of range at position " + position,
                    TestContext(model, {.kernels = kernels}).all_logits({1, 2, 3}));
      }
    }
  }
}

TEST_CASE("a full context, a bad id and a bad buffer are errors that change nothing") {
  const TestModel model(Recipe{});
  TestContext sequence(model, {.capacity = 10});
  CHECK_ERROR("before the first token", sequence.last_logits());
  sequence.all_logits(random_tokens(8));
  const Visible before(sequence);

  CHECK(sequence.evaluate(random_tokens(3), Origin::kPrompt).code == Code::kContextFull);
  CHECK_ERROR("position 9", sequence.all_logits({1, kVocabulary}));
  CHECK_ERROR("position 8", sequence.all_logits({-1}));
  std::vector<int32_t> logits(10 * kVocabulary);
  CHECK(sequence.evaluate(random_tokens(1), Origin::kPrompt, logits).code == Code::kBadArgument);
  CHECK(sequence.evaluate(random_tokens(1), Origin::kPrompt, {logits.data(), 7}).code == Code::kBadArgument);
  CHECK(sequence.rewind(9).code == Code::kBadArgument);
  CHECK((Visible(sequence) == before));

  check(sequence.evaluate(random_tokens(2), Origin::kPrompt, logits));
  CHECK(sequence.append(1, Origin::kGenerated).code == Code::kContextFull);
  CHECK(sequence.size() == 10);
}

TEST_CASE("learned positions end where the file's table does") {
  const TestModel model(Recipe{.architecture = "gpt2", .context_length = 16});
  CHECK_ERROR("only 16 positions", TestContext(model, {.capacity = 17}));
  CHECK(TestContext(model).all_logits(random_tokens(16)).size() == 16 * kVocabulary);
}

TEST_CASE("cancelling at any poll leaves the context as it was") {
  const TestModel model(Recipe{.width = 32, .hidden = 32, .heads = 2, .vocabulary = 16});
  const std::vector<Token> reply = random_tokens(5, 16, 2);
  for (const Mode mode : kAllModes) {
    int polls_left = -1;
    const Poll poll{[](void* left) { return (*static_cast<int*>(left))-- == 0 ? 1 : 0; }, &polls_left};
    TestContext sequence(
        model, {.mode = mode, .batch = 3, .kernels = &best_kernels(detect_cpu()), .executor = {.poll = poll}});
    sequence.all_logits({1, 2, 3});
    const Visible before(sequence);
    std::vector<int32_t> logits(7 * 16);  // two of the rows are of cached positions, which run again
    int cancelled = 0;
    for (;; ++cancelled) {
      polls_left = cancelled;
      const Status status = sequence.evaluate(reply, Origin::kGenerated, logits);
      if (status.ok()) break;
      REQUIRE(status.code == Code::kCancelled);
      polls_left = -1;
      REQUIRE((Visible(sequence) == before));
    }
    CHECK(polls_left == 0);  // so no request to cancel was passed over
    CHECK(cancelled > 20);
  }
}

TEST_CASE("a context stays inside an arena of the stated size, and refuses one byte less") {
  const TestModel model(Recipe{.architecture = "gemma3", .hidden = 75, .window = 8});
  const std::vector<Token> tokens = random_tokens(33);
  ThreadPool pool(2);
  for (const Kernels* kernels : testing::runnable_kernel_sets()) {
    for (const Mode mode : kAllModes) {
      const ContextOptions options{mode, 33, 13, kernels, pool.executor()};
      Forward forward;
      Sequence sequence;
      Arena measured;
      check(plan_alone(sequence, forward, model, options, measured));
      const auto size = static_cast<size_t>(measured.needed());
      constexpr size_t kMargin = 4097;
      std::vector<uint8_t> memory(kMargin + size + kMargin, 0x5A);

      Arena small(&memory[kMargin], size - 1);
      check(plan_alone(sequence, forward, model, options, small));
      CHECK(small.check().a == size);
      CHECK(!sequence.evaluate(tokens, Origin::kPrompt).ok());

      Arena exact(&memory[kMargin], size);
      check(plan_alone(sequence, forward, model, options, exact));
      std::vector<int32_t> logits(tokens.size() * kVocabulary);
      check(sequence.evaluate(tokens, Origin::kGenerated, logits));
      CHECK(logits == TestContext(model, {.mode = mode}).all_logits(tokens, Origin::kGenerated));
      CHECK(std::count(memory.begin(), memory.begin() + kMargin, 0x5A) == kMargin);
      CHECK(std::count(memory.end() - kMargin, memory.end(), 0x5A) == kMargin);
    }
  }
}

TEST_CASE("the size of a context beyond 32 bits is stated, not wrapped") {
  const TestModel model(Recipe{});
  Forward forward;
  Sequence sequence;
  Arena measured;
  check(plan_alone(sequence, forward, model, {.capacity = Config::kMaxContext}, measured));
  CHECK(measured.needed() > uint64_t{Config::kMaxContext} * 2 * 2 * 2 * 16 * 4);  // the cache's codes alone
}

TEST_CASE("a context may not outgrow a sliding window that its family does not apply") {
  const TestModel model(Recipe{.context_length = 16, .window = 16});
  CHECK(TestContext(model, {.capacity = 16}).size() == 0);
  CHECK_ERROR("sliding window of 16", TestContext(model, {.capacity = 17}));
}

}  // namespace
}  // namespace nf
