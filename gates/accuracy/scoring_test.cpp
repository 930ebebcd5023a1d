// gates/accuracy/scoring_test.cpp: teacher forcing and perplexity, against one plain pass.
#include "gates/accuracy/scoring.h"

#include "testing/session.h"
#include "testing/statistic.h"

namespace nf {
namespace {

TEST_CASE("rows come in order, each with the precision of its side of the split") {
  const TestModel model(Recipe{});
  const std::vector<Token> tokens = random_tokens(20);
  TestContext plain(model, {.mode = Mode::kHybrid});
  std::vector<int32_t> expected = plain.all_logits({tokens.begin(), tokens.begin() + 9});
  for (const int32_t logit : plain.all_logits({tokens.begin() + 9, tokens.end()}, Origin::kGenerated))
    expected.push_back(logit);

  const size_t width = model.config.vocabulary;
  TestContext context(model, {.mode = Mode::kHybrid, .batch = 4});
  for (const size_t first_row : {size_t{0}, size_t{9}, size_t{14}}) {
    std::vector<int32_t> rows(expected.data(), &expected[first_row * width]);
    for_each_rows(context, tokens, {9, first_row}, [&](size_t position, Span<const int32_t> some) {
      CHECK(position * width == rows.size());
      rows.insert(rows.end(), some.begin(), some.end());
    });
    CHECK(rows == expected);
    CHECK(context.digest() == plain.digest());
  }
}

TEST_CASE("perplexity scores the second half of each whole chunk, which starts with BOS") {
  const TestModel model(Recipe{});
  const size_t width = model.config.vocabulary;
  const std::vector<Token> tokens = random_tokens(16 * 3 + 5);
  double nll = 0;
  for (size_t start = 0; start < 48; start += 16) {
    std::vector<Token> chunk(&tokens[start], &tokens[start + 16]);
    chunk[0] = 1;
    const std::vector<int32_t> logits = TestContext(model).all_logits(chunk);
    for (size_t row = 8; row < 15; ++row) {
      const double target = logits[row * width + static_cast<size_t>(chunk[row + 1])];
      double sum = 0;
      for (size_t i = 0; i < width; ++i) sum += std::exp(std::ldexp(logits[row * width + i] - target, -20));
      nll += std::log(sum);
    }
  }
  TestContext context(model, {.batch = 5});
  const Perplexity result = measure_perplexity(context, tokens, {.chunk = 16, .split = 8, .bos = 1});
  CHECK(result.rows == 21);
  CHECK(std::ldexp(static_cast<double>(result.value.mantissa), result.value.exponent) ==
        doctest::Approx(std::exp(nll / 21)).epsilon(1e-10));
  CHECK_ERROR("one chunk needs 512", measure_perplexity(context, tokens, {}));
  CHECK_ERROR("outside the vocabulary",
              measure_perplexity(context, std::vector{1, 2, 3, 320}, {.chunk = 4, .split = 2}));
}

}  // namespace
}  // namespace nf
