// host/openai/scheduler.h: the one thread that runs the models, for the jobs of many others.
//
// It never waits for a client: results are left in the job, whose own thread takes them.
#pragma once

#include <condition_variable>
#include <mutex>
#include <thread>

#include "host/http/message.h"
#include "host/serve/receipt.h"
#include "host/serve/request_engine.h"

namespace nf::openai {

// One call of one of the engine's callbacks: a token, some text, or with neither, the prompt's log-probabilities.
struct Piece {
  Token token = kNoToken;
  std::string text{};
  std::vector<TokenLogprobs> logprobs{};  // if the request asks
};

struct Outcome {
  bool cut = false;  // by a limit, or before its constraint was met
  Digest digest{};
  size_t generated = 0;
  uint32_t reused = 0;
  Timing prefill{}, decode{};
  std::optional<Receipt> receipt{};
};

// What has come of a part since it was last asked about.
struct Progress {
  std::vector<Piece> pieces{};
  std::optional<Outcome> outcome{};
  std::optional<http::Refusal> failure{};
};

// The work of one HTTP request. It has one of the two functions, which is called on the scheduler's thread.
struct Job {
  size_t parts = 0;
  std::function<Request(size_t part)> request{};  // each part is a sequence of the engine
  std::function<void(size_t part)> compute{};     // each part is short, and runs between two of the engine's steps
  bool streamed = false;                          // its thread is woken for each token
  std::optional<Digest> model_sha256{};           // to get receipts
};

class Scheduler {
 public:
  class Submission;

  // With no engine, it takes only jobs that compute. Nothing else may use the engine or its thread pool.
  explicit Scheduler(RequestEngine* engine) : engine_(engine), thread_([this] { run(); }) {}
  // Every Submission must have ended.
  ~Scheduler();

 private:
  using Submissions = std::vector<Submission*>;

  void run();
  void start_sequences(const Submissions& jobs);
  void start_sequence(Submission& job);
  void compute_part(const Submissions& jobs);
  void cancel(Submission& job);
  void fail(Submission& job, const http::Refusal& failure);
  void publish(const Submissions& jobs);

  RequestEngine* engine_;
  std::mutex mutex_;
  std::condition_variable has_work_;
  Submissions submissions_;  // the oldest first
  bool stopping_ = false;
  std::thread thread_;
};

// A job, from when it is handed in. Destroying it cancels whatever is left.
class Scheduler::Submission {
 public:
  Submission(Scheduler& scheduler, Job job);
  Submission(const Submission&) = delete;
  Submission& operator=(const Submission&) = delete;
  ~Submission();

  // Empty if nothing came in time.
  Progress take(size_t part, http::Milliseconds wait);

 private:
  friend class Scheduler;

  Scheduler& scheduler_;
  const Job job_;
  std::atomic<bool> abandoned_ = false;
  // Only the scheduler's thread uses these. What a step gives is published whole, once it is over.
  size_t started_ = 0;
  std::map<size_t, RequestEngine::Id> running_;  // by part
  std::map<size_t, Progress> unpublished_;
  // The scheduler's mutex guards these.
  std::vector<Progress> published_;
  bool released_ = false;
  std::condition_variable changed_;
};

}  // namespace nf::openai
