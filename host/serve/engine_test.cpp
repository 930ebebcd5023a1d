// host/serve/engine_test.cpp: requests in company against each alone, and the contexts that they get.
#include "host/serve/engine.h"

#include <map>

#include "testing/session.h"
#include "testing/fragile_model.h"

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
  check(session.sequence().evaluate(request.prompt, Origin::kPrompt));
  Result result{.reason = NF_STOP_LENGTH};
  std::vector<const char*> pointers;
  nf_generation generation = request.generation(pointers);
  generation.user = &result.text;
  generation.on_text = [](void* whole, const char* text, size_t size) {
    static_cast<std::string*>(whole)->append(text, size);
    return 0;
  };
  call_api(nf_limit_draft, session.handle(), 0U);
  session.handle()->generator.flush_unfinished_characters();
  if (request.count != 0) call_api(nf_generate, session.handle(), &generation, &result.reason);
  result.digest = session.sequence().digest();
  return result;
}

void refuse_failure(const Error& error) { FAIL_CHECK(std::string(error.what())); }

TEST_CASE("each request ends as it would alone, in every mode and any company") {
  const ModelOnDisk disk(Recipe{.context_length = 400});
  const LoadedModel model(disk.path());
  std::vector<Request> requests;
  for (const uint32_t size : {5U, 1U, 290U, 17U, 3U, 300U, 40U, 2U, 296U, 9U}) {
    Request& request = requests.emplace_back(Request{random_tokens(size, 320, size), static_cast<int32_t>(size % 17)});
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
      Scheduler scheduler(model.handle(), limits, parallel);
      std::vector<Result> results(requests.size());
      for (size_t i = 0; i < requests.size(); ++i) {
        const auto keep = [&result = results[i]](const Completion& done) {
          result = {done.session.sequence().digest(), done.stop_reason, std::string(done.text)};
        };
        scheduler.add(requests[i], {keep, refuse_failure});
      }
      scheduler.finish();
      CHECK((results == expected));
    }
  }
}

TEST_CASE("a new request takes a finished one's place at once, and one context at a time has a large batch") {
  const ModelOnDisk disk(Recipe{.context_length = 4096});
  const LoadedModel model(disk.path());
  Scheduler scheduler(model.handle(), context_options(NF_W8A8, 4096, 256), 3);
  std::vector<std::pair<uint32_t, uint32_t>> shapes;  // capacities and batches, as they end
  const auto keep = [&shapes](const Completion& done) {
    const ContextOptions& options = done.session.sequence().options();
    shapes.emplace_back(options.capacity, options.batch);
  };
  for (const int32_t count : {30, 20, 1, 2, 3})
    scheduler.add({.prompt = random_tokens(20), .count = count, .draft = 0}, {keep, refuse_failure});
  CHECK(scheduler.full());
  CHECK(shapes.size() == 2);
  scheduler.finish();
  CHECK(shapes == decltype(shapes){{21, 16}, {22, 16}, {23, 16}, {40, 16}, {256, 256}});
}

TEST_CASE("a request that cannot start or go on fails alone") {
  const ModelOnDisk disk;
  const LoadedModel model(disk.path());
  Scheduler scheduler(model.handle(), context_options(NF_LOSSLESS, 16, 16), 8);
  const std::map<std::string, Request> requests{{"no logits", {}},
                                                {"is not from 0", {.prompt = {1, 320}}},
                                                {"do not fit", {.prompt = random_tokens(17)}},
                                                {"is empty", {.prompt = {1}, .stop_strings = {""}}},
                                                {"it ended", {.prompt = {1}}}};
  std::map<std::string, std::string> outcomes;
  for (const auto& [name, request] : requests) {
    std::string& outcome = outcomes[name];
    scheduler.add(request, {[&outcome](const Completion& /*done*/) { outcome = "it ended"; },
                            [&outcome](const Error& error) { outcome = error.what(); }});
  }
  scheduler.finish();
  for (const auto& named : outcomes) CHECK_MESSAGE(named.second.find(named.first) != std::string::npos, named.second);
}

TEST_CASE("a request that leaves the range fails with that code, and its neighbours end as they would alone") {
  const ModelOnDisk disk(fragile_model());
  const LoadedModel model(disk.path());
  const nf_context_options limits = context_options(NF_LOSSLESS, 32, 32);
  Scheduler scheduler(model.handle(), limits, 8);
  const Request sound{.prompt = {1, 5, 9}, .count = 1};
  const Digest expected = alone(model.handle(), limits, sound).digest;
  int same = 0;
  int out_of_range = 0;
  const Scheduler::Callbacks count{
      [&](const Completion& done) { same += done.session.sequence().digest() == expected ? 1 : 0; },
      [&](const Error& error) { out_of_range += error.code() == Code::kOutOfRange ? 1 : 0; }};
  for (const Token fragile : {kFailsInEmbedding, kFailsInLayer1, kFailsInHead}) {
    scheduler.add(sound, count);
    scheduler.add({.prompt = {1, fragile}, .count = 1}, count);
  }
  scheduler.finish();
  CHECK(same == 3);
  CHECK(out_of_range == 3);
}

}  // namespace
}  // namespace nf
