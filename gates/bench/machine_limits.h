// gates/bench/machine_limits.h: this machine's peak memory bandwidth and multiply rate, and a model's use of each.
#pragma once

#include "host/statistic.h"
#include "runtime/model/model.h"
#include "simd/kernels.h"

namespace nf {

// In billions per second, on all the executor's threads: the best of several tries.
struct MachineLimits {
  Statistic bytes_read;
  Statistic byte_multiplies;  // multiply-adds of 8-bit values, with nothing else to do
  Statistic word_multiplies;  // and of 16-bit values
};

// Reads `memory`, which should be far larger than the CPU's caches. The portable kernels have no microbenchmarks, and
// are an Error.
MachineLimits measure_limits(const Kernels& kernels, const Executor& executor, Bytes memory);

}  // namespace nf
