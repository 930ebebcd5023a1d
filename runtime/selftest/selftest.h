// runtime/selftest/selftest.h: the self-test, for the project's own tools.
#pragma once

#include "runtime/nofloat.h"
#include "simd/kernels.h"

namespace nf {

// nf_selftest, on those of these kernel sets that the CPU has.
Status selftest(const nf_selftest_options& options, Span<const Kernels* const> sets, void* memory, size_t size);

// A case's seed and expected digest are found by name, so that a new case moves no other.
struct PinnedCase {
  const char* name;
  uint32_t seed;    // of its model
  uint64_t digest;  // the first 64 bits
};

// A name that is not yet in runtime/selftest/selftest_digests.h gets a seed from its letters, and a digest of 0.
PinnedCase pinned_case(const char* name);

}  // namespace nf
