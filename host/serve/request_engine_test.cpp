// host/serve/request_engine_test.cpp: requests in company against each alone.
#include "host/serve/request_engine.h"

#include <deque>
#include <map>

#include "testing/draft_pair.h"
#include "testing/fragile_model.h"
#include "testing/kernels.h"
#include "testing/session.h"

namespace nf {
namespace {

struct Result {
  Digest digest{};
  int32_t reason = NF_GOING;
  std::string text{};

  bool operator==(const Result&) const = default;
};

Result alone(const nf_model& model, const nf_context_options& options, const Request& request) {
  const Session session(model, options);
  for (size_t i = 0; i < request.prompt.size(); ++i)
    check(session.sequence().append(request.prompt[i], request.origin(i)));
  Result result{.reason = NF_STOP_LENGTH};
  std::vector<const char*> stops;
  for (const std::string& stop : request.stop_strings) stops.push_back(stop.c_str());
  nf_generation generation{};
  generation.max_tokens = static_cast<uint32_t>(max(request.count, 0));
  generation.sampling = request.sampling;
  generation.stop_strings = stops.data();
  generation.stop_string_count = stops.size();
  generation.user = &result.text;
  generation.on_text = [](void* whole, const char* text, size_t size) {
    static_cast<std::string*>(whole)->append(text, size);
    return 0;
  };
  call_api(nf_limit_draft, session.handle(), 0U);
  session.handle()->generator.flush_incomplete_utf8();
  if (request.count != 0) call_api(nf_generate, session.handle(), &generation, &result.reason);
  result.digest = session.sequence().digest();
  return result;
}

void refuse_failure(const Error& error) { FAIL_CHECK(std::string(error.what())); }

// Gathers what the engine says of one request.
struct Client {
  Client(RequestEngine& engine, const Request& request) {
    const auto done = [this](const Completion& completion) {
      result = {completion.sequence().digest(), completion.stop_reason, std::string(completion.text)};
      reused = completion.reused;
      drafts = completion.drafts();
      CHECK(completion.text == streamed);
      CHECK(std::ranges::equal(completion.ids(), tokens));
    };
    const auto on_text = [this](std::string_view text) { return streamed += text, true; };
    const auto on_token = [this](Token token) { return tokens.push_back(token), true; };
    id = engine.submit(request, {done, refuse_failure, on_text, on_token});
  }
  Client(const Client&) = delete;
  Client& operator=(const Client&) = delete;

  RequestEngine::Id id;
  Result result;
  uint32_t reused = 0;
  DraftCounts drafts;
  std::string streamed;
  std::vector<Token> tokens;
};

Request endless(std::vector<Token> prompt, int32_t count) {
  Request request{.prompt = std::move(prompt), .count = count, .sampling = NF_SAMPLING(30 * NF_MILLION, 1), .draft = 0};
  request.sampling.ignore_eos = 1;
  return request;
}

std::vector<Token> joined(std::vector<Token> first, const std::vector<Token>& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

TEST_CASE("each request ends as it would alone, in every mode and any company") {
  const ModelOnDisk disk(Recipe{.context_length = 400});
  const LoadedModel model(disk.path());
  std::vector<Request> requests;
  for (const uint32_t size : {5U, 1U, 290U, 17U, 3U, 300U, 40U, 2U, 296U, 9U}) {
    // Those of even size start alike.
    Request& request =
        requests.emplace_back(Request{random_tokens(size, 320, size % 2 * size), static_cast<int32_t>(size % 17)});
    if (size % 2 != 0) request.sampling = NF_SAMPLING(30 * NF_MILLION, size);
    if (size == 296) request.count = Request::kNoLimit;
    if (size == 9) request.stop_strings = {"a", "e"};
  }
  for (const int32_t mode : {NF_LOSSLESS, NF_W8A8, NF_HYBRID}) {
    const nf_context_options limits = context_options(mode, 300, 64);
    std::vector<Result> expected;
    expected.reserve(requests.size());
    for (const Request& request : requests) expected.push_back(alone(model.handle(), limits, request));
    for (const uint32_t parallel : {1U, 3U, 20U}) {
      RequestEngine engine(model.handle(), limits, parallel);
      std::deque<Client> clients;
      for (const Request& request : requests) clients.emplace_back(engine, request);
      engine.finish();
      for (size_t i = 0; i < requests.size(); ++i) CHECK((clients[i].result == expected[i]));
    }
  }
}

Request drafted(std::vector<Token> prompt, int32_t count) {
  Request request = endless(std::move(prompt), count);
  request.sampling.temperature = NF_MILLION;
  request.sampling.repeat_penalty = 2 * NF_MILLION;
  request.draft = Sequence::kMaxDraft;
  return request;
}

TEST_CASE("with a draft model of a shorter context, each request ends as it would alone" *
          doctest::skip(testing::lacks_vector_kernels())) {
  DraftPair pair;
  const ModelOnDisk disk(pair.target.bytes());
  const ModelOnDisk small(pair.drafter.set_count("llama.context_length", 100).bytes());
  const LoadedModel model(disk.path());
  for (const int32_t mode : {NF_LOSSLESS, NF_HYBRID}) {
    const nf_context_options limits = context_options(mode, 200, 32);
    for (const uint32_t parallel : {1U, 2U}) {
      RequestEngine engine(model.handle(), limits, parallel);
      engine.draft_with(std::make_shared<LoadedModel>(small.path()));
      std::vector<Request> requests;
      std::deque<Client> clients;
      for (const uint32_t size : {40U, 45U, 120U, 3U, 90U, 60U})
        clients.emplace_back(engine, requests.emplace_back(drafted(random_tokens(size), 25)));
      engine.finish();
      DraftCounts total;
      for (size_t i = 0; i < requests.size(); ++i) {
        CHECK((clients[i].result == alone(model.handle(), limits, requests[i])));
        total += clients[i].drafts;
      }
      CHECK(clients[2].drafts.model_passes == 0);
      CHECK(total.model_passes != 0);
      CHECK(total.accepted > (parallel == 1 ? 40 : 0));
    }
  }
}

TEST_CASE("a draft model reads a long prompt a batch at a time, and only once for requests that share it" *
          doctest::skip(testing::lacks_vector_kernels())) {
  const DraftPair pair;
  const ModelOnDisk disk(pair.target.bytes());
  const ModelOnDisk small(pair.drafter.bytes());
  const LoadedModel model(disk.path());
  RequestEngine engine(model.handle(), context_options(NF_W8A8, 1000, 40), 2);
  engine.draft_with(std::make_shared<LoadedModel>(small.path()));
  // How many steps give one token each, before the first draft is accepted.
  const auto undrafted_steps = [&](const std::vector<Token>& prompt, int32_t count) {
    const Client client(engine, drafted(prompt, count));
    while (client.tokens.empty()) engine.step();
    size_t steps = 1;
    for (engine.step(); !engine.idle() && client.tokens.size() == steps + 1; engine.step()) ++steps;
    engine.finish();
    return steps;
  };
  const std::vector<Token> shared = random_tokens(400);
  CHECK(undrafted_steps(shared, 40) >= 10);
  CHECK(undrafted_steps(joined(shared, {9}), 40) < 5);   // copies from the finished sequence
  CHECK(undrafted_steps(joined(shared, {7}), 40) < 5);   // takes it over
  CHECK(undrafted_steps(joined(shared, {8}), 200) < 5);  // needs a longer one
}

TEST_CASE("a prompt starts from the longest prefix of any running or finished sequence, in every architecture") {
  for (const Architecture& architecture : kArchitectures) {
    const ModelOnDisk disk(Recipe{.architecture = architecture.name});
    const LoadedModel model(disk.path());
    for (const int32_t mode : {NF_LOSSLESS, NF_W8A8}) {
      INFO(std::string(architecture.name), ", mode ", mode);
      const nf_context_options limits = context_options(mode, 128, 16);
      RequestEngine engine(model.handle(), limits, 4);
      const Request first = endless(random_tokens(90), 20);
      const auto branch_at = [&](ptrdiff_t shared) {
        return endless(joined({first.prompt.begin(), first.prompt.begin() + shared}, {319, 318}), 3);
      };
      const Client running(engine, first);
      while (running.tokens.empty()) engine.step();
      for (const uint32_t shared : {37U, 21U, 85U}) {
        const Client client(engine, branch_at(shared));
        engine.finish();
        const bool recurrent = model.handle().weights.config.recurrent_mixer != nullptr;
        CHECK(client.reused == (recurrent ? shared / 32 * 32 : shared));  // from a checkpoint
        CHECK((client.result == alone(model.handle(), limits, branch_at(shared))));
      }
      CHECK((running.result == alone(model.handle(), limits, first)));
    }
  }
}

TEST_CASE("a conversation's next turn runs only its new tokens, even when it outgrows its sequence") {
  const ModelOnDisk disk;
  const LoadedModel model(disk.path());
  const nf_context_options limits = context_options(NF_HYBRID, 128, 16);
  RequestEngine engine(model.handle(), limits, 1);
  Request request = endless({}, 7);
  for (uint32_t turn = 0; turn < 6; ++turn) {
    const size_t earlier = request.prompt.size();
    request.prompt = joined(request.prompt, random_tokens(5, 320, turn));
    const Client client(engine, request);
    engine.finish();
    CHECK(client.reused == earlier - min<size_t>(earlier, 1));  // a reply's last token had not run
    CHECK((client.result == alone(model.handle(), limits, request)));
    request.origins.resize(request.prompt.size(), Origin::kPrompt);
    request.prompt = joined(request.prompt, client.tokens);
    request.origins.resize(request.prompt.size(), Origin::kGenerated);
  }
}

TEST_CASE("conversations with one system message each keep their own turns, which come back as prompts") {
  const ModelOnDisk disk;
  const LoadedModel model(disk.path());
  constexpr size_t kSystem = 40, kReply = 6;
  for (const auto& [mode, parallel] : {std::pair{NF_W8A8, 3U}, {NF_LOSSLESS, 1U}, {NF_HYBRID, 3U}}) {
    const nf_context_options limits = context_options(mode, 128, 16);
    RequestEngine engine(model.handle(), limits, parallel);
    if (parallel == 1) engine.keep_finished(uint64_t{1} << 30);
    std::vector<Request> chats(3, endless(random_tokens(kSystem), kReply));
    for (Token turn = 0, question = 1; turn < 4; ++turn) {  // the third outgrows a sequence of 64
      for (Request& chat : chats) {
        const size_t earlier = chat.prompt.size();
        chat.prompt = joined(chat.prompt, {question++, 7, 8, 9});
        const Client client(engine, chat);
        engine.finish();
        if (turn != 0) CHECK(client.reused == earlier - (mode == NF_HYBRID ? kReply : 1));
        CHECK((client.result == alone(model.handle(), limits, chat)));
        chat.prompt = joined(chat.prompt, client.tokens);
      }
    }
  }
}

TEST_CASE("finished sequences beyond their memory are freed, the oldest first") {
  const ModelOnDisk disk;
  const LoadedModel model(disk.path());
  const nf_context_options limits = context_options(NF_W8A8, 32, 16);
  RequestEngine engine(model.handle(), limits, 1);
  SharedForward forward(model.handle(), engine.limits());
  forward.open(32, true);
  engine.keep_finished(forward.bytes_for(21));
  const auto reused = [&](uint32_t seed) {
    const Client client(engine, endless(random_tokens(20, 320, seed), 1));
    engine.finish();
    return client.reused;
  };
  for (const uint32_t seed : {1U, 2U, 3U}) CHECK(reused(seed) == 0);
  CHECK(reused(2) == 20);
  CHECK(reused(1) == 0);
}

TEST_CASE("a turn that is refused leaves the conversation's cache for the next") {
  const ModelOnDisk disk;
  const LoadedModel model(disk.path());
  RequestEngine engine(model.handle(), context_options(NF_HYBRID, 32, 16), 1);
  const std::vector<Token> start = random_tokens(20);
  const Client first(engine, endless(start, 0));
  bool refused = false;
  engine.submit(endless(joined(start, start), 1), {{}, [&](const Error& /*error*/) { refused = true; }});
  const Client next(engine, endless(joined(start, {1, 2}), 1));
  engine.finish();
  CHECK(refused);
  CHECK(next.reused == start.size());
}

TEST_CASE("prompts that ask for no tokens share a step's batch like any other") {
  const ModelOnDisk disk;
  const LoadedModel model(disk.path());
  RequestEngine engine(model.handle(), context_options(NF_HYBRID, 32, 16), 2);
  const Client first(engine, endless(random_tokens(12, 320, 1), 0));
  const Client second(engine, endless(random_tokens(12, 320, 2), 0));
  engine.step();
  CHECK(first.result.reason == NF_STOP_LENGTH);
  CHECK(second.result.reason == NF_GOING);
  engine.finish();
}

TEST_CASE("a long prompt stalls neither a reply under way nor a short prompt that comes later") {
  const ModelOnDisk disk;
  const LoadedModel model(disk.path());
  RequestEngine engine(model.handle(), context_options(NF_W8A8, 400, 16), 3);
  const Client replying(engine, endless({1}, 100));
  const Client slow(engine, endless(random_tokens(300), 1));
  const Client quick(engine, endless({2, 3, 4}, 1));
  size_t steps = 0;
  while (slow.tokens.empty()) {
    engine.step();
    CHECK(replying.tokens.size() == ++steps);
    CHECK(quick.tokens.size() == 1);
  }
  CHECK(steps >= 300 / 16);
  engine.finish();
}

TEST_CASE("with no time to spare, a step takes the fewest prompt tokens, and the results are the same") {
  const ModelOnDisk disk;
  const LoadedModel model(disk.path());
  const nf_context_options limits = context_options(NF_W8A8, 400);
  RequestEngine engine(model.handle(), limits, 2);
  engine.limit_pause(std::chrono::milliseconds(0));
  const Client replying(engine, endless({1}, 30));
  engine.step();
  const Request request = endless(random_tokens(size_t{10} * PromptPacer::kMinTokens), 1);
  const Client slow(engine, request);
  while (slow.tokens.empty()) engine.step();
  CHECK(replying.tokens.size() == 11);
  CHECK((slow.result == alone(model.handle(), limits, request)));
}

TEST_CASE("a cancelled request is done with what it has, and its place goes to one that waits") {
  const ModelOnDisk disk;
  const LoadedModel model(disk.path());
  const nf_context_options limits = context_options(NF_LOSSLESS);
  RequestEngine engine(model.handle(), limits, 1);
  const Client cancelled(engine, endless({1}, 100));
  Code never_ran = Code::kOk;
  const auto waiting = engine.submit({}, {nullptr, [&](const Error& error) { never_ran = error.code(); }});
  const Client next(engine, endless({2}, 4));
  for (int step = 0; step < 3; ++step) engine.step();
  CHECK(engine.full());
  engine.cancel(waiting);
  engine.cancel(cancelled.id);
  engine.finish();
  CHECK(never_ran == Code::kCancelled);
  Result expected = alone(model.handle(), limits, endless({1}, 3));
  expected.reason = NF_STOP_CALLER;
  CHECK((cancelled.result == expected));
  CHECK((next.result == alone(model.handle(), limits, endless({2}, 4))));
}

TEST_CASE("a poll that cancels ends the running requests, and later ones go on from their work") {
  const ModelOnDisk disk;
  const LoadedModel model(disk.path());
  int interrupted = 0;
  nf_context_options limits = context_options(NF_LOSSLESS, 128, 16);
  limits.platform = {nullptr, nullptr, 0, [](void* flag) { return *static_cast<int*>(flag); }, &interrupted};
  RequestEngine engine(model.handle(), limits, 2);
  const Request request = endless(random_tokens(40), 5);
  const Client stopped(engine, request);
  engine.step();
  interrupted = 1;
  engine.step();
  CHECK(engine.idle());
  CHECK(stopped.result.reason == NF_STOP_CALLER);
  interrupted = 0;
  const Client again(engine, request);
  engine.finish();
  CHECK(again.reused == 16);
  CHECK((again.result == alone(model.handle(), limits, request)));
}

TEST_CASE("what a callback throws reaches the engine's caller") {
  const ModelOnDisk disk;
  const LoadedModel model(disk.path());
  RequestEngine engine(model.handle(), context_options(NF_LOSSLESS), 1);
  engine.submit(endless({1}, 9), {nullptr, nullptr, nullptr, [](Token) -> bool { throw Error("no room"); }});
  CHECK_ERROR("no room", engine.finish());
  CHECK(engine.idle());
}

TEST_CASE("a request that cannot start or go on fails alone") {
  const ModelOnDisk disk;
  const LoadedModel model(disk.path());
  RequestEngine engine(model.handle(), context_options(NF_LOSSLESS, 16, 16), 8);
  const std::map<std::string, Request> requests{{"no logits", {}},
                                                {"is not from 0", {.prompt = {1, 320}}},
                                                {"17 tokens do not fit", {.prompt = random_tokens(17)}},
                                                {"is empty", {.prompt = {1}, .stop_strings = {""}}},
                                                {"it ended", {.prompt = {1}}}};
  std::map<std::string, std::string> outcomes;
  for (const auto& [name, request] : requests) {
    std::string& outcome = outcomes[name];
    engine.submit(request, {[&outcome](const Completion& /*done*/) { outcome = "it ended"; },
                            [&outcome](const Error& error) { outcome = error.what(); }});
  }
  engine.finish();
  for (const auto& named : outcomes) CHECK_MESSAGE(named.second.find(named.first) != std::string::npos, named.second);
}

TEST_CASE("a request that leaves the range fails with that code, and its neighbours end as they would alone") {
  const ModelOnDisk disk(fragile_model());
  const LoadedModel model(disk.path());
  const nf_context_options limits = context_options(NF_LOSSLESS, 64, 8);
  RequestEngine engine(model.handle(), limits, 8);
  const Request sound{.prompt = {1, 5, 9}, .count = 1};
  const Digest expected = alone(model.handle(), limits, sound).digest;
  int same = 0;
  int out_of_range = 0;
  const RequestEngine::Callbacks count{
      [&](const Completion& done) { same += done.sequence().digest() == expected ? 1 : 0; },
      [&](const Error& error) { out_of_range += error.code() == Code::kOutOfRange ? 1 : 0; }};
  for (const Token fragile : {kFailsInEmbedding, kFailsInLayer1, kFailsInHead}) {
    engine.submit(sound, count);
    engine.submit({.prompt = {1, fragile}, .count = 1}, count);
  }
  engine.submit({.prompt = joined({1, kFailsInLayer0}, random_tokens(40, kOrdinaryTokens)), .count = 1}, count);
  engine.finish();
  CHECK(same == 3);
  CHECK(out_of_range == 4);
}

}  // namespace
}  // namespace nf
