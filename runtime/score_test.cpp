// runtime/score_test.cpp: nf_score against each continuation evaluated alone.
#include <deque>

#include "runtime/generate/softmax.h"
#include "testing/fragile_model.h"
#include "testing/kernels.h"
#include "testing/session.h"

namespace nf {
namespace {

using TokenLists = std::vector<std::vector<Token>>;

// A context that holds a prefix, and some that are scratch.
class ScoringContexts {
 public:
  ScoringContexts(const LoadedModel& model, const nf_context_options& options, const std::vector<Token>& prefix,
                  size_t scratch) {
    while (handles.size() <= scratch) handles.push_back(sessions_.emplace_back(model.handle(), options).handle());
    for (const Token token : prefix) check(first().append(token, Origin::kPrompt));
    if (scratch != 0) check(handles[1]->sequence.evaluate(std::vector<Token>{7, 8, 9}, Origin::kPrompt));
  }

  Sequence& first() const { return handles[0]->sequence; }
  std::vector<nf_continuation> score(const TokenLists& lists) const {
    std::vector<nf_continuation> scores;
    for (const std::vector<Token>& tokens : lists) scores.push_back({tokens.data(), tokens.size(), 1, 7});
    call_api(nf_score, handles.data(), handles.size(), scores.data(), scores.size());
    return scores;
  }

  std::vector<nf_context*> handles;

 private:
  std::deque<Session> sessions_;
};

nf_continuation score_alone(Sequence& sequence, const std::vector<Token>& tokens) {
  const uint32_t size = sequence.size();
  nf_continuation score{nullptr, 0, 0, 1};
  for (const Token token : tokens) {
    Span<const int32_t> row;
    check(sequence.logits(row));
    score.logprob += Softmax(kPortableKernels, row).logprob(token);
    if (std::max_element(row.begin(), row.end()) - row.begin() != token) score.greedy = 0;
    check(sequence.append(token, Origin::kPrompt));
  }
  check(sequence.rewind(size));
  return score;
}

std::vector<Token> greedy_tokens(Sequence& sequence, size_t count) {
  std::vector<Token> tokens;
  for (Span<const int32_t> row; tokens.size() < count; check(sequence.append(tokens.back(), Origin::kPrompt))) {
    check(sequence.logits(row));
    tokens.push_back(static_cast<Token>(std::max_element(row.begin(), row.end()) - row.begin()));
  }
  check(sequence.rewind(sequence.size() - static_cast<uint32_t>(count)));
  return tokens;
}

TEST_CASE("nf_score gives each continuation its score alone and keeps the prefix, in every architecture") {
  const std::vector<Token> prefix = random_tokens(59);  // the continuations cross a checkpoint
  for (const Architecture& architecture : kArchitectures) {
    const ModelOnDisk disk(Recipe{.architecture = architecture.name});
    const LoadedModel model(disk.path());
    const nf_context_options options = context_options(NF_W8A8, 100, 24);
    const ScoringContexts reference(model, options, prefix, 0);
    const TokenLists lists{random_tokens(35, 320, 2), {5}, greedy_tokens(reference.first(), 4), {3, 4}, {9, 8, 7}};
    std::vector<nf_continuation> expected;
    for (const std::vector<Token>& tokens : lists) expected.push_back(score_alone(reference.first(), tokens));
    CHECK(expected[2].greedy == 1);
    for (const size_t scratch : {0U, 1U, 3U}) {
      INFO(std::string(architecture.name), " with ", scratch, " scratch contexts");
      const ScoringContexts contexts(model, options, prefix, scratch);
      const std::vector<nf_continuation> scores = contexts.score(lists);
      for (size_t i = 0; i < lists.size(); ++i) {
        CHECK(scores[i].logprob == expected[i].logprob);
        CHECK(scores[i].greedy == expected[i].greedy);
      }
      CHECK(contexts.first().digest() == reference.first().digest());
      CHECK(score_alone(contexts.first(), lists[3]).logprob == expected[3].logprob);
    }
  }
}

TEST_CASE("nf_score runs the prefix once and the continuations in one pass, on recurrent layers too" *
          doctest::skip(testing::lacks_vector_kernels())) {
  for (const Text architecture : {"llama", "lfm2", "qwen35"}) {
    INFO(std::string(view(architecture)));
    const ModelOnDisk disk(Recipe{.architecture = architecture});
    const LoadedModel model(disk.path());
    const ScoringContexts contexts(model, context_options(NF_W8A8), random_tokens(70), 4);
    check(contexts.first().evaluate({}, Origin::kPrompt));
    const uint64_t prefix_products = contexts.first().eight_bit_products();
    int passes = 0;
    const auto count = [](void* user, Stage stage) { *static_cast<int*>(user) += stage == Stage::kEmbedding ? 1 : 0; };
    for (nf_context* context : contexts.handles) context->sequence.listen({count, &passes});
    contexts.score({{1, 2, 3}, {4}, {5, 6}, {7, 8, 9, 10}, {11, 12}});
    CHECK(passes == 1);
    // Long ones go further than a recurrent state can come back, so their contexts take the prefix again.
    passes = 0;
    contexts.score(TokenLists(8, random_tokens(22)));
    CHECK(passes == 2);
    CHECK(contexts.first().eight_bit_products() < prefix_products * 21 / 20);  // it ran one more token
  }
}

TEST_CASE("nf_score refuses what it cannot score, and a range error names its position and leaves the prefix") {
  const ModelOnDisk disk(fragile_model());
  const LoadedModel model(disk.path());
  for (const size_t scratch : {0U, 2U}) {
    ScoringContexts contexts(model, context_options(NF_LOSSLESS, 8), {1, 2, 3}, scratch);
    const int64_t before = contexts.score({{4, 5}})[0].logprob;
    CHECK_ERROR("continuation 1 is empty", contexts.score({{4}, {}}));
    CHECK_ERROR("continuation 0 has a token id that is not from 0 to 319", contexts.score({{4, -1}}));
    CHECK_ERROR("9 tokens do not fit in a context of 8", contexts.score({random_tokens(6)}));
    for (const Token fragile : {kFailsInLayer1, kFailsInHead})
      CHECK_ERROR("position 4", contexts.score({{4, 5}, {4, fragile, kFailsInEmbedding, 6}}));
    CHECK(contexts.first().size() == 3);
    CHECK(contexts.score({{4, 5}})[0].logprob == before);
    const Session other(model.handle(), context_options(NF_HYBRID, 8));
    contexts.handles.push_back(other.handle());
    CHECK_ERROR("one model, mode and kernel set", contexts.score({{4}}));
  }
  CHECK_ERROR("no logits before", ScoringContexts(model, context_options(NF_LOSSLESS), {}, 0).score({{4}}));
  CHECK(nf_score(nullptr, 0, nullptr, 0, nullptr) == NF_BAD_ARGUMENT);
}

}  // namespace
}  // namespace nf
