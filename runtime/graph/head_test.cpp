// runtime/graph/head_test.cpp: the rough pass over the head changes nothing that a sampler can see.
#include <doctest/doctest.h>

#include <algorithm>
#include <functional>

#include "host/os/error.h"
#include "host/os/thread_pool.h"
#include "runtime/generate/sampler.h"
#include "testing/kernels.h"
#include "testing/model.h"

namespace nf {
namespace {

// Rows that fit no tile, and enough of them for the rough pass.
constexpr uint32_t kVocabulary = 5003;

std::vector<int32_t> top_logits(Sequence& context, uint32_t count, TokenMask among = {}) {
  Span<const int32_t> row;
  check(context.top_logits(count, row, among));
  return {row.begin(), row.end()};
}

TEST_CASE("the largest logits are exact, and the others are smaller, on every kernel set") {
  ThreadPool pool(3);
  for (const TensorType type : {TensorType::kQ8_0, TensorType::kQ4_1, TensorType::kQ6_K}) {
    const TestModel model(Recipe{.layers = 1,
                                 .width = 256,
                                 .vocabulary = kVocabulary,
                                 .types = {&type, 1},
                                 .tied_head = type == TensorType::kQ8_0});
    for (const Kernels* kernels : testing::runnable_kernel_sets()) {
      TestContext context(model, {.capacity = 8, .kernels = kernels, .executor = pool.executor()});
      for (const uint32_t count : {1U, 2U, 40U, Head::kMaxTopLogits}) {
        check(context.append(static_cast<Token>(count), Origin::kPrompt));
        const std::vector<int32_t> quick = top_logits(context, count);
        const std::vector<int32_t> exact = context.last_logits();
        std::vector<int32_t> sorted = exact;
        std::sort(sorted.begin(), sorted.end(), std::greater<>());
        size_t wrong = 0;
        for (size_t i = 0; i < kVocabulary; ++i) {
          if (max(exact[i], quick[i]) >= sorted[count - 1] && quick[i] != exact[i]) ++wrong;
        }
        CHECK(wrong == 0);
        if (count == 1) CHECK((quick != exact) == kernels->approximate_head);
      }
      CHECK(context.eight_bit_products() == 0);
    }
  }
}

TEST_CASE("the largest logits among a mask's tokens are exact, however far down they are") {
  const TestModel model(Recipe{.layers = 1, .width = 256, .vocabulary = kVocabulary});
  for (const Kernels* kernels : testing::runnable_kernel_sets()) {
    TestContext context(model, {.capacity = 8, .kernels = kernels});
    for (const uint32_t stride : {3U, 97U, 2000U}) {
      std::vector<uint32_t> mask(kVocabulary / 32 + 1);
      for (uint32_t token = 1; token < kVocabulary; token += stride) mask[token / 32] |= 1U << token % 32;
      check(context.append(static_cast<Token>(stride), Origin::kPrompt));
      const std::vector<int32_t> quick = top_logits(context, 5, {mask.data()});
      const std::vector<int32_t> exact = context.last_logits();
      const auto best_of = [stride](const std::vector<int32_t>& row) {
        std::vector<std::pair<int32_t, uint32_t>> ranked;
        for (uint32_t token = 1; token < kVocabulary; token += stride) ranked.emplace_back(row[token], token);
        std::sort(ranked.begin(), ranked.end(), std::greater<>());
        ranked.resize(std::min<size_t>(ranked.size(), 5));
        return ranked;
      };
      CHECK((best_of(quick) == best_of(exact)));
      CHECK((quick != exact) == kernels->approximate_head);
    }
  }
}

TEST_CASE("picks and digests are those of the exact head, with bans and penalties") {
  const TestModel model(Recipe{.layers = 1, .vocabulary = kVocabulary});
  const Kernels* kernels = &kPortableKernels;
  static_cast<void>(find_kernels("avx2", detect_cpu(), kernels));
  std::vector<nf_sampling> samplings(9);
  samplings[1].repeat_penalty = 3000000;
  samplings[2].repeat_penalty = 500000;
  samplings[3] = NF_SAMPLING(9000000, 1);
  samplings[3].top_k = 3;
  samplings[3].repeat_penalty = 1500000;
  samplings[4] = NF_SAMPLING(2000000, 2);
  samplings[5].presence_penalty = 50 * NF_MILLION;
  samplings[6].frequency_penalty = -NF_MILLION;
  samplings[7].repeat_penalty = 3000000;
  samplings[7].repeat_window = 5;
  const nf_logit_bias bias[] = {{7, 100 * NF_MILLION}, {8, 100 * NF_MILLION}};
  samplings[8].logit_bias = bias;
  samplings[8].logit_bias_count = 2;
  Sampler sampler;
  for (const nf_sampling& sampling : samplings) {
    TestContext quick(model, {.capacity = 32, .kernels = kernels});
    TestContext exact(model, {.capacity = 32, .kernels = kernels});
    for (Sequence* context : {&quick, &exact}) check(context->append(1, Origin::kPrompt));
    for (int step = 0; step < 24; ++step) {
      const std::vector<int32_t> row = exact.last_logits();
      const Token banned[] = {sampler.pick(*kernels, row, {}, {})};
      const PickTerms terms{.reply_size = static_cast<size_t>(step)};
      const Token wanted = sampler.pick(*kernels, row, exact.tokens(), sampling, banned, terms);
      REQUIRE(sampler.pick(*kernels, top_logits(quick, Sampler::top_logits_needed(sampling, 1, terms)), quick.tokens(),
                           sampling, banned, terms) == wanted);
      const Token next = step % 2 == 0 ? wanted : step;  // a forced token's logit was never rescored
      for (Sequence* context : {&quick, &exact}) check(context->append(next, Origin::kGenerated));
    }
    CHECK(quick.digest() == exact.digest());
  }
}

}  // namespace
}  // namespace nf
