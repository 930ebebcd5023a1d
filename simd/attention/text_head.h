// simd/attention/text_head.h: one head of a whole text, as an encoder's fast attention takes it.
#pragma once

#include "fixedpoint/ieee.h"

namespace nf {

// A vector for each position, in Q24.
struct HeadRows {
  int64_t* data;
  size_t stride;
  uint32_t size;

  NF_INLINE int64_t* operator[](size_t row) const { return data + row * stride; }
};

// The queries of some consecutive positions, and the keys and values of all. Every result is an activation.
struct TextHead {
  static constexpr uint32_t kMaxPositions = 1 << 16;
  static constexpr uint32_t kMaxQueries = kHasVectorKernels ? 16 : 1;  // that a kernel takes at a time
  static constexpr uint32_t kPadding = kHasVectorKernels ? 32 : 8;     // of positions and of dimensions

  HeadRows queries, out;  // [count]
  HeadRows keys, values;  // [positions]
  uint32_t first;         // the position of the first query
  uint32_t count;
  uint32_t positions;
  uint32_t reach;  // a query sees the positions that are no farther from its own; at most kMaxPositions
  Dyadic scale;    // of the scores, times log2(e), with a mantissa from 2^30 to 2^31 - 1
  void* scratch;

  // For keys and values of up to `size` values: their codes, the scores, and the queries' codes and sums.
  NF_INLINE static constexpr uint64_t scratch_bytes(uint32_t positions, uint32_t size) {
    const uint64_t rows = round_up(positions, kPadding);
    const uint64_t columns = round_up(size, kPadding);
    return 4 * (rows * columns + (rows + 2 * columns) * kMaxQueries);
  }
};

}  // namespace nf
