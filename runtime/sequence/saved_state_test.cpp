// runtime/sequence/saved_state_test.cpp: what a state keeps, and what it cannot be made to do.
#include "runtime/sequence/saved_state.h"

#include <doctest/doctest.h>

#include <utility>

#include "fixedpoint/checksum.h"
#include "testing/files.h"
#include "testing/kernels.h"
#include "testing/model.h"
#include "testing/variants.h"

namespace nf {
namespace {

constexpr uint64_t kFingerprint = 7;
constexpr uint32_t kTokens = 37;
constexpr size_t kTokensAt = 32;
constexpr size_t kRecordsAt = kTokensAt + 37 * kTokens;

FileBytes saved(Sequence& sequence) {
  FileBytes state(static_cast<size_t>(SavedState::size(sequence)));
  check(SavedState(sequence, kFingerprint).save(state));
  return state;
}

Status restore(Sequence& sequence, const FileBytes& state, uint32_t most_tokens = UINT32_MAX) {
  return SavedState(sequence, kFingerprint).restore(state, most_tokens);
}

// Goes on to `end` tokens of a sequence whose middle is generated. Those at its end are left pending.
void play(Sequence& sequence, uint32_t end) {
  const std::vector<Token> tokens = random_tokens(60);
  for (uint32_t at = sequence.size(); at < end; ++at) {
    check(sequence.append(tokens[at], at >= 20 && at < 30 ? Origin::kGenerated : Origin::kPrompt));
  }
}

FileBytes played(const Model& model, const ContextOptions& options, uint32_t tokens = kTokens) {
  TestContext sequence(model, options);
  play(sequence, tokens);
  return saved(sequence);
}

FileBytes resealed(FileBytes state) {
  uint64_t sum = 0;
  check(add_to_checksum(Bytes(state).first(state.size() - 8), {}, sum));
  store_le(&state[state.size() - 8], sum);
  return state;
}

template <class T>
FileBytes forged(FileBytes state, size_t at, std::initializer_list<T> values) {
  for (const T value : values) store_le(&state[std::exchange(at, at + sizeof(T))], value);
  return resealed(std::move(state));
}

TEST_CASE("the checksum gives the values of the xxHash library") {
  FileBytes bytes(3000001);
  for (size_t k = 0; k < bytes.size(); ++k) bytes[k] = static_cast<uint8_t>((37 * k + 11) % 251);
  const std::pair<size_t, uint64_t> known[] = {{0, 0xEF46DB3751D8E999},  {1, 0x653CE83BAFFA4F91},
                                               {7, 0xC2C9705368E85FA0},  {15, 0x01D1856A753619CE},
                                               {32, 0xCC4552797A3A7BF4}, {111, 0xC2B63811B0D89641}};
  for (const auto& each : known) CHECK(xxh64({bytes.data(), each.first}, each.first) == each.second);
  uint64_t sum = 0;
  check(add_to_checksum(bytes, {}, sum));
  CHECK(sum == 0xD9CD77F5BBF8C3BF);
}

TEST_CASE("a state's bytes depend on no kernel, batch, capacity or history") {
  const TestModel model(Recipe{.architecture = "qwen2", .outliers = Outliers::kMassive});
  for (const Mode mode : kAllModes) {
    TestContext sequence(model, {.mode = mode, .capacity = 99, .batch = 3, .kernels = &best_kernels(detect_cpu())});
    play(sequence, 50);
    sequence.last_logits();
    check(sequence.rewind(kTokens));
    CHECK((saved(sequence) == played(model, {.mode = mode, .capacity = kTokens})));
  }
}

TEST_CASE("a restored context goes on as a cold one does, from any prefix") {
  std::map<std::string, Recipe> recipes = graph_variants();
  recipes["qwen2"] = {.architecture = "qwen2", .outliers = Outliers::kMassive};
  recipes["gemma3"] = {.architecture = "gemma3", .head_size = 10, .window = 8};
  recipes["gpt2"] = {.architecture = "gpt2", .width = 60, .head_size = 15};
  for (const auto& named : recipes) {
    INFO(named.first);
    const TestModel model(named.second);
    for (const Mode mode : kAllModes) {
      const ContextOptions options{.mode = mode, .capacity = 40, .kernels = &best_kernels(detect_cpu())};
      TestContext cold(model, options);
      play(cold, 40);
      const FileBytes state = played(model, options);
      for (const uint32_t kept : {0U, 1U, 20U, 25U, kTokens, 99U}) {
        TestContext sequence(model, options);
        sequence.all_logits(random_tokens(kept % 2 * 39 + 1, 256, 2));
        check(restore(sequence, state, kept));
        CHECK((saved(sequence) == played(model, options, min(kept, kTokens))));
        play(sequence, 40);
        CHECK(sequence.digest() == cold.digest());
        CHECK(sequence.last_logits() == cold.last_logits());
      }
    }
  }
}

TEST_CASE("a state that is damaged, foreign or out of range is refused, and changes nothing") {
  const TestModel model(Recipe{});
  const FileBytes wide = played(model, {});
  const FileBytes narrow = played(model, {.mode = Mode::kW8a8});
  TestContext lossless(model, {.capacity = 40});
  TestContext fast(model, {.mode = Mode::kW8a8, .capacity = 40});
  lossless.all_logits(random_tokens(9, 256, 2));
  const FileBytes before = saved(lossless);

  for (size_t at = 0; at < wide.size(); at += at < 80 ? 1 : 211) {
    FileBytes damaged = wide;
    damaged[at] ^= 4;
    CHECK_FALSE(restore(lossless, damaged).ok());
    CHECK_FALSE(restore(lossless, {wide.data(), wide.data() + at}).ok());
  }
  CHECK_ERROR("format version 3", check(restore(lossless, forged(wide, 8, {3}))));
  CHECK_ERROR("does not match what it holds", check(restore(lossless, forged(wide, 8, {2}))));
  CHECK_ERROR("arithmetic version 99", check(restore(lossless, forged(wide, 12, {99}))));
  CHECK_ERROR("mode w8a8, not lossless", check(restore(lossless, narrow)));
  CHECK_ERROR("mode unknown", check(restore(lossless, forged(wide, 16, {3}))));
  for (const int count : {0, 36, 38, -1}) CHECK_ERROR("count", check(restore(lossless, forged(wide, 20, {count}))));
  CHECK_ERROR("another model", check(restore(lossless, forged(wide, 24, {8}))));
  CHECK(restore(lossless, played(model, {}, 41)).code == Code::kContextFull);

  constexpr size_t kKeyAt = kRecordsAt + 2;
  for (const FileBytes& state :
       {forged(wide, kTokensAt, {320}), forged(wide, kTokensAt, {-1}), forged<uint8_t>(wide, kTokensAt + 4, {2}),
        forged<uint8_t>(wide, kRecordsAt, {22}), forged<uint8_t>(wide, kRecordsAt + 1, {18}),
        forged(wide, kKeyAt, {INT32_MAX, 1 << 16}),
        forged(wide, kKeyAt, {INT32_MIN, INT32_MIN, INT32_MIN, INT32_MIN}),  // whose squares add up to 2^64
        forged(wide, kKeyAt + 16 * 4, {(1 << 29) + 1}), forged(wide, wide.size() - 12, {INT32_MIN})}) {
    CHECK_ERROR("out of range", check(restore(lossless, state)));
  }
  for (const FileBytes& state :
       {forged<uint8_t>(narrow, kRecordsAt, {38}), forged<uint8_t>(narrow, kRecordsAt + 1, {36}),
        forged<int16_t>(narrow, kKeyAt, {INT16_MAX, 256}), forged<int16_t>(narrow, kKeyAt + 16 * 2, {-2049})}) {
    CHECK_ERROR("out of range", check(restore(fast, state)));
  }
  CHECK((saved(lossless) == before));
}

TEST_CASE("a state at the edge of every limit gives one outcome on every kernel set") {
  const TestModel model(Recipe{});
  for (const Mode mode : {Mode::kLossless, Mode::kW8a8}) {
    const bool wide = mode == Mode::kLossless;
    FileBytes state = played(model, {.mode = mode});
    for (const bool largest_shifts : {false, true}) {
      for (size_t at = kRecordsAt, record = 0; at < state.size() - 8; ++record) {
        state[at++] = largest_shifts ? (wide ? 21 : 37) : 0;
        state[at++] = largest_shifts ? (wide ? 17 : 35) : 0;
        for (int i = 0; i < 32; ++i, at += wide ? 4 : 2) {
          const int32_t key = (wide ? (1 << 29) - 1 : (1 << 13) - 1) * (record % 3 == 0 ? 1 : -1);
          const int32_t code = i < 16 ? key : 1 << (wide ? 29 : 11);
          wide ? store_le(&state[at], code) : store_le(&state[at], static_cast<int16_t>(code));
        }
      }
      std::vector<std::vector<int32_t>> outcomes;
      for (const Kernels* kernels : testing::runnable_kernel_sets()) {
        TestContext sequence(model, {.mode = mode, .capacity = kTokens, .kernels = kernels});
        check(restore(sequence, resealed(state)));
        Span<const int32_t> row;
        const Status status = sequence.logits(row);
        CHECK(status.code == (largest_shifts ? Code::kOutOfRange : Code::kOk));
        outcomes.emplace_back(row.begin(), row.end());
        CHECK(outcomes.back() == outcomes[0]);
      }
    }
  }
}

TEST_CASE("a restore that is cancelled at any poll either changes nothing or completes") {
  const TestModel model(Recipe{});
  const FileBytes state = played(model, {});
  int polls_left = -1;
  const Poll poll{[](void* left) { return (*static_cast<int*>(left))-- == 0 ? 1 : 0; }, &polls_left};
  TestContext sequence(model, {.capacity = 40, .executor = {.poll = poll}});
  sequence.all_logits(random_tokens(9, 256, 2));
  const FileBytes before = saved(sequence);
  int cancelled = 0;
  for (; polls_left = cancelled, restore(sequence, state).code == Code::kCancelled; ++cancelled) {
    CHECK((saved(sequence) == before));
  }
  CHECK(cancelled > 2);
  CHECK((saved(sequence) == state));
}

}  // namespace
}  // namespace nf
