// host/os/thread_pool_test.cpp: every task runs once, and container quotas are read.
#include "host/os/thread_pool.h"

#include <doctest/doctest.h>

#include <atomic>
#include <chrono>
#include <thread>
#include <vector>

#include "host/os/error.h"
#include "testing/files.h"
#include "testing/fork.h"

namespace nf {
namespace {

TEST_CASE("each task runs once, and no worker runs two at a time, also after the threads have slept") {
  for (const uint32_t threads : {1U, 2U, 7U}) {
    ThreadPool pool(threads);
    const Executor executor = pool.executor();
    std::vector<std::atomic<int>> busy(executor.workers);
    std::atomic<bool> overlapped = false;
    for (uint32_t job = 0; job < 2000; ++job) {
      if (job % 500 == 0) std::this_thread::sleep_for(std::chrono::milliseconds(10));
      std::vector<int> runs(job % 41);
      REQUIRE(executor
                  .for_each(job % 41,
                            [&](uint32_t index, uint32_t worker) {
                              if (++busy.at(worker) != 1) overlapped = true;
                              ++runs[index];
                              --busy[worker];
                            })
                  .ok());
      REQUIRE(runs == std::vector<int>(runs.size(), 1));
    }
    CHECK_FALSE(overlapped);
  }
  CHECK_THROWS_AS(ThreadPool(0), Error);
}

// A lost wake-up hangs. It is likeliest at a process's first sleep, so .ci/matrix runs this with several seeds on
// Windows.
TEST_CASE("a pool can be freed just as its threads fall asleep") {
  using Clock = std::chrono::steady_clock;
  ThreadPool pool(2);
  std::atomic<int> runs = 0;
  const auto meet = [&runs](uint32_t /*index*/, uint32_t /*worker*/) {
    for (++runs; runs != 2;) continue;
  };
  CHECK(pool.executor().for_each(2, meet).ok());
  const std::chrono::microseconds past_the_spin(2000 + 5 * doctest::getContextOptions()->rand_seed);
  for (const Clock::time_point end = Clock::now() + past_the_spin; Clock::now() < end;)
    continue;  // sleeps are too coarse
  CHECK(runs == 2);
}

#ifndef _WIN32
TEST_CASE("a forked child can start its own threads, and use and free the pool that it inherited") {
  auto inherited = std::make_unique<ThreadPool>(3);
  CHECK(status_in_child([&] {
          ThreadPool own(3);
          std::atomic<int> runs = 0;
          const auto count = [&runs](uint32_t /*index*/, uint32_t /*worker*/) { ++runs; };
          const bool ran = inherited->executor().for_each(10, count).ok();
          inherited.reset();
          return ran && own.executor().for_each(10, count).ok() && runs == 20;
        }) == 0);
}
#endif

TEST_CASE("the tightest quota counts, in either version of control groups") {
  const ScratchFolder folder;
  const std::string root = folder.path();
  CHECK_FALSE(cpu_quota(root));
  folder.write("proc/self/cgroup", "0::/pod/job\n");
  folder.write("sys/fs/cgroup/pod/job/cpu.max", "max 100000\n");
  CHECK_FALSE(cpu_quota(root));
  folder.write("sys/fs/cgroup/pod/cpu.max", "250000 100000\n");
  folder.write("sys/fs/cgroup/cpu.max", "800000 100000\n");
  CHECK(cpu_quota(root) == 3);

  folder.write("proc/self/cgroup", "5:cpuset:/pod\n4:cpu,cpuacct:/outside/the/container\n");
  folder.write("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us", "100000\n");
  folder.write("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "-1\n");
  CHECK_FALSE(cpu_quota(root));
  folder.write("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "50000\n");
  CHECK(cpu_quota(root) == 1);
}

}  // namespace
}  // namespace nf
