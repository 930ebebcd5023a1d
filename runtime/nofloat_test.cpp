// runtime/nofloat_test.cpp: the C API in arenas of the caller's, used rightly and wrongly.
#include "testing/session.h"

namespace nf {
namespace {

// A model and a context in dirty, misaligned arenas of exactly the stated sizes.
struct Opened {
  explicit Opened(FileBytes bytes = seeded_file({}), uint32_t skip = 0) : file(std::move(bytes)) {
    const nf_model_options options{skip, {}, nullptr, 0};
    size_t size = 0;
    call_api(nf_model_size, file.data(), file.size(), &options, &size);
    model_arena.assign(size + 1, 0xA5);
    call_api(nf_model_open, file.data(), file.size(), &options, &model_arena[1], size, &model);
  }

  nf_context* open(const nf_context_options& options = context_options(NF_LOSSLESS)) {
    size_t size = 0;
    call_api(nf_context_size, model, &options, &size);
    context_arena.assign(size + 1, 0xA5);
    nf_context* context = nullptr;
    call_api(nf_context_open, model, &options, &context_arena[1], size, &context);
    return context;
  }

  FileBytes file;
  std::vector<uint8_t> model_arena;
  std::vector<uint8_t> context_arena;
  nf_model* model = nullptr;
};

const std::vector<Token> kTokens = random_tokens(9);

void evaluate_tokens(nf_context* context, const std::vector<Token>& tokens = kTokens) {
  call_api(nf_evaluate, context, tokens.data(), tokens.size(), NF_PROMPT, nullptr, size_t{0});
}

std::string digest_of(const nf_context* context) {
  nf_context_info info;
  call_api(nf_context_describe, context, &info);
  return {std::begin(info.digest), std::end(info.digest)};
}

TEST_CASE("the C API gives the core's logits") {
  Opened opened;
  nf_context* context = opened.open(context_options(NF_W8A8));
  const TestModel model(opened.file);
  const std::vector<int32_t> expected = TestContext(model, {.mode = Mode::kW8a8}).all_logits(kTokens);
  std::vector<int32_t> rows(expected.size());
  call_api(nf_evaluate, context, kTokens.data(), kTokens.size(), NF_PROMPT, rows.data(), rows.size());
  CHECK(rows == expected);

  nf_model_info info;
  call_api(nf_model_describe, opened.model, &info);
  const int32_t* row = nullptr;
  call_api(nf_logits, context, &row);
  CHECK(std::equal(expected.end() - info.vocabulary, expected.end(), row));
  Token greedy = kNoToken;
  call_api(nf_sample, context, nullptr, &greedy);
  CHECK(greedy == std::max_element(row, row + info.vocabulary) - row);
}

TEST_CASE("an arena that is one byte short, or empty, fails with the size that it needs") {
  Opened opened;
  opened.open(context_options(NF_LOSSLESS, 0));
  const size_t model_size = opened.model_arena.size() - 1;
  const size_t context_size = opened.context_arena.size() - 1;
  std::vector<uint8_t> memory(model_size + context_size);
  nf_error error;
  for (const size_t size : {model_size - 1, size_t{100}, size_t{0}}) {
    nf_model* model = opened.model;
    CHECK(nf_model_open(opened.file.data(), opened.file.size(), nullptr, memory.data(), size, &model, &error) ==
          NF_TOO_SMALL);
    CHECK(error.number == model_size);
    CHECK(model == nullptr);
  }
  for (const size_t size : {context_size - 1, size_t{100}, size_t{0}}) {
    nf_context* context = nullptr;
    CHECK(nf_context_open(opened.model, nullptr, memory.data(), size, &context, &error) == NF_TOO_SMALL);
    CHECK(error.number == context_size);
  }
}

TEST_CASE("text goes to tokens and back, and a short buffer gets the size that it needs") {
  const Opened opened(seeded_file({}), NF_SKIP_WEIGHTS);
  const std::string text = "a café";
  const std::vector<Token> tokens = tokenize(*opened.model, text);
  CHECK(detokenize(*opened.model, tokens) == text);
  CHECK(tokenize(*opened.model, text, NF_NO_BOS) == std::vector(tokens.begin() + 1, tokens.end()));

  std::vector<uint8_t> scratch(nf_tokenize_scratch(text.size()));
  size_t size = 0;
  nf_error error;
  CHECK(nf_tokenize(opened.model, text.data(), text.size(), 0, scratch.data(), scratch.size(), nullptr, 0, &size,
                    &error) == NF_TOO_SMALL);
  CHECK((size == tokens.size() && error.number == size));
  CHECK(nf_detokenize(opened.model, tokens.data(), tokens.size(), 0, nullptr, 0, &size, &error) == NF_TOO_SMALL);
  CHECK((size == text.size() && error.number == size));
}

TEST_CASE("a pair is framed within its limit, or its full length is given") {
  const Opened opened(seeded_file({}), NF_SKIP_WEIGHTS);
  std::vector<Token> expected = tokenize(*opened.model, "a café");
  expected.push_back(tokenize(*opened.model, "b", NF_NO_BOS).front());
  std::vector<uint8_t> scratch(nf_tokenize_scratch(64));
  std::vector<Token> tokens(64);
  nf_framed framed{};
  const auto frame = [&](const char* second, uint32_t flags, size_t limit) {
    return nf_frame(opened.model, "a café", 7, second, second != nullptr ? 1 : 0, flags, scratch.data(), scratch.size(),
                    tokens.data(), limit, &framed, nullptr);
  };
  CHECK(frame("b", 0, tokens.size()) == NF_OK);
  CHECK(std::equal(expected.begin(), expected.end(), tokens.begin()));
  CHECK(frame(nullptr, 0, 2) == NF_CONTEXT_FULL);
  CHECK(framed.full_count == expected.size() - 1);
  CHECK(frame(nullptr, NF_TRUNCATE, 2) == NF_OK);
  CHECK((framed.count == 2 && framed.second_start == 2));
  CHECK(frame(nullptr, NF_NO_BOS, 2) == NF_BAD_ARGUMENT);
}

TEST_CASE("a model whose tokenizer is unknown runs on ids, and says why it has no text") {
  Opened opened(with_unknown_tokenizer(seeded_file({})));
  nf_context* context = opened.open();
  evaluate_tokens(context);
  nf_generation generation{};
  generation.max_tokens = 2;
  CHECK(nf_generate(context, &generation, nullptr, nullptr) == NF_OK);
  CHECK_ERROR("xxama", tokenize(*opened.model, "a"));
  generation.on_text = [](void*, const char*, size_t) { return 0; };
  CHECK(nf_generate(context, &generation, nullptr, nullptr) == NF_UNSUPPORTED);
}

TEST_CASE("a model that cannot run is refused, unless only its tokenizer is wanted") {
  const FileBytes file = with_text(seeded_file({}), "general.architecture", "xx");
  CHECK_ERROR("xxama", Opened(file));
  Opened opened(file, NF_SKIP_WEIGHTS);
  CHECK(tokenize(*opened.model, "a").size() >= 2);
  CHECK_ERROR("without its weights", opened.open());
}

TEST_CASE("a file that holds only a vocabulary tokenizes" *
          doctest::skip(lacks_file(kTestData, "vocab/ggml-vocab-gpt-2.gguf"))) {
  const std::string path = outside_file(kTestData, "vocab/ggml-vocab-gpt-2.gguf");
  const std::string bytes = read_file(path);
  Opened opened(FileBytes(bytes.begin(), bytes.end()));
  CHECK(tokenize(*opened.model, "hello !") == std::vector<Token>{31373, 5145});
  CHECK_ERROR("no tensors", opened.open());
}

TEST_CASE("misuse is an error that leaves the context as it was") {
  Opened opened;
  nf_context* context = opened.open(context_options(NF_LOSSLESS, 12));
  const int32_t* row = nullptr;
  Token token = 0;
  size_t size = 0;
  CHECK(nf_logits(context, &row, nullptr) == NF_BAD_ARGUMENT);
  CHECK(nf_generate(context, nullptr, nullptr, nullptr) == NF_BAD_ARGUMENT);
  evaluate_tokens(context);
  const std::string before = digest_of(context);

  nf_sampling wild{};
  wild.top_p = 2 * NF_MILLION;
  nf_generation no_strings{};
  no_strings.stop_string_count = 1;
  int32_t short_row[7];
  const nf_context_options no_mode = context_options(3);
  nf_context_options no_workers = context_options(NF_LOSSLESS);
  no_workers.platform.parallel_for = [](void*, uint32_t, nf_task, void*) {};
  for (const nf_code code : {
           nf_append(context, -1, NF_PROMPT, nullptr),
           nf_append(context, 320, NF_PROMPT, nullptr),
           nf_append(context, 0, 2, nullptr),
           nf_append(nullptr, 0, NF_PROMPT, nullptr),
           nf_append(reinterpret_cast<nf_context*>(opened.model), 0, NF_PROMPT, nullptr),
           nf_evaluate(context, nullptr, 1, NF_PROMPT, nullptr, 0, nullptr),
           nf_evaluate(context, &token, 1, NF_PROMPT, short_row, 7, nullptr),
           nf_evaluate(context, &token, 1, NF_PROMPT, nullptr, 320, nullptr),
           nf_logits(context, nullptr, nullptr),
           nf_rewind(context, 10, nullptr),
           nf_sample(context, &wild, &token, nullptr),
           nf_sample(context, nullptr, nullptr, nullptr),
           nf_generate(context, &no_strings, nullptr, nullptr),
           nf_context_describe(context, nullptr, nullptr),
           nf_context_size(opened.model, &no_mode, &size, nullptr),
           nf_context_size(opened.model, &no_workers, &size, nullptr),
           nf_context_size(nullptr, nullptr, &size, nullptr),
           nf_model_size(nullptr, 100, nullptr, &size, nullptr),
           nf_model_size(opened.file.data(), opened.file.size(), nullptr, nullptr, nullptr),
           nf_tokenize(opened.model, "a", 1, 8, nullptr, 0, nullptr, 0, &size, nullptr),
       }) {
    CHECK(code == NF_BAD_ARGUMENT);
  }
  CHECK(nf_evaluate(context, kTokens.data(), 4, NF_PROMPT, nullptr, 0, nullptr) == NF_CONTEXT_FULL);
  CHECK(nf_model_size(opened.file.data(), opened.file.size() / 2, nullptr, &size, nullptr) == NF_TRUNCATED);
  CHECK(digest_of(context) == before);
}

TEST_CASE("a callback may describe its context, but not change it") {
  Opened opened;
  nf_generation generation{};
  generation.max_tokens = 1;
  generation.user = opened.open();
  generation.on_token = [](void* user, nf_token /*token*/) {
    nf_context_info info;
    CHECK(nf_context_describe(static_cast<nf_context*>(user), &info, nullptr) == NF_OK);
    CHECK(nf_rewind(static_cast<nf_context*>(user), 0, nullptr) == NF_BAD_ARGUMENT);
    return 1;
  };
  auto* const context = static_cast<nf_context*>(generation.user);
  evaluate_tokens(context);
  int32_t reason = 0;
  call_api(nf_generate, context, &generation, &reason);
  CHECK(reason == NF_STOP_CALLER);
}

TEST_CASE("a seeded reply is the same after other prompts, and after being cancelled and resumed") {
  Opened opened;
  int polls_left = -1;
  nf_context_options options = context_options(NF_HYBRID, 24);
  options.platform.poll = [](void* user) { return --*static_cast<int*>(user) == 0 ? 1 : 0; };
  options.platform.user = &polls_left;
  nf_context* context = opened.open(options);
  nf_generation generation{};
  generation.sampling = {1, 1100000, 0, 0, 0, 50 * NF_MILLION, 5, 0, 0, 0, nullptr, 0, nullptr};
  const auto reply = [&](const std::vector<Token>& prompt, int cancel_at) {
    call_api(nf_rewind, context, 0U);
    evaluate_tokens(context, prompt);
    polls_left = cancel_at;
    if (cancel_at > 0) CHECK(nf_generate(context, &generation, nullptr, nullptr) == NF_CANCELLED);
    call_api(nf_generate, context, &generation, nullptr);
    return digest_of(context);
  };
  const std::string first = reply(kTokens, -1);
  CHECK(reply({1, 2, 3}, -1) != first);
  for (const int cancel_at : {-1, 1, 20, 77}) CHECK(reply(kTokens, cancel_at) == first);
}

}  // namespace
}  // namespace nf
