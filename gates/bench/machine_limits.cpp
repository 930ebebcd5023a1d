// gates/bench/machine_limits.cpp: times the kernels' microbenchmarks.
#include "gates/bench/machine_limits.h"

#include <atomic>

#include "host/os/error.h"
#include "host/timing.h"

namespace nf {
namespace {

// work(share) does one thread's share, and returns how much that was.
template <class Work>
Statistic best_rate(const Executor& executor, Work work) {
  constexpr int kTries = 15;
  Statistic best;
  for (int attempt = 0; attempt < kTries; ++attempt) {
    std::atomic<uint64_t> done = 0;
    Timing timing;
    timing.add(
        0, [&] { check(executor.for_each(executor.workers, [&](uint32_t share, uint32_t) { done += work(share); })); });
    const Statistic rate = Statistic::ratio(static_cast<int64_t>(done.load()), max<uint64_t>(timing.nanoseconds, 1));
    best = max(best, rate);
  }
  return best;
}

}  // namespace

MachineLimits measure_limits(const Kernels& kernels, const Executor& executor, Bytes memory) {
  constexpr uint32_t kRounds = 1 << 23;  // some 15 ms
  const Kernels::Probes& probes = kernels.probes;
  if (probes.read == nullptr) throw Error("the machine's limits need vector kernels, and these are the portable ones");
  const size_t size = memory.size() / executor.workers;
  const auto read = [&](uint32_t share) {
    probes.read(memory.data() + share * size, size);
    return size;
  };
  return {best_rate(executor, read), best_rate(executor, [&](uint32_t) { return probes.multiply_int8(kRounds); }),
          best_rate(executor, [&](uint32_t) { return probes.multiply_int16(kRounds); })};
}

}  // namespace nf
