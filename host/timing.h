// host/timing.h: token counts and the time that they took.
#pragma once

#include <chrono>

#include "host/statistic.h"

namespace nf {

struct Timing {
  uint64_t tokens = 0;
  uint64_t nanoseconds = 0;

  // Adds the time that `work` takes.
  template <class Work>
  void add(uint64_t more_tokens, Work work) {
    const auto start = std::chrono::steady_clock::now();
    work();
    nanoseconds += static_cast<uint64_t>(std::chrono::nanoseconds(std::chrono::steady_clock::now() - start).count());
    tokens += more_tokens;
  }

  Timing& operator+=(Timing other) { return *this = {tokens + other.tokens, nanoseconds + other.nanoseconds}; }

  Statistic seconds() const { return Statistic::ratio(static_cast<int64_t>(nanoseconds / 1000), 1000000); }
  Statistic tokens_per_second() const {
    const Wide in_q32 = divide(multiply_unsigned(tokens, 1000000000) << 32, max<uint64_t>(nanoseconds, 1000));
    return {in_q32 << (Statistic::kBits - 32)};
  }
};

}  // namespace nf
