// host/jobs/jobs_test.cpp: the C API's engine. python/tests holds each command's results to the program's.
#include <thread>

#include "host/json/json.h"
#include "host/json/json_writer.h"
#include "testing/chat.h"
#include "testing/fragile_model.h"
#include "testing/session.h"

namespace nf {
namespace {

using OwnedEngine = std::unique_ptr<nf_engine, decltype(&nf_engine_free)>;
using OwnedJob = std::unique_ptr<nf_job, decltype(&nf_job_free)>;

OwnedEngine engine_for(const ModelOnDisk& disk, const std::string& more_settings = "") {
  const std::string settings = R"({"threads": 2, "model": )" + json_string(disk.path()) + more_settings + "}";
  nf_engine* engine = nullptr;
  call_api(nf_engine_create, settings.data(), settings.size(), &engine);
  return {engine, nf_engine_free};
}

OwnedJob submit_job(const OwnedEngine& engine, const char* command, const std::string& request, uint32_t flags = 0) {
  nf_job* job = nullptr;
  call_api(nf_engine_submit, engine.get(), command, request.data(), request.size(), flags, &job);
  return {job, nf_job_free};
}

// The bytes of all its events, or else its failure's code.
std::string events_of(const OwnedJob& job) {
  std::string bytes;
  for (nf_event event{}; event.kind != NF_EVENT_RESULT; bytes.append(event.bytes, event.size)) {
    if (const nf_code code = nf_job_next(job.get(), 1, &event, nullptr); code != NF_OK) return std::to_string(code);
  }
  return bytes;
}

TEST_CASE("threads that share an engine, and abandon jobs in it, each get what they would alone") {
  const ModelOnDisk disk(seeded_chat_file());
  const OwnedEngine engine = engine_for(disk, R"(, "parallel": 3)");
  const std::pair<const char*, std::string> jobs[] = {
      {"run", R"({"prompt": "once", "n_predict": 9, "temp": 1, "draft": 0})"},
      {"chat", R"({"messages": [{"role": "user", "content": "hi"}], "choice": ["yes", "no"], "draft": 0})"},
      {"score", R"({"prompt": "once", "continuation": [" upon", " more"]})"},
      {"logits", R"({"prompt": "once", "last": 2})"},
      {"embed", R"({"texts": ["once", [1, 2]], "pooling": "last"})"}};
  std::string together[std::size(jobs)];
  const auto work = [&](size_t i) {
    const auto& [command, request] = jobs[i];
    nf_event event;
    nf_job_next(submit_job(engine, "run", R"({"prompt": "once", "n_predict": -1})").get(), 0, &event, nullptr);
    return events_of(submit_job(engine, command, request, i < 2 ? NF_JOB_STREAM : 0));
  };
  std::vector<std::thread> threads(std::size(jobs));
  for (size_t i = 0; i < threads.size(); ++i) threads[i] = std::thread([&, i] { together[i] = work(i); });
  for (std::thread& thread : threads) thread.join();
  for (size_t i = 0; i < threads.size(); ++i) {
    CHECK(together[i].ends_with('}'));
    CHECK(together[i] == work(i));
  }
}

TEST_CASE("a job outlives its engine's handle, and gives one result") {
  const ModelOnDisk disk;
  OwnedEngine engine = engine_for(disk);
  const OwnedJob unread = submit_job(engine, "logits", R"("a")");
  const OwnedJob job = submit_job(engine, "run", R"({"ids": [1], "n_predict": 2})");
  engine = nullptr;
  CHECK(JsonDocument(events_of(job), "result").root()["ids"].size() == 2);
  CHECK(events_of(job) == std::to_string(NF_BAD_ARGUMENT));
}

TEST_CASE("a range error fails only its own job") {
  const ModelOnDisk disk(fragile_model());
  const OwnedEngine engine = engine_for(disk);
  const std::string failing = R"({"ids": [1, )" + std::to_string(kFailsInLayer1) + "]}";
  const OwnedJob run = submit_job(engine, "run", failing);
  const OwnedJob logits = submit_job(engine, "logits", failing);
  CHECK(events_of(submit_job(engine, "run", R"({"ids": [1], "n_predict": 0})")).starts_with('{'));
  CHECK(events_of(run) == std::to_string(NF_OUT_OF_RANGE));
  CHECK(events_of(logits) == std::to_string(NF_OUT_OF_RANGE));
}

TEST_CASE("an engine tells the caller's mistakes from the system's") {
  nf_engine* none = nullptr;
  const std::pair<std::string_view, nf_code> settings[] = {{"{", NF_BAD_ARGUMENT},
                                                           {"{}", NF_BAD_ARGUMENT},
                                                           {R"({"modle": "a"})", NF_BAD_ARGUMENT},
                                                           {R"({"model": "a", "mode": "fast"})", NF_BAD_ARGUMENT},
                                                           {R"({"model": "absent.gguf"})", NF_SYSTEM}};
  for (const auto& [text, code] : settings) CHECK(nf_engine_create(text.data(), text.size(), &none, nullptr) == code);
  CHECK(none == nullptr);

  const ModelOnDisk disk(seeded_chat_file());
  const OwnedEngine engine = engine_for(disk);
  nf_job* job = nullptr;
  const auto refuses = [&](const char* command, std::string_view request, uint32_t flags = 0) {
    return nf_engine_submit(engine.get(), command, request.data(), request.size(), flags, &job, nullptr) ==
           NF_BAD_ARGUMENT;
  };
  for (const char* command : {"run", "chat", "score", "logits", "embed", "rerank", "tokenize", "detokenize", "info"}) {
    for (const char* request : {"", "7", "[]", R"({"unknown": 1})"}) CHECK(refuses(command, request));
  }
  CHECK(refuses("walk", "{}"));
  CHECK(refuses(nullptr, "{}"));
  CHECK(refuses("info", "{}", NF_JOB_STREAM));
  CHECK(refuses("chat", R"("a")"));
  CHECK(refuses("chat", R"({"messages": [{"role": "user", "content": "a"}], "tool-choice": "required"})"));
  nf_event event;
  CHECK(nf_job_next(job, 0, &event, nullptr) == NF_BAD_ARGUMENT);
}

}  // namespace
}  // namespace nf
