// gates/invariance/invariance_test.cpp: each axis against a kernel with the defect that it is there to catch.
#include "gates/invariance/invariance.h"

#include <doctest/doctest.h>

#include <atomic>
#include <mutex>
#include <set>
#include <thread>
#include <utility>

#include "testing/kernels.h"
#include "testing/model.h"
#include "testing/variants.h"

namespace nf {
namespace {

const Kernels& sound() {
  static const Kernels& best = best_kernels(detect_cpu());  // once, since choosing runs trials
  return best;
}

InvarianceReport gate(std::vector<const Kernels*> kernels, Mode mode = Mode::kLossless, const Recipe& recipe = {},
                      size_t tokens = 20) {
  return gate_invariance(TestModel(recipe), random_tokens(tokens), {.mode = mode, .kernels = std::move(kernels)});
}

using Axes = std::set<std::string>;

Axes failed_axes(const InvarianceReport& report) {
  Axes axes;
  for (const TrialReport& trial : report.trials) {
    if (trial.verdict.outcome == Verdict::kFail) axes.insert(trial.axis);
  }
  CHECK(report.verdict.outcome == Verdict::kFail);
  return axes;
}

// "<axis> <name>" of each trial with that outcome.
Axes trials_that(Verdict::Outcome outcome, const InvarianceReport& report) {
  Axes names;
  for (const TrialReport& trial : report.trials) {
    if (trial.verdict.outcome == outcome) names.insert(trial.axis + " " + trial.name);
  }
  return names;
}

// Large enough for the approximate head.
constexpr Recipe kManyTokens{.layers = 1, .vocabulary = 4099};

// Kernels whose products are one unit too large, or more, when `Wrong` says so.
template <bool (*Wrong)(const Product&), int64_t kUnits = 1>
Kernels too_large() {
  Kernels kernels = sound();
  kernels.multiply = [](const Product& product) {
    sound().multiply(product);
    for (size_t token = 0; token < product.tokens && Wrong(product); ++token)
      product.out[token * product.stride] += kUnits;
  };
  return kernels;
}
bool always(const Product& /*product*/) { return true; }
bool in_ragged_batches(const Product& product) { return product.tokens == 7; }
const std::thread::id kMainThread = std::this_thread::get_id();
// The caller waits until another thread has had a share, which on a busy machine it might otherwise never get.
bool on_another_thread(const Product& /*product*/) {
  static std::atomic<bool> shared;
  if (std::this_thread::get_id() != kMainThread) return shared = true;
  if (!shared) std::this_thread::sleep_for(std::chrono::milliseconds(1));
  return false;
}
bool for_eight_guesses(const Product& product) { return product.tokens == 9; }
bool for_one_token(const Product& product) { return product.tokens == 1; }

TEST_CASE("every form of state attention, experts and latent attention passes in every mode") {
  std::map<std::string, Recipe> recipes = graph_variants();
  recipes["V2-Lite in Q2_K"] = in_q2_k(kDeepSeekV2Lite);
  for (const auto& named : recipes) {
    for (const Mode mode : kAllModes) {
      INFO(named.first, ", ", std::string(kModeNames[static_cast<size_t>(mode)]));
      CHECK(gate(testing::runnable_kernel_sets(), mode, named.second).verdict.outcome == Verdict::kPass);
    }
  }
}

TEST_CASE("sound kernels pass on every axis in every mode, and each mode has a hash of its own") {
  const std::vector<const Kernels*> kernels = testing::runnable_kernel_sets();
  Digest previous{};
  for (const Mode mode : kAllModes) {
    const InvarianceReport report = gate(kernels, mode);
    CHECK(report.verdict.outcome == Verdict::kPass);
    Axes axes;
    for (const TrialReport& trial : report.trials) axes.insert(trial.axis);
    for (const char* axis : {"threads", "batch", "context", "stepping", "rewinding", "chat", "replay", "restore",
                             "drafts", "together", "head"})
      CHECK(axes.contains(axis));
    CHECK(axes.contains("kernels") == (kernels.size() > 1));
    CHECK_FALSE(report.logits == std::exchange(previous, report.logits));
  }
  CHECK(gate({&kPortableKernels}, Mode::kHybrid).logits == previous);
}

TEST_CASE("the invariance gate catches a kernel set that is off by one unit") {
  const Kernels defective = too_large<always>();
  const InvarianceReport report = gate({&sound(), &defective});
  CHECK(failed_axes(report) == Axes{"kernels"});
  CHECK(report.trials[0].first_difference == 0U);
}

TEST_CASE("the invariance gate catches a product that depends on the batch, or on stepping") {
  const Kernels ragged = too_large<in_ragged_batches>();
  CHECK(failed_axes(gate({&ragged})).contains("batch"));
  const Kernels single = too_large<for_one_token>();
  const Axes failed = failed_axes(gate({&single}));
  for (const char* axis : {"stepping", "chat", "replay"}) CHECK(failed.contains(axis));
}

TEST_CASE("the invariance gate catches state that only the calling thread has set up") {
  const Kernels defective = too_large<on_another_thread>();
  CHECK(failed_axes(gate({&defective})) == Axes{"threads"});
}

TEST_CASE("the invariance gate catches attention that depends on the size of the cache") {
  Kernels defective = sound();
  defective.attend[1] = [](const Attention& attention) {
    Attention changed = attention;
    changed.scale.mantissa -= attention.head->value_shifts - attention.head->key_shifts;
    sound().attend[1](changed);
  };
  CHECK(failed_axes(gate({&defective})) == Axes{"context"});
}

TEST_CASE("the invariance gate catches a cache that keeps what was rewound") {
  static uint32_t next;  // of the one head that is watched
  static const KvHead* watched;
  Kernels defective = sound();
  defective.store[1] = [](const KvHead& head, uint32_t position, const int64_t* key, const int64_t* value) {
    static std::mutex mutex;
    const std::lock_guard lock(mutex);
    if (position == 0) watched = &head, next = 0;
    if (&head == watched && position < next) return;
    if (&head == watched) next = position + 1;
    sound().store[1](head, position, key, value);
  };
  const Axes failed = trials_that(Verdict::kFail, gate({&defective}, Mode::kLossless, {.layers = 1, .kv_heads = 1}));
  CHECK(failed.contains("rewinding from other tokens"));
  CHECK(failed.contains("drafts 1 to 8 wrong"));
  CHECK(failed.contains("drafts 1 to 8 mixed"));
  CHECK_FALSE(failed.contains("drafts 1 to 8 right"));
}

TEST_CASE("the invariance gate catches kernels that keep something where a saved state does not look") {
  Kernels defective = sound();
  defective.store[1] = [](const KvHead& head, uint32_t position, const int64_t* key, const int64_t* value) {
    if (position == 0) head.key_shifts[KvHead::kPadding] = static_cast<uint8_t>(value[0]);
    sound().store[1](head, position, key, value);
  };
  defective.attend[1] = [](const Attention& attention) {
    Attention changed = attention;
    changed.scale.mantissa -= attention.head->key_shifts[KvHead::kPadding] << 12;
    sound().attend[1](changed);
  };
  CHECK(failed_axes(gate({&defective})) == Axes{"restore"});
}

TEST_CASE("the invariance gate catches kernels that give the right logits and other log-probabilities") {
  Kernels defective = sound();
  defective.largest = [](const int32_t* values, size_t count) { return sound().largest(values, count) + (1 << 26); };
  const InvarianceReport report = gate({&sound(), &defective});
  CHECK(failed_axes(report) == Axes{"kernels"});
  CHECK(report.verdict.reasons[0].ends_with("the log-probabilities differ at position 0"));
}

TEST_CASE("the invariance gate catches a product that is wrong only in the longest draft, in every mode") {
  const Kernels defective = too_large<for_eight_guesses>();
  for (const Mode mode : kAllModes) {
    const Axes failed = trials_that(Verdict::kFail, gate({&defective}, mode));
    for (const char* kind : {"right", "wrong", "mixed"}) CHECK(failed.contains(std::string("drafts 1 to 8 ") + kind));
  }
}

TEST_CASE("the invariance gate catches a drafter whose passes differ from those of single tokens" *
          doctest::skip(testing::lacks_vector_kernels())) {
  const Kernels defective = too_large<for_one_token, 1 << 16>();  // one unit can vanish in a single pass's last norm
  for (const Mode mode : kAllModes) {
    const Axes failed = trials_that(Verdict::kFail, gate({&defective}, mode));
    CHECK(failed.contains("drafts greedy"));
    CHECK(failed.contains("drafts sampled"));
    CHECK(failed.contains("drafts by a right model"));
    CHECK(failed.contains("drafts by a wrong model"));
    CHECK(failed.contains("drafts under a constraint"));
    CHECK(failed.contains("drafts by a model, under a constraint"));
  }
}

std::mutex first_head_mutex;
std::optional<KvHead> first_head;  // since the last product

template <size_t kCodes>
void attend_to_first(const Attention& attention) {
  const std::lock_guard lock(first_head_mutex);
  if (!first_head) first_head = *attention.head;
  Attention changed = attention;
  changed.head = &*first_head;
  sound().attend[kCodes](changed);
}

TEST_CASE("the invariance gate catches a sequence that reads its neighbour's cache, in every mode") {
  Kernels defective = sound();
  defective.multiply = [](const Product& product) {
    sound().multiply(product);
    const std::lock_guard lock(first_head_mutex);
    first_head.reset();
  };
  defective.attend[0] = attend_to_first<0>;
  defective.attend[1] = attend_to_first<1>;
  for (const Mode mode : kAllModes) {
    const Axes failed = trials_that(Verdict::kFail, gate({&defective}, mode, {.layers = 1, .kv_heads = 1}));
    for (const char* trial : {"together 2", "together 3", "together 8"}) CHECK(failed.contains(trial));
  }
}

TEST_CASE("the invariance gate catches an approximate head that passes its bound, in every mode" *
          doctest::skip(testing::lacks_vector_kernels())) {
  Kernels defective = sound();
  defective.multiply = [](const Product& product) {
    sound().multiply(product);
    if (product.inputs->form != Form::kInt16) return;
    for (size_t token = 0; token < product.tokens; ++token) {
      for (size_t row = 0; row < product.matrix.rows; row += 2) product.out[token * product.stride + row] -= 1 << 27;
    }
  };
  for (const Mode mode : kAllModes) {
    CHECK(trials_that(Verdict::kSkip, gate({&sound()}, mode, kManyTokens)).empty());
    CHECK(trials_that(Verdict::kFail, gate({&defective}, mode, kManyTokens)).contains("head top logits"));
  }
}

TEST_CASE("a shortcut that the kernels never take is skipped, and the other trials decide") {
  const InvarianceReport report = gate({&kPortableKernels});
  CHECK(trials_that(Verdict::kSkip, report) == Axes{"drafts greedy", "drafts sampled", "drafts by a right model",
                                                    "drafts by a wrong model", "drafts under a constraint",
                                                    "drafts by a model, under a constraint", "head top logits"});
  CHECK(report.verdict.outcome == Verdict::kPass);
}

TEST_CASE("the invariance gate passes on one thread with a state of several checksum pieces") {
  CHECK(gate({&sound()}, Mode::kLossless, {.layers = 8, .kv_heads = 4}).verdict.outcome == Verdict::kPass);
}

TEST_CASE("the invariance gate does not pass with too few tokens or no 8-bit product") {
  CHECK(gate({&sound()}, Mode::kLossless, {}, 7).verdict.outcome == Verdict::kSkip);
  CHECK(gate({&sound()}, Mode::kW8a8, {.types = kOnlyF32}).verdict.outcome == Verdict::kSkip);
}

}  // namespace
}  // namespace nf
