// host/openai/scheduler.cpp: shares the engine's places fairly, and hands each step's results over.
#include "host/openai/scheduler.h"

#include <algorithm>

namespace nf::openai {
namespace {

http::Refusal refusal_for(const std::exception& failure) {
  if (dynamic_cast<const OutOfMemory*>(&failure) != nullptr || dynamic_cast<const std::bad_alloc*>(&failure) != nullptr)
    return {503, "there is not enough memory for this request", "out_of_memory"};
  const auto* const error = dynamic_cast<const Error*>(&failure);
  const bool is_ours = error == nullptr || error->code() == Code::kOk || error->code() == Code::kOutOfRange;
  return {is_ours ? 500 : 400, failure.what()};
}

Outcome outcome_of(const Completion& completion, const std::optional<Digest>& model_sha256) {
  Outcome outcome{.cut = completion.cut(),
                  .digest = completion.sequence().digest(),
                  .generated = completion.ids().size(),
                  .reused = completion.reused,
                  .prefill = completion.prefill,
                  .decode = completion.decode};
  if (model_sha256) outcome.receipt = Receipt::of(completion, *model_sha256);
  return outcome;
}

template <class T>
void move_onto(std::vector<T>& list, std::vector<T>& more) {
  list.insert(list.end(), std::make_move_iterator(more.begin()), std::make_move_iterator(more.end()));
}

}  // namespace

Scheduler::~Scheduler() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  has_work_.notify_one();
  thread_.join();
}

void Scheduler::run() {
  for (Submissions jobs;;) {
    {
      std::unique_lock lock(mutex_);
      has_work_.wait(lock, [this] { return stopping_ || !submissions_.empty(); });
      if (stopping_) return;
      jobs = submissions_;
    }
    try {
      for (Submission* job : jobs) {
        if (job->abandoned_) cancel(*job);
      }
      compute_part(jobs);
      if (engine_ != nullptr) start_sequences(jobs);
      if (engine_ != nullptr && !engine_->idle()) engine_->step();
    } catch (const std::exception& failure) {
      for (Submission* job : jobs) fail(*job, refusal_for(failure));
    }
    publish(jobs);
  }
}

// A free place goes to the job that has the fewest, so a long list of prompts holds up no other client.
void Scheduler::start_sequences(const Submissions& jobs) {
  while (!engine_->full()) {
    Submission* next = nullptr;
    for (Submission* job : jobs) {
      if (!job->job_.request || job->started_ == job->job_.parts) continue;
      if (next == nullptr ||
          std::pair(job->running_.size(), job->started_) < std::pair(next->running_.size(), next->started_))
        next = job;
    }
    if (next == nullptr) return;
    start_sequence(*next);
  }
}

void Scheduler::start_sequence(Submission& job) {
  const size_t part = job.started_++;
  Request request = job.job_.request(part);
  RequestEngine::Callbacks callbacks;
  callbacks.failed = [&job, part](const Error& error) {
    job.running_.erase(part);
    job.unpublished_[part].failure = refusal_for(error);
  };
  callbacks.done = [this, &job, part](const Completion& completion) {
    job.running_.erase(part);
    // Short of memory, the engine gives a smaller context. A reply that this cut would differ between machines.
    const uint64_t due = min<uint64_t>(completion.request.positions_needed(), engine_->limits().capacity);
    if (completion.stop_reason == NF_STOP_CONTEXT_FULL && completion.sequence().size() < due) {
      job.unpublished_[part].failure = refusal_for(std::bad_alloc());
    } else if (!job.abandoned_) {
      job.unpublished_[part].outcome = outcome_of(completion, job.job_.model_sha256);
    }
  };
  const auto add = [&job, part](Piece piece) {
    job.unpublished_[part].pieces.push_back(std::move(piece));
    return true;
  };
  callbacks.on_text = [add](std::string_view text) { return add({.text = std::string(text)}); };
  if (!request.logprobs) callbacks.on_token = [add](Token token) { return add({.token = token}); };
  callbacks.on_logprobs = [add](const TokenLogprobs& entry) {
    return add({.token = entry.token, .logprobs = {entry}});
  };
  callbacks.on_prompt_logprobs = [add](Span<const TokenLogprobs> all) { add({.logprobs = {all.begin(), all.end()}}); };
  RequestEngine::Id& id = job.running_[part] = UINT64_MAX;
  id = engine_->submit(std::move(request), std::move(callbacks));
}

// Of the job that has had the fewest.
void Scheduler::compute_part(const Submissions& jobs) {
  Submission* next = nullptr;
  for (Submission* job : jobs) {
    if (job->job_.compute && job->started_ < job->job_.parts && (next == nullptr || job->started_ < next->started_))
      next = job;
  }
  if (next == nullptr) return;
  const size_t part = next->started_++;
  try {
    next->job_.compute(part);
    next->unpublished_[part].outcome.emplace();
  } catch (const std::exception& failure) {
    next->unpublished_[part].failure = refusal_for(failure);
  }
}

void Scheduler::cancel(Submission& job) {
  job.started_ = job.job_.parts;
  while (!job.running_.empty()) engine_->cancel(job.running_.extract(job.running_.begin()).mapped());
}

void Scheduler::fail(Submission& job, const http::Refusal& failure) {
  job.abandoned_ = true;
  cancel(job);
  for (size_t part = 0; part < job.job_.parts; ++part) job.unpublished_[part].failure = failure;
}

void Scheduler::publish(const Submissions& jobs) {
  const std::lock_guard lock(mutex_);
  for (Submission* job : jobs) {
    bool wakes = false;
    for (auto& [part, fresh] : job->unpublished_) {
      wakes = wakes || job->job_.streamed || fresh.outcome || fresh.failure;
      Progress& progress = job->published_[part];
      move_onto(progress.pieces, fresh.pieces);
      if (fresh.outcome) progress.outcome = std::move(fresh.outcome);
      if (fresh.failure) progress.failure = fresh.failure;
    }
    job->unpublished_.clear();
    job->released_ = job->started_ == job->job_.parts && job->running_.empty();
    if (job->released_) std::erase(submissions_, job);
    if (wakes || job->released_) job->changed_.notify_one();
  }
}

Scheduler::Submission::Submission(Scheduler& scheduler, Job job)
    : scheduler_(scheduler), job_(std::move(job)), published_(job_.parts) {
  {
    const std::lock_guard lock(scheduler_.mutex_);
    scheduler_.submissions_.push_back(this);
  }
  scheduler_.has_work_.notify_one();
}

Scheduler::Submission::~Submission() {
  abandoned_ = true;
  std::unique_lock lock(scheduler_.mutex_);
  changed_.wait(lock, [this] { return released_; });
}

Progress Scheduler::Submission::take(size_t part, http::Milliseconds wait) {
  std::unique_lock lock(scheduler_.mutex_);
  Progress& progress = published_[part];
  changed_.wait_for(lock, wait, [&] { return progress.outcome || progress.failure || !progress.pieces.empty(); });
  return std::exchange(progress, {});
}

}  // namespace nf::openai
