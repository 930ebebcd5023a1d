// host/os/thread_pool.h: threads for the core's parallel loops.
#pragma once

#include <cstdint>
#include <memory>

#include "fixedpoint/executor.h"
#include "host/os/cores.h"

namespace nf {

// Serves one calling thread at a time, which works beside the pool's own threads.
class ThreadPool {
 public:
  static constexpr uint32_t kMaxThreads = 1024;

  // `threads` includes the caller's, and is from 1 to kMaxThreads.
  explicit ThreadPool(uint32_t threads);
  ~ThreadPool();

  Executor executor();

 private:
  class State;
  std::unique_ptr<State> state_;
};

}  // namespace nf
