// simd/attention/latent_values.h: a latent head caches only keys. This transposes some to the layout of values.
#pragma once

#include "simd/attention/kv_head.h"
#include "simd/transpose.h"

namespace nf::simd {

// The codes of four dimensions, with a word of positions in each lane.
template <class Isa, class Code, class I32 = typename Isa::I32>
NF_INLINE blocks::Quad<I32> four_dimensions(const KvHead& head, uint32_t position, uint32_t dimension) {
  const auto words = [&](uint32_t later, uint32_t further) {
    return load<I32>(static_cast<const Code*>(head.keys) + head.key_at<Code>(position + later, dimension + further));
  };
  blocks::Quad<I32> quad;
  NF_UNROLL
  for (uint32_t i = 0; i < 4; i += 4 / sizeof(Code)) {
    if constexpr (sizeof(Code) == 4) {
      quad.words[i] = words(0, i);
    } else {
      const I32 first = words(0, i);
      const I32 second = words(kLanes<I32>, i);
      const I32 even = Isa::narrow(as<typename Isa::I64>(first), as<typename Isa::I64>(second));
      const I32 odd = Isa::narrow(Isa::odd_lanes(first), Isa::odd_lanes(second));
      quad.words[i] = (even & 0xFFFF) | odd << 16;
      quad.words[i + 1] = shift_in_zeros<Isa>(even, 16) | (odd & ~0xFFFF);
    }
  }
  return quad;
}

// Writes the KvHead::kPadding positions from `first`, as [word of positions][dimension].
template <class Isa, class Code>
void latent_values(const KvHead head, uint32_t first, Code* values) {
  uint32_t dimension = 0;
  constexpr uint32_t kPositions = kLanes<typename Isa::I32> * 4 / sizeof(Code);
  for (; dimension + 4 <= head.value_size; dimension += 4) {
    for (uint32_t i = 0; i < KvHead::kPadding; i += kPositions) {
      store_lanes<Isa>(four_dimensions<Isa, Code>(head, first + i, dimension),
                       values + head.value_at<Code>(i, dimension), size_t{head.value_size} * 4);
    }
  }
  for (; dimension < head.value_size; ++dimension) {
    for (uint32_t i = 0; i < KvHead::kPadding; ++i) {
      values[head.value_at<Code>(i, dimension)] =
          static_cast<const Code*>(head.keys)[head.key_at<Code>(first + i, dimension)];
    }
  }
}

}  // namespace nf::simd
