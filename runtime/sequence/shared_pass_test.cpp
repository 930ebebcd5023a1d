// runtime/sequence/shared_pass_test.cpp: batching and drafts change none of a sequence's results.
#include "runtime/sequence/shared_pass.h"

#include <doctest/doctest.h>

#include <algorithm>
#include <deque>
#include <random>

#include "testing/files.h"
#include "testing/fragile_model.h"
#include "testing/kernels.h"

namespace nf {
namespace {

void append_all(Sequence& sequence, const std::vector<Token>& tokens) {
  for (const Token token : tokens) check(sequence.append(token, Origin::kPrompt));
}

Token best_token(Sequence& sequence) {
  Span<const int32_t> row;
  check(sequence.top_logits(1, row));
  return static_cast<Token>(std::max_element(row.begin(), row.end()) - row.begin());
}

// Two copies of a sequence, one run alone and one in a batch. The script gives the tokens to generate.
struct Twins {
  static constexpr uint32_t kLength = 44;

  Twins(const Model& model, const ContextOptions& options, uint32_t seed)
      : alone(model, options), shared(model, options), script(random_tokens(kLength, model.config.vocabulary, seed)) {
    append_all(alone, {script.begin(), script.begin() + 1 + seed % 29});
    append_all(shared, {alone.tokens().begin(), alone.tokens().end()});
  }

  void join(SharedPass& pass, std::mt19937& random, uint32_t top_count) {
    const auto next = script.begin() + shared.size();
    std::vector<Token> drafts(next, next + min<ptrdiff_t>(random() % 9, script.end() - next));
    if (!drafts.empty() && random() % 2 == 0) drafts[random() % drafts.size()] ^= 1;
    pass.add(shared, drafts, top_count);
  }

  // Returns how many tokens the pass served.
  uint32_t advance(bool every_logit) {
    uint32_t served = 0;
    for (; shared.size() < kLength && shared.has_logits(); ++served) {
      CHECK(best_token(shared) == best_token(alone));
      if (every_logit) CHECK((shared.last_logits() == alone.last_logits()));
      for (Sequence* sequence : {&alone, &shared})
        check(sequence->append(script[sequence->size()], Origin::kGenerated));
      CHECK((shared.digest() == alone.digest()));
    }
    return served;
  }

  TestContext alone, shared;
  std::vector<Token> script;
};

// Returns the most tokens that one pass served to one sequence.
uint32_t run_batched(std::deque<Twins>& sequences, uint32_t seed) {
  std::mt19937 random(seed);
  uint32_t max_count = 0;
  for (uint32_t served = 1; served != 0;) {
    SharedPass pass;
    const uint32_t top_count = random() % 2 == 0 ? 1 : UINT32_MAX;
    for (Twins& twins : sequences) twins.join(pass, random, top_count);
    check(pass.run());
    served = 0;
    for (Twins& twins : sequences) served = max(served, twins.advance(random() % 4 == 0));
    max_count = max(max_count, served);
  }
  for (Twins& twins : sequences) CHECK(twins.shared.size() == Twins::kLength);
  return max_count;
}

TEST_CASE("right and wrong drafts in any batch give the bits of a lone run, in every architecture and mode") {
  const Kernels* best = testing::runnable_kernel_sets().front();
  uint32_t seed = 0;
  for (const Architecture& architecture : kArchitectures) {
    const TestModel model(Recipe{.architecture = architecture.name});
    for (const Mode mode : kAllModes) {
      INFO(std::string(architecture.name), ", mode ", static_cast<int>(mode));
      std::deque<Twins> sequences;
      for (const uint32_t batch : {1U, 19U, 6U})
        sequences.emplace_back(model, ContextOptions{mode, 48, batch, best}, ++seed * 7);
      CHECK(run_batched(sequences, seed) > 4);
    }
  }
}

TEST_CASE("sequences of other models, modes, kernels and capacities may be listed together") {
  const TestModel small(Recipe{});
  const TestModel wordy(Recipe{.seed = 1, .layers = 1, .vocabulary = 4200});  // enough for an approximate head
  std::deque<Twins> sequences;
  uint32_t seed = 0;
  for (const Kernels* kernels : testing::runnable_kernel_sets()) {
    for (const Mode mode : {Mode::kLossless, Mode::kW8a8}) {
      sequences.emplace_back(small, ContextOptions{mode, Twins::kLength, 9, kernels}, ++seed);
      sequences.emplace_back(kernels == &kPortableKernels ? small : wordy, ContextOptions{mode, 300, 8, kernels},
                             ++seed);
    }
  }
  CHECK(run_batched(sequences, 1) > 4);
}

TEST_CASE("a draft or a neighbour that is out of range raises no error, and its own sequence does") {
  const TestModel model(fragile_model());
  for (const Token fault : {kFailsInEmbedding, kFailsInLayer0, kFailsInLayer1, kFailsInHead}) {
    INFO(fault);
    TestContext alone(model), drafting(model), neighbour(model), failing(model);
    for (Sequence* sequence : {&alone, &drafting, &neighbour, &failing}) append_all(*sequence, {1, 2, 3});
    check(failing.append(fault, Origin::kGenerated));
    const Token drafts[] = {4, fault};
    SharedPass with_drafts, with_neighbour;
    with_drafts.add(drafting, drafts, UINT32_MAX);
    with_neighbour.add(failing, {}, UINT32_MAX);
    with_neighbour.add(neighbour, {}, UINT32_MAX);
    CHECK(with_drafts.run().ok());
    CHECK(with_neighbour.run().ok());
    CHECK_ERROR("position 3", failing.last_logits());
    for (Sequence* sequence : {&alone, &drafting, &neighbour}) check(sequence->append(4, Origin::kGenerated));
    CHECK((drafting.last_logits() == alone.last_logits()));
    CHECK((neighbour.last_logits() == alone.last_logits()));
  }
}

TEST_CASE("drafts are forgotten by whatever else changes the sequence") {
  const TestModel model(Recipe{});
  const Token drafts[] = {4, 5, 6};
  for (int change = 0; change < 3; ++change) {
    TestContext alone(model, {.mode = Mode::kHybrid}), drafting(model, {.mode = Mode::kHybrid});
    for (Sequence* sequence : {&alone, &drafting}) {
      append_all(*sequence, {1, 2});
      check(sequence->append(3, Origin::kGenerated));
    }
    SharedPass pass;
    pass.add(drafting, drafts, 1);
    check(pass.run());
    for (TestContext* sequence : {&alone, &drafting}) {
      if (change == 0) check(sequence->append(4, Origin::kPrompt));
      if (change == 1) sequence->all_logits({4, 9}, Origin::kGenerated);
      if (change == 2) check(sequence->rewind(2));
      check(sequence->append(5, Origin::kGenerated));
    }
    CHECK((drafting.digest() == alone.digest()));
    CHECK((drafting.last_logits() == alone.last_logits()));
  }
}

TEST_CASE("each sequence counts its own 8-bit products") {
  const TestModel model(Recipe{});
  const ContextOptions options{.mode = Mode::kW8a8};
  TestContext alone(model, options), first(model, options), second(model, options);
  SharedPass pass;
  for (Sequence* sequence : {&alone, &first, &second}) append_all(*sequence, {1});
  pass.add(first, {}, 1);
  pass.add(second, {}, 1);
  check(pass.run());
  alone.last_logits();
  CHECK(alone.eight_bit_products() != 0);
  CHECK(first.eight_bit_products() == alone.eight_bit_products());
  CHECK(second.eight_bit_products() == alone.eight_bit_products());
}

}  // namespace
}  // namespace nf
