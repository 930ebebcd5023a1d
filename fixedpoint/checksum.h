// fixedpoint/checksum.h: a checksum that keeps up with memory. It finds accidents, not forgeries.
#pragma once

#include "fixedpoint/executor.h"

namespace nf {

// XXH64, as the xxHash specification defines it.
uint64_t xxh64(Bytes bytes, uint64_t seed);

// Takes the bytes into `sum`, which starts at 0. Each piece of 64 KiB is hashed alone, so that threads can share the
// work, and then sum = xxh64(the piece's hash in little-endian order, sum).
Status add_to_checksum(Bytes bytes, const Executor& executor, uint64_t& sum);

}  // namespace nf
