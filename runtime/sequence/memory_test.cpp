// runtime/sequence/memory_test.cpp: window and recurrent layers go back to the same bits, and at the promised cost.
#include "runtime/sequence/memory.h"

#include <doctest/doctest.h>

#include <random>

#include "fixedpoint/checksum.h"
#include "runtime/graph/delta_head.h"
#include "runtime/sequence/checkpoints.h"
#include "runtime/sequence/saved_state.h"
#include "runtime/sequence/shared_pass.h"
#include "testing/files.h"
#include "testing/model.h"

namespace nf {
namespace {

constexpr uint32_t kVocabulary = 40;
constexpr uint32_t kPeriod = 32;  // of these models' checkpoints
constexpr const char* kRecurrent[] = {"lfm2", "qwen35"};

Recipe tiny(const char* architecture) {
  const bool windows = Text(architecture).starts_with("gemma");
  return {.architecture = architecture,
          .width = 32,
          .hidden = 32,
          .heads = 2,
          .kv_heads = 1,
          .head_size = 8,
          .vocabulary = kVocabulary,
          .window = windows ? 30U : 0U,
          .window_period = windows ? 2U : 0U};
}

ContextOptions room_for(uint32_t capacity, Mode mode = Mode::kLossless, uint32_t batch = 50) {
  static const Kernels& kernels = best_kernels(detect_cpu());
  return {.mode = mode, .capacity = capacity, .batch = batch, .kernels = &kernels};
}

FileBytes saved(Sequence& sequence) {
  FileBytes state(static_cast<size_t>(SavedState::size(sequence)));
  check(SavedState(sequence, 0).save(state));
  return state;
}

void extend(Sequence& sequence, Span<const Token> script, uint32_t size) {
  check(sequence.evaluate(script.first(size).from(sequence.size()), Origin::kPrompt));
}

// Two sequences follow one script by detours. The windows of only the second slide.
class Detours {
 public:
  static constexpr uint32_t kSizes[] = {300, 420};

  Detours(const Model& model, Mode mode)
      : model_(model),
        mode_(mode),
        first_(model, room_for(kSizes[0], mode, 7)),
        second_(model, room_for(kSizes[1], mode)) {
    rows_ = TestContext(model, room_for(kSizes[1], mode)).all_logits(script_);
  }

  void take(uint32_t turn) {
    TestContext& own = turn % 2 == 0 ? first_ : second_;
    TestContext& other = turn % 2 == 0 ? second_ : first_;
    const uint32_t size = 1 + below(own.capacity() - 20);
    switch (below(5)) {
      case 0:
        if (other.reusable(size) > own.cached()) own.copy_prefix(other, other.reusable(size));
        break;
      case 1:
        check(SavedState(own, 0).restore(saved(other), size));
        break;
      case 2:
        draft(own);
        break;
      default:
        check(own.rewind(min(size, own.size())));
        extend(own, script_, size);
        check(own.evaluate(random_tokens(below(20), kVocabulary, 2), Origin::kPrompt));
        check(own.rewind(size));
    }
    if (own.size() == 0) return;
    const int32_t* row = &rows_[size_t{own.size() - 1} * kVocabulary];
    REQUIRE(own.last_logits() == std::vector(row, row + kVocabulary));
  }

  void compare_states() {
    for (TestContext* own : {&first_, &second_}) {
      TestContext fresh(model_, room_for(kSizes[1], mode_));
      extend(fresh, script_, own->size());
      REQUIRE((saved(*own) == saved(fresh)));
    }
  }

 private:
  uint32_t below(uint32_t limit) { return static_cast<uint32_t>(random_() % limit); }

  // A wrong draft that runs into the next page.
  void draft(TestContext& own) {
    const uint32_t size = round_up(own.size() + 4, kPeriod) - below(3);
    if (size + Sequence::kMaxDraft > own.capacity()) return;
    extend(own, script_, size);
    SharedPass pass;
    pass.add(own, random_tokens(Sequence::kMaxDraft, kVocabulary, 3), 1);
    check(pass.run());
    extend(own, script_, size + 1);
  }

  const Model& model_;
  Mode mode_;
  const std::vector<Token> script_ = random_tokens(kSizes[1], kVocabulary);
  std::vector<int32_t> rows_;
  TestContext first_, second_;
  std::mt19937 random_;
};

TEST_CASE("rewinds, drafts, copies and restores across checkpoints change no logit and no saved byte") {
  for (const char* architecture : {"gemma3", "gemma4", "lfm2", "qwen35"}) {
    const TestModel model(tiny(architecture));
    REQUIRE(checkpoint_period(model.config) == kPeriod);
    for (const Mode mode : {Mode::kLossless, Mode::kW8a8}) {
      Detours detours(model, mode);
      for (uint32_t turn = 0; turn < 36; ++turn) {
        INFO(std::string(architecture), ", mode ", static_cast<int>(mode), ", turn ", turn);
        detours.take(turn);
        if (turn % 12 == 11) detours.compare_states();
      }
    }
  }
}

TEST_CASE("a window that slides gives the bits of one that stays") {
  const TestModel model(tiny("gemma3"));
  const std::vector<Token> tokens = random_tokens(200, kVocabulary);
  for (const Mode mode : {Mode::kLossless, Mode::kW8a8})
    CHECK((TestContext(model, room_for(1000, mode)).all_logits(tokens) ==
           TestContext(model, room_for(200, mode)).all_logits(tokens)));
}

TEST_CASE("an edit anywhere keeps two thirds of what precedes it, and one near the end loses less than a page") {
  const std::vector<Token> script = random_tokens(900, kVocabulary);
  for (const char* architecture : {"gemma3", "lfm2"}) {
    const TestModel model(tiny(architecture));
    TestContext sequence(model, room_for(1000));
    extend(sequence, script, 900);
    for (uint32_t size = 0; size <= 900; ++size) {
      CHECK(sequence.reusable(size) + kPeriod > (size < 900 - kPeriod ? size * 2 / 3 : size));
    }
    check(sequence.rewind(450));
    CHECK(sequence.cached() == 384);
  }
  for (uint32_t last = 1; last < 300; ++last) CHECK(count_checkpoints(last) >= count_checkpoints(last - 1));
}

TEST_CASE("a recurrent layer takes back its last token, a draft or a draft model's guesses with no replay" *
          doctest::skip(!kHasVectorKernels)) {
  const std::vector<Token> script = random_tokens(60, kVocabulary);
  for (const char* architecture : kRecurrent) {
    const TestModel model(tiny(architecture));
    TestContext sequence(model, room_for(100));
    extend(sequence, script, 20);
    CHECK(sequence.reusable(19) == 19);
    CHECK(sequence.reusable(18) == 0);

    SharedPass pass;
    pass.add(sequence, Span<const Token>(script).slice(20, Sequence::kMaxDraft), 1);
    check(pass.run());
    for (uint32_t at = 20; at < 25; ++at) check(sequence.append(script[at], Origin::kGenerated));
    CHECK(sequence.has_logits());
    check(sequence.rewind(22));
    CHECK(sequence.cached() == 22);

    extend(sequence, script, 40);
    sequence.expect_rewind(40);
    for (uint32_t size = 41; size <= 40 + Sequence::kMaxDraft; ++size) extend(sequence, script, size);
    check(sequence.rewind(40));
    CHECK(sequence.cached() == 40);
    TestContext fresh(model, room_for(100));
    extend(fresh, script, 40);
    CHECK(sequence.last_logits() == fresh.last_logits());
  }
}

TEST_CASE("the shape of Gemma 3 270M keeps 32K tokens in 450 MiB, and a short context in no more than its positions") {
  const Recipe recipe{.architecture = "gemma3",
                      .layers = 18,
                      .width = 32,
                      .hidden = 32,
                      .heads = 1,
                      .kv_heads = 1,
                      .head_size = 256,
                      .context_length = 32768,
                      .vocabulary = kVocabulary,
                      .window = 512};
  const TestModel model(recipe);
  const auto mebibytes = [&](uint32_t capacity) {
    Arena measured;
    SequenceMemory().plan(model.config, {}, capacity, measured);
    return measured.needed() >> 20;
  };
  CHECK(mebibytes(32768) < 450);
  for (uint32_t capacity = 512; capacity < 9000; capacity += 500)
    CHECK(mebibytes(capacity) <= (capacity + 64) * 37 >> 10);
}

TEST_CASE("a state in format 1, with every position of its windows, restores into a context that keeps fewer") {
  const std::vector<Token> script = random_tokens(400, kVocabulary);
  Recipe recipe = tiny("gemma3");
  const TestModel model(recipe);
  recipe.context_length = 32768;  // the same weights, with one page for all these tokens
  const TestModel unpaged(recipe);
  TestContext writer(unpaged, room_for(400));
  extend(writer, script, 400);
  const FileBytes state = saved(writer);
  REQUIRE(state[8] == 1);
  for (const uint32_t size : {400U, 170U}) {
    TestContext sequence(model, room_for(1000));
    check(SavedState(sequence, 0).restore(state, size));
    CHECK(sequence.cached() == size - 1);
    TestContext fresh(model, room_for(1000));
    extend(fresh, script, size);
    CHECK(sequence.last_logits() == fresh.last_logits());
    CHECK((saved(sequence) == saved(fresh)));
    CHECK(saved(sequence)[8] == (size == 400 ? 2 : 1));
  }
}

TEST_CASE("a state that is saved a buffer at a time has the same bytes") {
  Recipe recipe = tiny("qwen35");
  recipe.head_size = 40;
  const TestModel model(recipe);
  TestContext sequence(model, room_for(200));
  check(sequence.evaluate(random_tokens(200, kVocabulary), Origin::kPrompt));
  FileBytes buffer(SavedState::kPieceBytes);
  FileBytes streamed;
  check(SavedState(sequence, 0).save(buffer, [&](Bytes bytes) {
    streamed.insert(streamed.end(), bytes.begin(), bytes.end());
  }));
  CHECK(streamed.size() > 2 * buffer.size());
  CHECK((streamed == saved(sequence)));
}

TEST_CASE("a recurrent state outside its limits is refused, and one at them stays in bounds") {
  const TestModel model(tiny("qwen35"));
  TestContext sequence(model, room_for(20));
  check(sequence.evaluate(random_tokens(5, kVocabulary), Origin::kPrompt));
  const FileBytes good = saved(sequence);
  const auto restore_with = [&](size_t from_end, std::vector<int32_t> values) {
    FileBytes state = good;
    const size_t end = state.size() - 8;
    for (size_t i = 0; i < values.size(); ++i) store_le(&state[end - from_end + 4 * i], values[i]);
    uint64_t sum = 0;
    check(add_to_checksum(Bytes(state).first(end), {}, sum));
    store_le(&state[end], sum);
    check(SavedState(sequence, 0).restore(state, UINT32_MAX));
  };
  constexpr size_t kHead = size_t{4} * (1 + 8 * 8);
  CHECK_ERROR("out of range", restore_with(4, {(1 << 30) + 1}));
  CHECK_ERROR("out of range", restore_with(kHead, {DeltaHead::kMaxShift + 1}));
  CHECK_ERROR("out of range", restore_with(kHead, {-1}));
  CHECK_ERROR("out of range", restore_with(2 * kHead + 8, {0, 1 << 14}));
  CHECK((saved(sequence) == good));

  std::vector<int32_t> largest(1 + 8 * 8, -(1 << 30));
  largest[0] = DeltaHead::kMaxShift;
  restore_with(kHead, largest);
  CHECK_ERROR("layer 0, step delta", sequence.last_logits());
}

}  // namespace
}  // namespace nf
