// runtime/embed/handle_test.cpp: the calls of the C API that embed and rank.
#include <doctest/doctest.h>

#include "runtime/nofloat.h"
#include "testing/model.h"

namespace nf {
namespace {

// A seeded BERT and its embedder, each in an arena of just the stated size.
struct OpenEmbedder {
  explicit OpenEmbedder(Pooling pooling)
      : file(seeded_file({.architecture = "bert", .layers = 1, .context_length = 20, .pooling = pooling})) {
    size_t size = 0;
    REQUIRE(nf_model_size(file.data(), file.size(), nullptr, &size, nullptr) == NF_OK);
    model_arena.resize(size, 0xA5);
    REQUIRE(nf_model_open(file.data(), file.size(), nullptr, model_arena.data(), size, &model, nullptr) == NF_OK);
    REQUIRE(nf_embedder_size(model, nullptr, &size, nullptr) == NF_OK);
    arena.resize(size, 0xA5);
    CHECK(nf_embedder_open(model, nullptr, arena.data(), size - 1, &embedder, &error) == NF_TOO_SMALL);
    CHECK(error.number == size);
    REQUIRE(nf_embedder_open(model, nullptr, arena.data(), size, &embedder, nullptr) == NF_OK);
  }

  FileBytes file, model_arena, arena;
  nf_model* model = nullptr;
  nf_embedder* embedder = nullptr;
  nf_error error{};
  std::vector<Token> tokens = random_tokens(21);
};

TEST_CASE("nf_embed takes any number of texts, and counts those that it finished") {
  constexpr size_t kTexts = 140;
  OpenEmbedder open(Pooling::kFirst);
  nf_embedding_info info;
  REQUIRE(nf_model_describe_embedding(open.model, &info, nullptr) == NF_OK);
  CHECK((info.pooling == NF_POOL_FIRST && info.dimensions == 64 && info.max_tokens == 20 && info.is_encoder == 1));

  std::vector<nf_text> texts(kTexts, {open.tokens.data(), 2, 0});
  texts.back().count = 21;
  std::vector<int32_t> values(kTexts * 8);
  std::vector<Digest> digests(kTexts);
  size_t done = 0;
  const auto embed = [&](nf_embedding_options options, size_t capacity) {
    return nf_embed(open.embedder, texts.data(), kTexts, &options, values.data(), capacity,
                    reinterpret_cast<uint8_t*>(digests.data()), &done, &open.error);
  };
  CHECK(embed({0, 8, 0}, values.size()) == NF_CONTEXT_FULL);
  CHECK(done == kTexts - 1);
  CHECK(values[0] != 0);
  CHECK(values[(kTexts - 2) * 8] == values[0]);
  CHECK(digests[kTexts - 2] == digests[0]);
  CHECK(digests[kTexts - 1] != digests[0]);

  CHECK(embed({0, 8, 0}, values.size() - 1) == NF_TOO_SMALL);
  CHECK((open.error.number == values.size() && done == 0));
  CHECK(embed({NF_POOL_RANK, 8, 0}, values.size()) == NF_BAD_ARGUMENT);
  texts[0].tokens = nullptr;
  CHECK(embed({0, 8, 0}, values.size()) == NF_BAD_ARGUMENT);
  CHECK(nf_embed(nullptr, nullptr, 0, nullptr, nullptr, 0, nullptr, nullptr, nullptr) == NF_BAD_ARGUMENT);
  CHECK(nf_embed(open.embedder, nullptr, 0, nullptr, nullptr, 0, nullptr, nullptr, nullptr) == NF_OK);
}

TEST_CASE("nf_rerank scores each pair, and a reranker makes no vectors") {
  const OpenEmbedder open(Pooling::kRank);
  const nf_text pairs[] = {{open.tokens.data(), 9, 4}, {open.tokens.data(), 9, 5}, {open.tokens.data(), 9, 4}};
  int32_t scores[3];
  REQUIRE(nf_rerank(open.embedder, pairs, 3, scores, nullptr, nullptr, nullptr) == NF_OK);
  CHECK((scores[0] == scores[2] && scores[0] != scores[1]));
  CHECK(nf_embed(open.embedder, pairs, 1, nullptr, scores, 3, nullptr, nullptr, nullptr) == NF_BAD_ARGUMENT);

  nf_embedder* hosted = nullptr;
  REQUIRE(nf_embedder_create(open.model, nullptr, 2, &hosted, nullptr) == NF_OK);
  CHECK(nf_rerank(hosted, pairs, 1, &scores[1], nullptr, nullptr, nullptr) == NF_OK);
  CHECK(scores[1] == scores[0]);
  nf_embedder_free(hosted);
}

}  // namespace
}  // namespace nf
