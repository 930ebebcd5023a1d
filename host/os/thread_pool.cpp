// host/os/thread_pool.cpp: a work-stealing pool.
//
// Each thread runs its own range of consecutive tasks, which keeps its reads sequential, and then steals the last third
// of another's. The caller waits for tasks, never for threads, so a thread that is asleep or descheduled delays nothing
// unless it is inside a task.
#include "host/os/thread_pool.h"

#include <unistd.h>

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <mutex>
#include <thread>
#include <utility>
#include <vector>

#include "fixedpoint/basics.h"
#include "host/os/error.h"

namespace nf {
namespace {

using Clock = std::chrono::steady_clock;

// Spins, and after a while yields.
class Backoff {
 public:
  bool pause() {
    if (++spins_ % kSpinsBetweenYields == 0) {
      std::this_thread::yield();
      return true;
    }
#if defined(__x86_64__)
    __builtin_ia32_pause();
#endif
    return false;
  }

 private:
  static constexpr uint32_t kSpinsBetweenYields = 512;
  uint32_t spins_ = 0;
};

// The tasks from `begin` to `end`, in one word so that owner and thief agree on who took the last.
class alignas(128) Run {
 public:
  void assign(uint32_t begin, uint32_t end) { word_.store(uint64_t{end} << 32 | begin, std::memory_order_release); }

  // Takes the first task, or else the last third. Empty if none is left.
  std::pair<uint32_t, uint32_t> take(bool first) {
    for (uint64_t word = word_.load(std::memory_order_relaxed);;) {
      const auto begin = static_cast<uint32_t>(word);
      const auto end = static_cast<uint32_t>(word >> 32);
      if (begin == end) return {};
      const uint32_t cut = end - divide_up(end - begin, 3);
      if (word_.compare_exchange_weak(word, first ? word + 1 : uint64_t{cut} << 32 | begin,
                                      std::memory_order_acquire)) {
        return first ? std::pair{begin, begin + 1} : std::pair{cut, end};
      }
    }
  }

 private:
  std::atomic<uint64_t> word_{0};
};

}  // namespace

class ThreadPool::State {
 public:
  explicit State(uint32_t threads) : runs_(threads) {}
  ~State() {
    stopping_ = true;
    announce();
    for (std::thread& thread : threads_) thread.join();
  }

  void start() {
    for (uint32_t worker = 1; worker < size(); ++worker) threads_.emplace_back([this, worker] { serve(worker); });
  }
  // A forked child has none of the threads. Its loops still end, since the caller takes every task.
  bool is_inherited() const { return getpid() != process_; }
  uint32_t size() const { return static_cast<uint32_t>(runs_.size()); }

  void run(uint32_t count, Executor::Task task, void* argument) {
    task_ = task;
    argument_ = argument;
    unfinished_.store(count, std::memory_order_relaxed);
    const auto boundary = [&](uint64_t worker) {
      return static_cast<uint32_t>((count * worker + size() - 1) / size());
    };
    for (uint32_t worker = 0; worker < size(); ++worker) runs_[worker].assign(boundary(worker), boundary(worker + 1));
    announce();
    work(0);
    for (Backoff backoff; unfinished_.load(std::memory_order_acquire) != 0;) backoff.pause();
  }

 private:
  static constexpr std::chrono::milliseconds kSpinTime{2};  // longer than the gaps within and between steps

  void announce() {
    ++job_;
    if (sleepers_ == 0 || is_inherited()) return;
    const std::lock_guard lock(mutex_);
    announced_.notify_all();
  }

  // Not std::atomic's wait, which in GCC 12 loses wake-ups on systems that have no futex.
  void sleep_past(uint32_t job) {
    std::unique_lock lock(mutex_);
    ++sleepers_;
    announced_.wait(lock, [&] { return job_ != job; });
    --sleepers_;
  }

  // Whoever holds a task keeps its job alive, so `task_` is safe to read after a `take`, even one that comes late.
  void work(uint32_t worker) {
    uint32_t done = 0;
    for (uint32_t step = 0; step < size();) {
      const auto [begin, end] = runs_[(worker + step) % size()].take(step == 0);
      for (uint32_t index = begin; index < end; ++index) task_(argument_, index, worker);
      done += end - begin;
      if (begin == end) ++step;
    }
    if (done != 0) unfinished_.fetch_sub(done, std::memory_order_release);
  }

  void serve(uint32_t worker) {
    for (uint32_t seen = 0;; work(worker)) {
      Clock::time_point deadline{};
      for (Backoff backoff; job_.load(std::memory_order_acquire) == seen;) {
        if (!backoff.pause()) continue;
        if (deadline == Clock::time_point{}) deadline = Clock::now() + kSpinTime;
        if (Clock::now() >= deadline) sleep_past(seen);
      }
      seen = job_;
      if (stopping_) return;
    }
  }

  const pid_t process_ = getpid();
  std::vector<Run> runs_;
  std::vector<std::thread> threads_;
  std::mutex mutex_;
  std::condition_variable announced_;
  alignas(128) std::atomic<uint32_t> job_{0};
  std::atomic<uint32_t> sleepers_{0};
  std::atomic<bool> stopping_{false};
  Executor::Task task_ = nullptr;
  void* argument_ = nullptr;
  alignas(128) std::atomic<uint32_t> unfinished_{0};
};

ThreadPool::ThreadPool(uint32_t threads) {
  if (threads == 0 || threads > kMaxThreads)
    throw Error("the number of threads must be from 1 to " + std::to_string(kMaxThreads));
  state_ = std::make_unique<State>(threads);
  state_->start();
}

ThreadPool::~ThreadPool() {
  // Inherited handles may by now stand for the child's own threads, so they can be neither joined nor detached.
  if (state_->is_inherited()) static_cast<void>(state_.release());  // NOLINT(bugprone-unused-return-value)
}

Executor ThreadPool::executor() {
  if (state_->size() == 1) return {};
  const auto parallel_for = [](void* state, uint32_t count, Executor::Task task, void* argument) {
    static_cast<State*>(state)->run(count, task, argument);
  };
  return {parallel_for, state_.get(), state_->size()};
}

}  // namespace nf
