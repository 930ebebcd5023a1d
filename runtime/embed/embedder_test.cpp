// runtime/embed/embedder_test.cpp: vectors and scores are right, and do not depend on how texts are batched.
#include "runtime/embed/embedder.h"

#include <doctest/doctest.h>

#include <cmath>

#include "host/os/thread_pool.h"
#include "testing/distance.h"
#include "testing/edited_file.h"
#include "testing/files.h"
#include "testing/kernels.h"
#include "testing/reference_encoder.h"

namespace nf {
namespace {

const Recipe kBert{.architecture = "bert", .context_length = 100};
const Recipe kGemma{.architecture = "gemma-embedding", .context_length = 100, .window = 13, .window_period = 2};
const Recipe kEmbedders[] = {kBert,
                             {.architecture = "nomic-bert", .context_length = 100},
                             kGemma,
                             {.architecture = "qwen3", .context_length = 100, .pooling = Pooling::kLast}};
const Recipe kRerankers[] = {{.architecture = "bert", .context_length = 100, .pooling = Pooling::kRank},
                             {.architecture = "qwen3", .context_length = 100, .pooling = Pooling::kRank}};

struct Results {
  std::vector<int32_t> values;
  std::vector<Digest> digests;
  Status status;
};

class TestEmbedder : public Embedder {
 public:
  explicit TestEmbedder(const Model& model, ContextOptions options = {.kernels = &best_kernels(detect_cpu())}) {
    if (options.capacity == 0) options.capacity = model.config.context_length;
    plan_in(arena_, [&](Arena& arena) { return plan(model, options, arena); });
  }

  // Vectors, or a reranker's scores.
  Results attempt(const std::vector<TokenText>& texts, const EmbedOptions& options = {}) {
    const bool ranks = model().pooling() == Pooling::kRank;
    const uint32_t size = ranks ? 1 : options.dimensions != 0 ? options.dimensions : model().dimensions();
    Results results{std::vector<int32_t>(texts.size() * size), std::vector<Digest>(texts.size()), {}};
    results.status =
        ranks ? rerank(texts, results.values, results.digests) : embed(texts, options, results.values, results.digests);
    return results;
  }
  Results results(const std::vector<TokenText>& texts, const EmbedOptions& options = {}) {
    Results found = attempt(texts, options);
    nf::check(found.status);
    return found;
  }

 private:
  std::vector<uint8_t> arena_;
};

const std::vector<Token> kTokens = random_tokens(101);

TokenText text_of_size(size_t size, size_t second = 0) {
  return {Span<const Token>(kTokens).slice(size % 2, size), second};
}

double score_error(const TestModel& model, const TokenText& pair) {
  return std::abs(real_logits(TestEmbedder(model).results({pair}).values)[0] -
                  reference_embedding(model.file(), pair, Pooling::kRank)[0]);
}

TEST_CASE("a lossless vector is within 1e-10 of float64, in every family and pooling") {
  for (const Recipe& recipe : kEmbedders) {
    INFO(view(recipe.architecture));
    const TestModel model(recipe);
    TestEmbedder embedder(model);
    for (const Pooling pooling : {Pooling::kMean, Pooling::kFirst, Pooling::kLast}) {
      const TokenText text = text_of_size(pooling == Pooling::kMean ? 37 : 9, 5);
      const std::vector<double> exact = reference_embedding(model.file(), text, pooling);
      CHECK(cosine_distance(exact, embedder.results({text}, {.pooling = pooling}).values) < 1e-10);
      const std::vector<double> raw = real_logits(embedder.results({text}, {.pooling = pooling, .unit = false}).values);
      CHECK(raw[1] == doctest::Approx(exact[1]).epsilon(1e-4));
    }
    CHECK(embedder.eight_bit_products() == 0);
  }
}

TEST_CASE("a w8a8 vector is close to float64, and comes from 8-bit products") {
  for (const Recipe& recipe : kEmbedders) {
    INFO(view(recipe.architecture));
    const TestModel model(recipe);
    TestEmbedder embedder(model, {.mode = Mode::kW8a8});
    CHECK(cosine_distance(reference_embedding(model.file(), text_of_size(20),
                                              recipe.pooling == Pooling::kNone ? Pooling::kMean : recipe.pooling),
                          embedder.results({text_of_size(20)}).values) < 1e-3);
    CHECK(embedder.eight_bit_products() > 0);
  }
}

TEST_CASE("a score is that of float64, with one label or two, and with no pooler") {
  for (const Recipe& recipe : kRerankers) CHECK(score_error(TestModel(recipe), text_of_size(12, 5)) < 1e-4);
  EditedFile file(kRerankers[0]);
  std::vector<float> weights(size_t{2} * kBert.width, 0.125F);
  weights[3] = -2;
  file.set_floats("cls.output.weight", weights, {kBert.width, 2}).set_floats("cls.output.bias", {0.5F, 2});
  CHECK(score_error(TestModel(file.bytes()), text_of_size(12, 5)) < 1e-4);
  file.erase("cls.weight").erase("cls.bias").erase("bert.pooling_type");
  CHECK(score_error(TestModel(file.bytes()), text_of_size(12, 5)) < 1e-4);
  file.set_floats("cls.output.weight", std::vector<float>(size_t{3} * kBert.width), {kBert.width, 3})
      .erase("cls.output.bias");
  CHECK_ERROR("3 labels", check(Embedder::check_rerank(TestModel(file.bytes()))));
}

TEST_CASE("a pair's second text has token type 1, unless the model has only one type") {
  const TestModel model(kBert);
  TestEmbedder embedder(model);
  CHECK(embedder.results({text_of_size(8, 4)}).values != embedder.results({text_of_size(8)}).values);
  CHECK(embedder.results({text_of_size(8, 8)}).digests == embedder.results({text_of_size(8)}).digests);
  const TestModel roberta(
      EditedFile(kBert).set_floats("token_types.weight", std::vector<float>(kBert.width, 0.25F)).bytes());
  CHECK(TestEmbedder(roberta).results({text_of_size(8, 4)}).digests ==
        TestEmbedder(roberta).results({text_of_size(8)}).digests);
}

TEST_CASE("a text's digest is the same alone or in any batch, on every kernel set and thread count") {
  const std::vector<TokenText> texts{text_of_size(3), text_of_size(33, 7), text_of_size(0),
                                     text_of_size(1), text_of_size(66),    text_of_size(16, 15)};
  ThreadPool pool(3);
  for (const Recipe& recipe : {kEmbedders[0], kEmbedders[1], kEmbedders[2], kRerankers[0], kRerankers[1]}) {
    const TestModel model(recipe);
    for (const Mode mode : {Mode::kLossless, Mode::kW8a8}) {
      INFO(view(recipe.architecture), " in ", std::string(kModeNames[static_cast<size_t>(mode)]));
      const std::vector<Digest> alone =
          TestEmbedder(model, {.mode = mode, .capacity = 66, .batch = 1}).results(texts).digests;
      for (const Kernels* kernels : testing::runnable_kernel_sets()) {
        INFO(std::string(kernels->name));
        CHECK(TestEmbedder(model, {.mode = mode, .kernels = kernels}).results(texts).digests == alone);
      }
      const Kernels* best = &best_kernels(detect_cpu());
      CHECK(TestEmbedder(model, {mode, 0, 40, best, pool.executor()}).results(texts).digests == alone);
    }
  }
}

TEST_CASE("fewer dimensions are the first ones, scaled to unit length again") {
  const TestModel model(kGemma);
  TestEmbedder embedder(model);
  const Results whole = embedder.results({text_of_size(9)});
  const Results cut = embedder.results({text_of_size(9)}, {.dimensions = 24});
  CHECK(cosine_distance(real_logits({whole.values.begin(), whole.values.begin() + 24}), cut.values) < 1e-15);
  double squares = 0;
  for (const int32_t value : cut.values) squares += std::pow(std::ldexp(value, -kUnitFractionBits), 2);
  CHECK(std::abs(squares - 1) < 1e-8);
  CHECK(cut.digests != whole.digests);
  CHECK(std::abs(embedder.results({text_of_size(9)}, {.dimensions = 1}).values[0]) >= (1 << kUnitFractionBits) - 1);
  CHECK_ERROR("65 dimensions are too many: this model has 64", embedder.results({text_of_size(9)}, {.dimensions = 65}));
}

TEST_CASE("a text of no tokens gives zeros") {
  CHECK(TestEmbedder(TestModel(kGemma)).results({text_of_size(0)}).values == std::vector<int32_t>(kGemma.width));
  CHECK(TestEmbedder(TestModel(kRerankers[0])).results({text_of_size(0)}).values == std::vector<int32_t>{0});
}

TEST_CASE("a bad text is named by its index, and those before it are finished") {
  const TestModel model(kBert);
  TestEmbedder embedder(model);
  const Digest first = embedder.results({text_of_size(4)}).digests[0];
  const auto refused = [&](const TokenText& bad) {
    const Results results = embedder.attempt({text_of_size(4), bad, text_of_size(5)});
    CHECK(embedder.done() == 1);
    CHECK(results.digests[0] == first);
    check(results.status);
  };
  CHECK_ERROR("the text has 101 tokens, and this model takes 100 at most", refused({kTokens}));
  CHECK_ERROR("starts at token 5, and the pair has only 4", refused(text_of_size(4, 5)));
  for (const Token token : {-1, 320}) CHECK_ERROR("not one of the model's 320", refused({{&token, 1}}));
  CHECK_ERROR("101 tokens is too long", TestEmbedder(model, {.capacity = 101}));
  CHECK_ERROR("has 9 tokens, and the embedder's capacity is 8",
              TestEmbedder(model, {.capacity = 8}).results({text_of_size(9)}));
}

TEST_CASE("a range error is that of the first bad text alone") {
  constexpr size_t kBadPosition = 6;
  const TestModel model(EditedFile(kBert).set_float("position_embd.weight", kBadPosition * kBert.width, 1e7F).bytes());
  TestEmbedder embedder(model);
  const Results results = embedder.attempt({text_of_size(4), text_of_size(6), text_of_size(9), text_of_size(3)});
  CHECK(embedder.done() == 2);
  CHECK(results.digests[1] == embedder.results({text_of_size(6)}).digests[0]);
  CHECK_ERROR("out of range at position 6, in step embedding", check(results.status));
  const TestModel loud(EditedFile(kRerankers[0]).set_floats("cls.output.bias", {3000}).bytes());
  CHECK_ERROR("2048 or more", TestEmbedder(loud).results({text_of_size(4)}));
}

TEST_CASE("asking a model for what it cannot do says what to do") {
  const TestModel encoder(kBert);
  const TestModel decoder(Recipe{});
  CHECK_ERROR("use `nofloat embed`", TestContext(encoder));
  CHECK_ERROR("--pooling", TestEmbedder(decoder).results({text_of_size(4)}));
  CHECK_ERROR("no ranking head", check(Embedder::check_rerank(encoder)));
  CHECK_ERROR("use `nofloat rerank`", check(Embedder::check_embed(TestModel(kRerankers[0]), {})));
  CHECK_ERROR("cannot embed", TestEmbedder(TestModel(Recipe{.architecture = "lfm2"})));
}

TEST_CASE("any decoder with attention alone can be pooled") {
  for (const char* architecture : {"llama", "gemma3", "deepseek2"}) {
    const TestModel model(
        Recipe{.architecture = architecture, .context_length = 64, .window = architecture[0] == 'g' ? 5U : 0U});
    const Results results =
        TestEmbedder(model).results({text_of_size(4), text_of_size(11)}, {.pooling = Pooling::kMean});
    CHECK(cosine_distance(reference_embedding(model.file(), text_of_size(11), Pooling::kMean),
                          Span<const int32_t>(results.values).from(model.dimensions())) < 1e-10);
  }
}

}  // namespace
}  // namespace nf
