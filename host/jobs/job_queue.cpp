// host/jobs/job_queue.cpp: a turn starts what has arrived, drops what was abandoned, and runs one part and one step.
#include "host/jobs/job_queue.h"

namespace nf {

void JobQueue::submit(Job& job, Request request, RequestEngine::Callbacks callbacks) {
  const std::lock_guard lock(mutex_);
  arrived_.push_back({job.shared_from_this(), {}, std::move(request), std::move(callbacks)});
}

void JobQueue::submit(Job& job, Part part) {
  const std::lock_guard lock(mutex_);
  arrived_.push_back({job.shared_from_this(), std::move(part)});
}

// The lock is released meanwhile.
void JobQueue::take_turn(std::unique_lock<std::mutex>& lock) {
  std::list<Submission> arrived = std::exchange(arrived_, {});
  lock.unlock();
  try {
    while (!arrived.empty()) {
      if (arrived.front().job->abandoned_) {
        arrived.pop_front();
      } else if (arrived.front().part) {
        in_parts_.splice(in_parts_.end(), arrived, arrived.begin());
      } else {
        start(arrived.front());
        arrived.pop_front();
      }
    }
    if (has_abandoned_.exchange(false)) drop_abandoned();
    if (!in_parts_.empty()) run_part();
    if (!requests_.empty()) engine_->step();
  } catch (const std::exception&) {  // such as std::bad_alloc, for which no one request is to blame
    for (const Submission& submission : arrived) submission.job->fail(std::current_exception());
    for (const auto& [id, job] : requests_) job->fail(std::current_exception()), job->abandon();
  }
  lock.lock();
}

void JobQueue::start(Submission& submission) {
  const std::shared_ptr<Job>& job = submission.job;
  RequestEngine::Callbacks& callbacks = submission.callbacks;
  callbacks.done = [this, job, done = std::move(callbacks.done)](const Completion& completion) {
    if (!job->abandoned_) done(completion);
    requests_.erase(job->id_);
  };
  callbacks.failed = [this, job](const Error& error) {
    const bool lacks_memory = dynamic_cast<const OutOfMemory*>(&error) != nullptr;
    job->fail(lacks_memory ? std::make_exception_ptr(OutOfMemory(error.what())) : std::make_exception_ptr(error));
    requests_.erase(job->id_);
  };
  job->id_ = engine_->submit(std::move(submission.request), std::move(callbacks));
  requests_[job->id_] = job;
}

void JobQueue::drop_abandoned() {
  in_parts_.remove_if([](const Submission& submission) { return submission.job->abandoned_.load(); });
  for (auto next = requests_.begin(); next != requests_.end();) {
    const auto request = next++;
    if (request->second->abandoned_) engine_->cancel(requests_.extract(request).key());
  }
}

void JobQueue::run_part() {
  bool goes_on = false;
  try {
    goes_on = in_parts_.front().part();
  } catch (const std::exception&) {
    in_parts_.front().job->fail(std::current_exception());
  }
  goes_on ? in_parts_.splice(in_parts_.end(), in_parts_, in_parts_.begin()) : in_parts_.pop_front();
}

void JobQueue::Job::emit(JobEvent event) {
  if (abandoned_) return;
  const std::lock_guard lock(queue_.mutex_);
  events_.push_back(std::move(event));
  has_result_ = events_.back().kind == NF_EVENT_RESULT;
  queue_.has_news_ = true;
}

void JobQueue::Job::fail(std::exception_ptr failure) {
  const std::lock_guard lock(queue_.mutex_);
  if (!failure_) failure_ = std::move(failure);
  queue_.has_news_ = true;
}

JobEvent JobQueue::Job::next(std::chrono::milliseconds wait) {
  const auto deadline = std::chrono::steady_clock::now() + wait;
  const auto is_ready = [this] { return !events_.empty() || failure_ || has_result_; };
  std::unique_lock lock(queue_.mutex_);
  if (queue_.changed_.wait_until(lock, deadline, [&] { return is_ready() || !queue_.working_; }) && !is_ready()) {
    queue_.working_ = true;
    do {
      if (std::exchange(queue_.has_news_, false)) queue_.changed_.notify_all();
      queue_.take_turn(lock);
    } while (!is_ready() && std::chrono::steady_clock::now() < deadline);
    queue_.working_ = queue_.has_news_ = false;
    queue_.changed_.notify_all();
  }
  if (!is_ready()) return {};
  if (events_.empty()) {
    if (failure_) std::rethrow_exception(failure_);
    throw Error("the job has given its result already", Code::kBadArgument);
  }
  JobEvent event = std::move(events_.front());
  events_.pop_front();
  return event;
}

void JobQueue::Job::abandon() {
  const std::lock_guard lock(queue_.mutex_);
  abandoned_ = true;
  if (!has_result_) queue_.has_abandoned_ = true;
}

}  // namespace nf
