// runtime/selftest/selftest.h: the seed and expected digest of a self-test case, found by name so that a new case moves
// no other.
#pragma once

#include "fixedpoint/span.h"

namespace nf {

struct PinnedCase {
  const char* name;
  uint32_t seed;    // of its model
  uint64_t digest;  // the first 64 bits
};

// A name that is not yet in runtime/selftest/selftest_digests.h gets a seed from its letters, and a digest of 0.
PinnedCase pinned_case(const char* name);

}  // namespace nf
