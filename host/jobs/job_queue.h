// host/jobs/job_queue.h: lets many threads share one request engine, with no thread of its own.
//
// A thread that waits for its job does the work of every job, a turn at a time, and the others sleep until theirs has
// an event or that thread leaves. So a lone caller pays for no switch of threads, and a forked child can carry on.
#pragma once

#include <atomic>
#include <condition_variable>
#include <deque>
#include <map>
#include <mutex>

#include "host/serve/request_engine.h"

namespace nf {

struct JobEvent {
  int32_t kind = NF_EVENT_NONE;
  std::string bytes{};
  uint32_t call = 0;
};

class JobQueue {
 public:
  class Job;
  // Does a short part of a job, and returns whether any is left. What it throws fails the job.
  using Part = std::function<bool()>;

  // With no engine, it takes only jobs in parts. Nothing else may use the engine or its thread pool.
  explicit JobQueue(RequestEngine* engine) : engine_(engine) {}

  // The queue supplies `callbacks.failed`. Callbacks and parts are called on any thread that waits, one at a time.
  void submit(Job& job, Request request, RequestEngine::Callbacks callbacks);
  void submit(Job& job, Part part);

 private:
  struct Submission {
    std::shared_ptr<Job> job;
    Part part{};
    Request request{};
    RequestEngine::Callbacks callbacks{};
  };

  void take_turn(std::unique_lock<std::mutex>& lock);
  void start(Submission& submission);
  void drop_abandoned();
  void run_part();

  RequestEngine* engine_;
  std::atomic<bool> has_abandoned_ = false;
  // Only the thread that is working uses these.
  std::map<RequestEngine::Id, std::shared_ptr<Job>> requests_;
  std::list<Submission> in_parts_;  // the next first
  // The mutex guards these, and each job's events and failure.
  std::mutex mutex_;
  std::condition_variable changed_;
  std::list<Submission> arrived_;
  bool working_ = false;
  bool has_news_ = false;
};

// Make it with std::make_shared. Its last event is NF_EVENT_RESULT.
class JobQueue::Job : public std::enable_shared_from_this<Job> {
 public:
  explicit Job(JobQueue& queue) : queue_(queue) {}

  void emit(JobEvent event);
  // NF_EVENT_NONE if nothing came in time, which a turn in progress may overrun. A failure is thrown after the events
  // that came before it, and so is a call after the result.
  JobEvent next(std::chrono::milliseconds wait);
  // The next turn cancels what is left.
  void abandon();

 private:
  friend class JobQueue;

  void fail(std::exception_ptr failure);

  JobQueue& queue_;
  std::atomic<bool> abandoned_ = false;
  RequestEngine::Id id_ = 0;
  std::deque<JobEvent> events_;
  std::exception_ptr failure_;
  bool has_result_ = false;
};

}  // namespace nf
