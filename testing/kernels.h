// testing/kernels.h: what the tests of the kernels share.
#pragma once

#include <doctest/doctest.h>

#include <cmath>
#include <random>
#include <string>
#include <vector>

#include "simd/kernels.h"

namespace nf::testing {

using Values = std::vector<int64_t>;

inline constexpr int64_t kLargestActivation = (int64_t{1} << kActivationBits) - 1;

// Every set that this CPU can run, not only the fastest.
inline std::vector<const Kernels*> runnable_kernel_sets() {
  std::vector<const Kernels*> sets;
  for (const Kernels* kernels : all_kernels()) {
    if (runs_on(*kernels, detect_cpu())) sets.push_back(kernels);
  }
  return sets;
}

inline bool lacks_vector_kernels() { return runnable_kernel_sets().size() == 1; }

// Sets in plain C++ that configure the shared loops as the VNNI sets do. They are slow.
Span<const Kernels* const> stand_in_kernels();

// Calls check(kernels) for each runnable set and each stand-in.
template <class Check>
void for_each_kernel_set(Check check) {
  std::vector<const Kernels*> sets = runnable_kernel_sets();
  sets.insert(sets.end(), stand_in_kernels().begin(), stand_in_kernels().end());
  for (const Kernels* kernels : sets) {
    INFO(std::string(kernels->name));
    check(*kernels);
  }
}

// Evenly spread below 2^bits in magnitude.
inline Values random_values(std::mt19937_64& random, size_t n, int bits) {
  Values values(n);
  for (int64_t& value : values) value = max(static_cast<int64_t>(random()) >> (63 - bits), 1 - (int64_t{1} << bits));
  return values;
}

inline double from_q24(int64_t x) { return std::ldexp(static_cast<double>(x), -kFractionBits); }

// Runs plan(arena) to measure, and again on memory that is full of noise.
template <class Plan>
std::vector<uint8_t> carve(Plan plan) {
  Arena measure;
  plan(measure);
  std::vector<uint8_t> memory(static_cast<size_t>(measure.needed()), 0xA5);
  Arena arena(memory.data(), memory.size());
  plan(arena);
  return memory;
}

}  // namespace nf::testing
