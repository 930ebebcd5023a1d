// runtime/sequence/shared_pass_test.cpp: company and guesses change nothing that a context gives.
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

void append_all(Sequence& context, const std::vector<Token>& tokens) {
  for (const Token token : tokens) check(context.append(token, Origin::kPrompt));
}

Token best_token(Sequence& context) {
  Span<const int32_t> row;
  check(context.top_logits(1, row));
  return static_cast<Token>(std::max_element(row.begin(), row.end()) - row.begin());
}

// A sequence that is run alone and in company. Its script says what is generated.
struct Twins {
  static constexpr uint32_t kLength = 44;

  Twins(const Model& model, const ContextOptions& options, uint32_t seed)
      : alone(model, options), shared(model, options), script(random_tokens(kLength, model.config.vocabulary, seed)) {
    append_all(alone, {script.begin(), script.begin() + 1 + seed % 29});
    append_all(shared, {alone.tokens().begin(), alone.tokens().end()});
  }

  void join(SharedPass& pass, std::mt19937& random, uint32_t ranks) {
    const auto next = script.begin() + shared.size();
    std::vector<Token> guesses(next, next + min<ptrdiff_t>(random() % 9, script.end() - next));
    if (!guesses.empty() && random() % 2 == 0) guesses[random() % guesses.size()] ^= 1;
    pass.add(shared, guesses, ranks);
  }

  // Returns how many tokens the pass served.
  uint32_t advance(bool every_logit) {
    uint32_t served = 0;
    for (; shared.size() < kLength && shared.has_logits(); ++served) {
      CHECK(best_token(shared) == best_token(alone));
      if (every_logit) CHECK((shared.last_logits() == alone.last_logits()));
      for (Sequence* context : {&alone, &shared}) check(context->append(script[context->size()], Origin::kGenerated));
      CHECK((shared.digest() == alone.digest()));
    }
    return served;
  }

  TestContext alone, shared;
  std::vector<Token> script;
};

// Returns the most tokens that one pass served to one sequence.
uint32_t run_in_company(std::deque<Twins>& sequences, uint32_t seed) {
  std::mt19937 random(seed);
  uint32_t most = 0;
  for (uint32_t served = 1; served != 0;) {
    SharedPass pass;
    const uint32_t ranks = random() % 2 == 0 ? 1 : UINT32_MAX;
    for (Twins& twins : sequences) twins.join(pass, random, ranks);
    check(pass.run());
    served = 0;
    for (Twins& twins : sequences) served = max(served, twins.advance(random() % 4 == 0));
    most = max(most, served);
  }
  for (Twins& twins : sequences) CHECK(twins.shared.size() == Twins::kLength);
  return most;
}

TEST_CASE("right and wrong guesses in any company give the bits of a lone run, in every architecture and mode") {
  const Kernels* best = testing::runnable_kernel_sets().front();
  uint32_t seed = 0;
  for (const Architecture& architecture : kArchitectures) {
    const TestModel model(Recipe{.architecture = architecture.name});
    for (const Mode mode : kAllModes) {
      INFO(std::string(architecture.name), ", mode ", static_cast<int>(mode));
      std::deque<Twins> sequences;
      for (const uint32_t batch : {1U, 19U, 6U})
        sequences.emplace_back(model, ContextOptions{mode, 48, batch, best}, ++seed * 7);
      CHECK(run_in_company(sequences, seed) > 4);
    }
  }
}

TEST_CASE("contexts of other models, modes, kernels and capacities may be listed together") {
  const TestModel small(Recipe{});
  const TestModel wordy(Recipe{.seed = 1, .layers = 1, .vocabulary = 4200});  // enough for a rough head
  std::deque<Twins> sequences;
  uint32_t seed = 0;
  for (const Kernels* kernels : testing::runnable_kernel_sets()) {
    for (const Mode mode : {Mode::kLossless, Mode::kW8a8}) {
      sequences.emplace_back(small, ContextOptions{mode, Twins::kLength, 9, kernels}, ++seed);
      sequences.emplace_back(kernels == &kPortableKernels ? small : wordy, ContextOptions{mode, 300, 8, kernels},
                             ++seed);
    }
  }
  CHECK(run_in_company(sequences, 1) > 4);
}

TEST_CASE("a guess or a neighbour that is out of range raises no error, and its own context does") {
  const TestModel model(fragile_model());
  for (const Token fault : {kFailsInEmbedding, kFailsInLayer0, kFailsInLayer1, kFailsInHead}) {
    INFO(fault);
    TestContext alone(model), guessing(model), neighbour(model), failing(model);
    for (Sequence* context : {&alone, &guessing, &neighbour, &failing}) append_all(*context, {1, 2, 3});
    check(failing.append(fault, Origin::kGenerated));
    const Token guesses[] = {4, fault};
    SharedPass with_guesses, with_neighbour;
    with_guesses.add(guessing, guesses, UINT32_MAX);
    with_neighbour.add(failing, {}, UINT32_MAX);
    with_neighbour.add(neighbour, {}, UINT32_MAX);
    CHECK(with_guesses.run().ok());
    CHECK(with_neighbour.run().ok());
    CHECK_ERROR("position 3", failing.last_logits());
    for (Sequence* context : {&alone, &guessing, &neighbour}) check(context->append(4, Origin::kGenerated));
    CHECK((guessing.last_logits() == alone.last_logits()));
    CHECK((neighbour.last_logits() == alone.last_logits()));
  }
}

TEST_CASE("guesses are forgotten by whatever else changes the sequence") {
  const TestModel model(Recipe{});
  const Token guesses[] = {4, 5, 6};
  for (int change = 0; change < 3; ++change) {
    TestContext alone(model, {.mode = Mode::kHybrid}), guessing(model, {.mode = Mode::kHybrid});
    for (Sequence* context : {&alone, &guessing}) {
      append_all(*context, {1, 2});
      check(context->append(3, Origin::kGenerated));
    }
    SharedPass pass;
    pass.add(guessing, guesses, 1);
    check(pass.run());
    for (TestContext* context : {&alone, &guessing}) {
      if (change == 0) check(context->append(4, Origin::kPrompt));
      if (change == 1) context->all_logits({4, 9}, Origin::kGenerated);
      if (change == 2) check(context->rewind(2));
      check(context->append(5, Origin::kGenerated));
    }
    CHECK((guessing.digest() == alone.digest()));
    CHECK((guessing.last_logits() == alone.last_logits()));
  }
}

TEST_CASE("each context counts its own 8-bit products") {
  const TestModel model(Recipe{});
  const ContextOptions options{.mode = Mode::kW8a8};
  TestContext alone(model, options), leader(model, options), follower(model, options);
  SharedPass pass;
  for (Sequence* context : {&alone, &leader, &follower}) append_all(*context, {1});
  pass.add(leader, {}, 1);
  pass.add(follower, {}, 1);
  check(pass.run());
  alone.last_logits();
  CHECK(alone.eight_bit_products() != 0);
  CHECK(leader.eight_bit_products() == alone.eight_bit_products());
  CHECK(follower.eight_bit_products() == alone.eight_bit_products());
}

}  // namespace
}  // namespace nf
