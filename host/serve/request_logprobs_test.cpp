// host/serve/request_logprobs_test.cpp: the engine's log-probabilities and scores against a plain evaluation.
#include <deque>

#include "host/serve/request_engine.h"
#include "testing/fragile_model.h"
#include "testing/session.h"

namespace nf {
namespace {

using Numbers = std::vector<int64_t>;

void flatten(Span<const TokenLogprobs> logprobs, Numbers& out) {
  for (const TokenLogprobs& entry : logprobs) {
    out.insert(out.end(), {entry.token, entry.logprob});
    for (const nf_logprob& other : entry.top) out.insert(out.end(), {other.token, other.logprob});
  }
}

// Of the tokens from `first` on. Those from `split` on count as generated.
std::vector<TokenLogprobs> plain_logprobs(const nf_model& model, int32_t mode, const std::vector<Token>& tokens,
                                          size_t first, size_t split, uint32_t top) {
  const Session session(model, context_options(mode, 256));
  std::vector<TokenLogprobs> logprobs;
  for (size_t i = 0; i < tokens.size(); ++i) {
    if (Span<const int32_t> row; i >= first) {
      check(session.sequence().logits(row));
      logprobs.push_back(TokenLogprobs::of(kPortableKernels, row, tokens[i], top));
    }
    check(session.sequence().append(tokens[i], i < split ? Origin::kPrompt : Origin::kGenerated));
  }
  return logprobs;
}

// Checks a request's log-probabilities and scores when it ends.
struct CheckedRequest {
  CheckedRequest(RequestEngine& engine, Request request) {
    RequestEngine::Callbacks callbacks{[this](const Completion& completion) { check_numbers(completion); },
                                       [this](const Error& failure) { error = failure.what(); }};
    callbacks.on_logprobs = [this](const TokenLogprobs& entry) { return flatten({&entry, 1}, streamed), true; };
    callbacks.on_prompt_logprobs = [this](Span<const TokenLogprobs> all) { flatten(all, streamed); };
    engine.submit(std::move(request), callbacks);
  }
  CheckedRequest(const CheckedRequest&) = delete;
  CheckedRequest& operator=(const CheckedRequest&) = delete;

  void check_numbers(const Completion& completion) {
    const Request& request = completion.request;
    const auto plain = [&](Span<const Token> more, size_t first, size_t split, uint32_t top) {
      std::vector<Token> tokens = request.prompt;
      tokens.insert(tokens.end(), more.begin(), more.end());
      const auto mode = static_cast<int32_t>(completion.sequence().options().mode);
      return plain_logprobs(*completion.context.model, mode, tokens, first, split, top);
    };
    const size_t size = request.prompt.size();
    Numbers expected;
    if (request.prompt_logprobs) flatten(plain({}, 1, size, *request.prompt_logprobs), expected);
    if (request.logprobs) flatten(plain(completion.ids(), size, size, *request.logprobs), expected);
    Numbers given;
    flatten(completion.prompt_logprobs, given);
    flatten(completion.logprobs, given);
    CHECK((given == expected));
    CHECK((streamed == expected));
    REQUIRE(completion.scores.size() == request.continuations.size());
    for (const nf_continuation& score : completion.scores) {
      int64_t sum = 0;
      for (const TokenLogprobs& entry : plain({score.tokens, score.count}, size, SIZE_MAX, 0)) sum += entry.logprob;
      CHECK(score.logprob == sum);
    }
    reused = completion.reused;
    error = "";
  }

  Numbers streamed;
  uint32_t reused = 0;
  std::string error = "it has not ended";
};

std::vector<Token> question_and(size_t size, std::vector<Token> answer) {
  const std::vector<Token> question = random_tokens(size);
  answer.insert(answer.begin(), question.begin(), question.end());
  return answer;
}

TEST_CASE("log-probabilities and scores are those of a plain evaluation, in any company and with a warm cache") {
  const std::vector<Request> requests{
      {.prompt = question_and(40, {1, 2}), .count = 0, .prompt_logprobs = 2},
      {.prompt = question_and(40, {3}), .count = 6, .logprobs = 3, .prompt_logprobs = 1},
      {.prompt = question_and(37, {}), .count = 0, .continuations = {{1}, random_tokens(30), {2, 3}, {4, 5, 6}}},
      {.prompt = question_and(40, {1, 2}), .count = 1, .prompt_logprobs = 5},
      {.prompt = {1, 5, 1, 5}, .count = 20, .sampling = NF_SAMPLING(NF_MILLION, 1), .logprobs = 0},
      {.prompt = question_and(40, {1, 2, 9}), .count = 2},
      {.prompt = question_and(40, {1, 2, 9}), .count = 0, .prompt_logprobs = 0, .continuations = {{7, 8}, {9}}},
      {.prompt = {4}, .count = 0, .prompt_logprobs = 400},
      {.prompt = {4, 4}, .count = 0, .prompt_logprobs = 400}};
  for (const auto& [architecture, mode] :
       {std::pair("llama", NF_HYBRID), {"qwen35", NF_W8A8}, {"gemma4", NF_LOSSLESS}}) {
    const ModelOnDisk disk(Recipe{.architecture = architecture});
    const LoadedModel model(disk.path());
    for (const uint32_t parallel : {1U, 3U, 9U}) {
      const std::string name = architecture;  // older Clang cannot capture a binding
      INFO(name, ", ", parallel, " at once");
      RequestEngine engine(model.handle(), context_options(mode, 128, 25), parallel);
      std::deque<CheckedRequest> clients;
      for (const Request& request : requests) clients.emplace_back(engine, request);
      engine.finish();
      for (const CheckedRequest& client : clients) CHECK(client.error == "");
    }
  }
}

TEST_CASE("choices that come together run their question once, with or without its log-probabilities") {
  const ModelOnDisk disk;
  const LoadedModel model(disk.path());
  for (const std::optional<uint32_t> top : {std::optional<uint32_t>(), std::optional(1U)}) {
    for (const uint32_t parallel : {1U, 4U}) {
      RequestEngine engine(model.handle(), context_options(NF_LOSSLESS), parallel);
      std::deque<CheckedRequest> clients;
      for (const Token choice : {1, 2, 3, 4})
        clients.emplace_back(engine,
                             Request{.prompt = question_and(50, {choice, 9}), .count = 1, .prompt_logprobs = top});
      engine.finish();
      for (size_t i = 1; i < clients.size(); ++i) CHECK(clients[i].reused == (top ? 49 : 50));
    }
  }
}

TEST_CASE("a prompt cache on disk changes no log-probability") {
  const ModelOnDisk disk;
  const LoadedModel model(disk.path());
  const ScratchFolder folder;
  for (int run = 0; run < 2; ++run) {
    RequestEngine engine(model.handle(), context_options(NF_LOSSLESS), 1);
    const CheckedRequest client(
        engine,
        {.prompt = random_tokens(9), .count = 2, .prompt_cache = folder / "c", .logprobs = 1, .prompt_logprobs = 1});
    engine.finish();
    CHECK(client.error == "");
  }
}

TEST_CASE("a request whose rows cannot be had fails alone, and says why") {
  const ModelOnDisk disk(fragile_model());
  const LoadedModel model(disk.path());
  RequestEngine engine(model.handle(), context_options(NF_LOSSLESS, 16), 9);
  const std::vector<std::pair<std::string, Request>> cases{
      {"", {.prompt = {1, 5, 9}, .count = 0, .prompt_logprobs = 1}},
      {"position 2", {.prompt = {2, 5, kFailsInHead, kFailsInLayer0, 9}, .count = 0, .prompt_logprobs = 1}},
      {"", {.prompt = {3, 5}, .count = 0, .continuations = {{1, 2}, {3, kFailsInLayer0}}}},
      {"position 3", {.prompt = {4, 5}, .count = 0, .continuations = {{1, 2}, {3, kFailsInLayer1, 4}}}},
      {"17 tokens do not fit", {.prompt = {1}, .count = 0, .continuations = {random_tokens(16)}}},
      {"cannot both score", {.prompt = {1}, .continuations = {{1}}}},
      {"1024 of the likeliest", {.prompt = {1}, .logprobs = 1025}},
      {"320", {.prompt = {1}, .logit_bias = {{320, 1}}}}};
  std::deque<CheckedRequest> clients;
  for (const auto& one : cases) clients.emplace_back(engine, one.second);
  engine.finish();
  for (size_t i = 0; i < cases.size(); ++i) {
    CHECK(clients[i].error.empty() == cases[i].first.empty());
    CHECK_MESSAGE(clients[i].error.find(cases[i].first) != std::string::npos, clients[i].error);
  }
}

}  // namespace
}  // namespace nf
