// host/nofloat_hosted_test.cpp: the C API's hosted helpers.
#include <thread>

#include "host/schema/schema.h"
#include "testing/session.h"

namespace nf {
namespace {

std::string digest_of_reply(nf_context* context) {
  nf_generation generation{};
  generation.max_tokens = 20;
  nf_context_info info{};
  const bool failed = nf_prompt(context, "once upon", 9, 0, nullptr) != NF_OK ||
                      nf_generate(context, &generation, nullptr, nullptr) != NF_OK ||
                      nf_context_describe(context, &info, nullptr) != NF_OK;
  return failed ? "" : std::string(std::begin(info.digest), std::end(info.digest));
}

TEST_CASE("one model serves contexts on two threads, and may be freed before them") {
  const ModelOnDisk disk;
  nf_model* model = nullptr;
  call_api(nf_model_load, disk.path().c_str(), nullptr, 0U, &model);
  nf_context* contexts[2] = {};
  call_api(nf_context_create, model, nullptr, 1U, &contexts[0]);
  call_api(nf_context_create, model, nullptr, 3U, &contexts[1]);
  nf_model_free(model);

  std::string other;
  std::thread thread([&] { other = digest_of_reply(contexts[1]); });
  const std::string digest = digest_of_reply(contexts[0]);
  thread.join();
  CHECK(digest.size() == NF_DIGEST_BYTES);
  CHECK(digest == other);
  for (nf_context* context : contexts) nf_context_free(context);
}

TEST_CASE("only the first prompt of a sequence gets a BOS") {
  const ModelOnDisk disk;
  const LoadedModel model(disk.path());
  const Session session(model.handle(), context_options(NF_LOSSLESS));
  for (int turn = 0; turn < 2; ++turn) call_api(nf_prompt, session.handle(), "ab", size_t{2}, 0U);
  nf_context_free(session.handle());  // not the helpers' own, so ignored
  const Span<const Token> tokens = session.sequence().tokens();
  CHECK(tokens[0] == 1);
  CHECK(std::count(tokens.begin(), tokens.end(), 1) == 1);
}

TEST_CASE("a schema's grammar is measured, and then written") {
  const std::string_view schema = R"({"enum": ["red"]})";
  size_t size = 0;
  CHECK(nf_schema_grammar(schema.data(), schema.size(), nullptr, 0, &size, nullptr) == NF_TOO_SMALL);
  std::string grammar(size, ' ');
  call_api(nf_schema_grammar, schema.data(), schema.size(), grammar.data(), grammar.size(), &size);
  CHECK(grammar == schema_grammar(schema, "schema"));
  CHECK(nf_schema_grammar("{", 1, nullptr, 0, &size, nullptr) == NF_BAD_ARGUMENT);
}

TEST_CASE("a loaded model states the arena size that the C API does") {
  const FileBytes file = seeded_file({});
  size_t size = 0;
  call_api(nf_model_size, file.data(), file.size(), nullptr, &size);
  CHECK(LoadedModel(ModelOnDisk(file).path()).arena_bytes() == size);
}

TEST_CASE("a file that cannot be loaded gives its own code, and a message with its path") {
  FileBytes file = seeded_file({});
  const ModelOnDisk unknown(with_text(file, "general.architecture", "xx"));
  file.resize(file.size() / 2);
  const ModelOnDisk cut(file);
  const std::pair<std::string, nf_code> cases[] = {
      {unknown.path(), NF_UNSUPPORTED}, {cut.path(), NF_TRUNCATED}, {cut.path() + ".absent", NF_SYSTEM}};
  for (const auto& [path, code] : cases) {
    nf_model* model = nullptr;
    nf_error error;
    CHECK(nf_model_load(path.c_str(), nullptr, 1, &model, &error) == code);
    CHECK(std::string(error.message).find(path) != std::string::npos);
    nf_model_free(model);
  }
}

}  // namespace
}  // namespace nf
