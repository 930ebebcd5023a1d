// host/jobs/job_runner.h: a model that runs commands written as JSON, for any number of threads. See docs/c-api.md.
#pragma once

#include "host/embed/embedding_settings.h"
#include "host/jobs/job_queue.h"
#include "host/serve/generation_settings.h"
#include "host/settings/json_settings.h"

namespace nf {

class JobRunner {
 public:
  using Job = JobQueue::Job;

  explicit JobRunner(std::string_view settings);

  // Reads and tokenizes on the caller's thread. `flags` may hold NF_JOB_STREAM and NF_JOB_RECEIPT. The job must not be
  // used after this runner has gone.
  std::shared_ptr<Job> submit(std::string_view command, std::string_view request, uint32_t flags);

 private:
  // A step or a part takes about this long at most, so that a caller can give up soon.
  static constexpr std::chrono::milliseconds kLongestTurn{500};

  struct Call {
    Job& job;
    const JsonDocument& document;
    Json request;
    uint32_t flags;
  };

  // In text_jobs.cpp.
  void run(const Call& call);
  void chat(const Call& call);
  void score(const Call& call);
  void tokenize(const Call& call);
  void detokenize(const Call& call);
  void info(const Call& call);
  std::optional<Digest> sha256_for_receipt(const Call& call) const;
  // In array_jobs.cpp.
  void logits(const Call& call);
  void embed(const Call& call);
  void rerank(const Call& call);

  std::unique_ptr<RequestEngine> open_engine();
  void require_decoder() const;
  TextEmbedder& embedder();

  JsonDocument document_;
  std::unique_ptr<Settings> settings_;  // also the defaults of each request
  ConfiguredModel loaded_;
  std::unique_ptr<RequestEngine> engine_;  // null for an encoder
  std::mutex embedder_mutex_;
  std::optional<TextEmbedder> embedder_;
  PromptPacer pacer_{kLongestTurn};  // of the jobs in parts
  JobQueue queue_;
};

}  // namespace nf
