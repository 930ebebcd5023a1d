// fixedpoint/executor.h: what the caller lends the core in place of an operating system.
#pragma once

#include "fixedpoint/status.h"

namespace nf {

// Called now and then during long work, on the caller's thread, to feed a watchdog. A result other than 0 cancels.
struct Poll {
  int (*callback)(void* user) = nullptr;
  void* user = nullptr;

  bool cancelled() const { return callback != nullptr && callback(user) != 0; }
  Status check() const { return cancelled() ? Status{Code::kCancelled, "cancelled"} : Status{}; }
};

struct Executor {
  using Task = void (*)(void* argument, uint32_t index, uint32_t worker);

  // Runs task(argument, index, worker) once for each index below `count`, in any order, and returns when all are done.
  // Tasks that overlap in time have different `worker`s, below `workers`. Null runs them all on the caller's thread.
  void (*parallel_for)(void* user, uint32_t count, Task task, void* argument) = nullptr;
  void* user = nullptr;
  uint32_t workers = 1;
  Poll poll{};

  // Calls body(index, worker) for each index. Polls before each task, or once if the tasks run on other threads.
  template <class Body>
  Status for_each(uint32_t count, Body body) const {
    if (parallel_for == nullptr || count == 1) {
      for (uint32_t index = 0; index < count; ++index) {
        NF_TRY(poll.check());
        body(index, 0U);
      }
      return {};
    }
    NF_TRY(poll.check());
    const Task task = [](void* self, uint32_t index, uint32_t worker) { (*static_cast<Body*>(self))(index, worker); };
    parallel_for(user, count, task, &body);
    return {};
  }
};

}  // namespace nf
