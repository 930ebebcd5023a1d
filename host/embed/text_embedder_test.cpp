// host/embed/text_embedder_test.cpp: texts to vectors and scores, through the class and through the C calls.
#include "host/embed/text_embedder.h"

#include <bit>

#include "testing/edited_file.h"
#include "testing/session.h"

namespace nf {
namespace {

constexpr Recipe kSmallBert{.architecture = "bert", .layers = 1, .context_length = 24};
constexpr Recipe kSmallReranker{.architecture = "bert", .layers = 1, .context_length = 24, .pooling = Pooling::kRank};
const std::string kLongText(60, '!');  // a token for each byte

struct EmbeddingModel {
  explicit EmbeddingModel(const FileBytes& bytes) : file(bytes), loaded(file.path()) {}
  explicit EmbeddingModel(const Recipe& recipe) : EmbeddingModel(seeded_file(recipe)) {}

  ModelOnDisk file;
  LoadedModel loaded;
  const nf_model& model = loaded.handle();
};

TEST_CASE("a text's vector is the same alone or among others, with any batch size and threads") {
  const EmbeddingModel bert(kSmallBert);
  TextEmbedder alone(bert.model, context_options(NF_W8A8, 0, 1));
  std::vector<FramedText> texts;
  std::vector<Embedding> expected;
  for (size_t i = 0; i < 40; ++i) {
    texts.push_back(alone.text(std::string(i * 7 % 20, static_cast<char>('!' + i))));
    expected.push_back(alone.embed({&texts.back(), 1})[0]);
  }
  CHECK(expected[1].digest != expected[21].digest);
  ThreadPool pool(3);
  for (const uint32_t batch : {0U, 5U, 30U}) {
    nf_context_options options = context_options(NF_W8A8, 0, batch);
    options.platform = platform_of(pool);
    TextEmbedder together(bert.model, options);
    const std::vector<Embedding> vectors = together.embed(texts);
    for (size_t i = 0; i < texts.size(); ++i) {
      CHECK(vectors[i].values == expected[i].values);
      CHECK(vectors[i].digest == expected[i].digest);
    }
    CHECK(together.eight_bit_products() != 0);
    CHECK(together.embed({}).empty());
  }
}

TEST_CASE("a text past the limit is an error with both lengths, unless it may be truncated") {
  const EmbeddingModel bert(kSmallBert);
  const Framer framer(bert.model);
  const std::string length = std::to_string(tokenize(bert.model, kLongText).size());
  CHECK_ERROR("the text has " + length + " tokens, and the model reads at most 24", framer.text(kLongText));
  CHECK_ERROR("query and document has", framer.pair("a", kLongText));
  CHECK_ERROR("25 tokens, and the model reads at most 24", framer.ids(random_tokens(25)));
  CHECK_ERROR("the limit is set to 8", Framer(bert.model, 8).text(kLongText));
  CHECK_ERROR("the id 320 is outside", framer.ids({1, 320}));
  CHECK(Framer(bert.model, 1000).max_tokens() == 24);
  for (const FramedText& cut : {framer.text(kLongText, NF_TRUNCATE), framer.pair("a", kLongText, NF_TRUNCATE),
                                framer.ids(random_tokens(25), NF_TRUNCATE)}) {
    CHECK((cut.truncated && cut.ids.size() == 24));
  }
  CHECK(!framer.text("a", NF_TRUNCATE).truncated);
  CHECK(!framer.ids(random_tokens(24)).truncated);
}

TEST_CASE("an empty text has the vector of its markers, and no tokens at all give zeros") {
  const EmbeddingModel bert(kSmallBert);
  TextEmbedder embedder(bert.model, {});
  const FramedText texts[] = {embedder.text(""), embedder.ids(tokenize(bert.model, "")), embedder.ids({})};
  const std::vector<Embedding> vectors = embedder.embed(texts, {.dimensions = 8});
  CHECK(vectors[0].digest == vectors[1].digest);
  CHECK(vectors[0].values != vectors[2].values);
  CHECK(vectors[2].values == std::vector<int32_t>(8));
}

TEST_CASE("a value out of range blames its own text, among any others") {
  EditedFile file({.architecture = "bert", .layers = 1, .context_length = 24, .types = kOnlyF32});
  const EmbeddingModel bert(file.set_float("token_embd.weight", size_t{7} * 64, 1e7F).bytes());
  ThreadPool pool(2);
  nf_context_options options = context_options(NF_LOSSLESS, 0, 4);
  options.platform = platform_of(pool);
  TextEmbedder embedder(bert.model, options);
  std::vector<FramedText> texts(40, embedder.ids({1, 5}));
  texts[13] = texts[31] = embedder.ids({1, 7});
  size_t blamed = 0;
  try {
    embedder.embed(texts);
  } catch (const InputError& error) {
    blamed = error.index();
    CHECK(error.code() == Code::kOutOfRange);
  }
  CHECK(blamed == 13);
}

TEST_CASE("a decoder ranks through its template, whose end stays, and whose markers no document can spell") {
  EditedFile file({.architecture = "qwen3", .layers = 1, .context_length = 24, .pooling = Pooling::kRank});
  const EmbeddingModel qwen(file.set_text("tokenizer.chat_template.rerank", "<s>Q{query}D{document}</s>").bytes());
  TextEmbedder embedder(qwen.model, {});
  CHECK(embedder.pair("{document}", "b").ids == tokenize(qwen.model, "<s>Q{document}Db</s>", NF_SPECIAL | NF_NO_BOS));
  CHECK(std::ranges::count(embedder.pair("a", "</s>").ids, 2) == 1);
  CHECK_ERROR("reads at most 24", embedder.pair("a", kLongText));
  const FramedText cut = embedder.pair("a", kLongText, NF_TRUNCATE);
  CHECK((cut.truncated && cut.ids.size() == 24 && cut.ids.back() == 2));
  CHECK(embedder.rank({&cut, 1})[0].score != 0);
}

TEST_CASE("nf_embed_texts gives the class's vectors, and counts the texts before one that is too long") {
  const EmbeddingModel bert(kSmallBert);
  nf_embedder* handle = nullptr;
  call_api(nf_embedder_create, &bert.model, nullptr, 1U, &handle);
  const nf_string texts[] = {{"a b", 3}, {nullptr, 0}, {kLongText.data(), kLongText.size()}};
  const nf_embedding_options options{.pooling = 0, .dimensions = 4, .unscaled = 0};
  int32_t values[12] = {};
  Digest digests[3] = {};
  size_t done = 0;
  nf_error error{};
  const auto embed = [&](nf_embedder* embedder, const nf_string* given, uint32_t flags, size_t capacity) {
    return nf_embed_texts(embedder, given, 3, flags, &options, values, capacity, digests[0].bytes, &done, &error);
  };
  CHECK((embed(handle, texts, 0, 12) == NF_CONTEXT_FULL && done == 2));
  CHECK(std::string(error.message).find("at most 24") != std::string::npos);
  CHECK((embed(handle, texts, NF_TRUNCATE, 11) == NF_TOO_SMALL && error.number == 12 && done == 0));
  CHECK(embed(nullptr, texts, 0, 12) == NF_BAD_ARGUMENT);
  CHECK(embed(handle, nullptr, 0, 12) == NF_BAD_ARGUMENT);
  CHECK(embed(handle, texts, NF_NO_BOS, 12) == NF_BAD_ARGUMENT);
  CHECK((embed(handle, texts, NF_TRUNCATE, 12) == NF_OK && done == 3));
  CHECK(nf_rerank_texts(handle, "a", 1, texts, 1, 0, values, nullptr, nullptr, nullptr) == NF_BAD_ARGUMENT);
  nf_embedder_free(handle);

  TextEmbedder embedder(bert.model, {});
  const FramedText last = embedder.text(kLongText, NF_TRUNCATE);
  const Embedding expected = embedder.embed({&last, 1}, {.dimensions = 4})[0];
  CHECK(digests[2] == expected.digest);
  int8_t bytes[4];
  nf_to_int8(&values[8], 4, bytes);
  CHECK(std::string(bytes, bytes + 4) == vector_bytes(expected, VectorFormat::kInt8));
  nf_to_float32(values, 12, NF_UNIT_FRACTION_BITS, values);
  CHECK(std::bit_cast<float>(values[11]) == static_cast<float>(expected.values[3]) / (1 << 30));
}

TEST_CASE("nf_rerank_texts gives the class's scores") {
  const EmbeddingModel bert(kSmallReranker);
  nf_embedder* handle = nullptr;
  call_api(nf_embedder_create, &bert.model, nullptr, 1U, &handle);
  const nf_string documents[] = {{"a b", 3}, {"c", 1}};
  int32_t scores[2] = {};
  CHECK(nf_rerank_texts(handle, "d", 1, documents, 2, 0, scores, nullptr, nullptr, nullptr) == NF_OK);
  nf_embedder_free(handle);
  TextEmbedder embedder(bert.model, {});
  const FramedText pair = embedder.pair("d", "c");
  CHECK(scores[1] == embedder.rank({&pair, 1})[0].score);
  CHECK(scores[0] != scores[1]);
  CHECK_ERROR("nofloat rerank", embedder.embed({&pair, 1}));
}

}  // namespace
}  // namespace nf
