// simd/probes.h: loops that do nothing but read or multiply, so that a benchmark can find the machine's limits.
#pragma once

#include "simd/kernels.h"
#include "simd/primitives.h"

namespace nf::simd {

template <class Isa>
struct Probes {
  using I32 = typename Isa::I32;

  static void read(const uint8_t* bytes, size_t size) {
    constexpr size_t kLead = 4096;
    constexpr uint32_t kStep = 8 * kLineBytes;
    I32 seen{};
    for (size_t at = 0; at + kStep <= size; at += kStep) {
      const uintptr_t ahead = reinterpret_cast<uintptr_t>(bytes) + at + kLead;
      prefetch_later_page(ahead);
      prefetch(ahead, kStep);
      NF_UNROLL
      for (size_t line = 0; line < kStep; line += kLineBytes) seen |= load<I32>(bytes + at + line);
    }
    Isa::keep(seen);
  }

  template <class Sums, uint32_t PerLane>
  static uint64_t multiply(uint32_t rounds) {
    constexpr uint32_t kSums = 12;  // enough that none waits for another
    Sums sums[kSums]{};
    I32 factor = lane_indexes<I32>();
    for (uint32_t round = 0; round < rounds; ++round) {
      NF_UNROLL
      for (Sums& sum : sums) {
        Isa::keep(factor);
        if constexpr (PerLane == 4) {
          sum = Isa::dot_int8(sum, factor, factor);
        } else {
          sum = Isa::dot_int16(sum, factor, factor);
        }
      }
    }
    NF_UNROLL
    for (const Sums& sum : sums) Isa::keep(factor = finish(sum));
    return uint64_t{rounds} * kSums * kLanes<I32> * PerLane;
  }

  static constexpr Kernels::Probes kTable{read, multiply<typename Isa::Int8Accumulator, 4>,
                                          multiply<typename Isa::Int16Accumulator, 2>};
};

}  // namespace nf::simd
