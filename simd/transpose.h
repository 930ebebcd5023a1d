// simd/transpose.h: moves four vectors between two layouts of the same 16 bytes from each of several rows.
//
// As loaded, each 128-bit part holds the 16 bytes of one row. Transposed, each 32-bit lane is a row, and vector k holds
// word k of every row. Part p of loaded vector k goes to lane 4 p + k.
#pragma once

#include "gguf/blocks/quad.h"
#include "simd/primitives.h"

namespace nf::simd {

// Where multiplies widen the even lanes (x86), those hold the first half of the rows and the odd lanes the second, so
// that the two vectors of 64-bit sums come out in the order of the rows.
template <class Isa>
NF_INLINE constexpr size_t row_of_lane(size_t lane) {
  return WidensHalves<Isa> ? lane : lane / 2 + lane % 2 * (kLanes<typename Isa::I32> / 2);
}

// Sixteen bytes from each row.
template <class Isa, class V = typename Isa::U32>
NF_INLINE blocks::Quad<V> load_rows(const void* first, size_t stride) {
  // Unless this is forced inline, GCC may inline its callers too late to keep a slice of weights in registers.
  const auto part = [=](size_t k) NF_INLINE_LAMBDA {
    return as<V>(
        Isa::join(opaque_offset(static_cast<const uint8_t*>(first), row_of_lane<Isa>(k) * stride), 2 * stride));
  };
  return {{part(0), part(1), part(2), part(3)}};
}

// Thirty-two bytes from each row.
template <class Isa, class V = typename Isa::U32>
NF_INLINE blocks::QuadPair<V> load_row_pairs(const uint8_t* first, size_t stride) {
  blocks::QuadPair<V> pair;
  NF_UNROLL
  for (size_t k = 0; k < 4; ++k) {
    const auto [low, high] = Isa::join_two(opaque_offset(first, row_of_lane<Isa>(k) * stride), 2 * stride);
    pair.quads[0].words[k] = as<V>(low);
    pair.quads[1].words[k] = as<V>(high);
  }
  return pair;
}

// From either layout to the other.
template <class Isa, class V>
NF_INLINE blocks::Quad<V> transpose(const blocks::Quad<V>& q) {
  const Zipped<V> first = Isa::zip32(q.words[0], q.words[1]);
  const Zipped<V> second = Isa::zip32(q.words[2], q.words[3]);
  const Zipped<V> low = Isa::zip64(first.low, second.low);
  const Zipped<V> high = Isa::zip64(first.high, second.high);
  return {{low.low, low.high, high.low, high.high}};
}

// From the loaded layout: the sum of each row's four 32-bit values, in that row's lane.
template <class Isa, class V, class Join>
NF_INLINE V sum_rows(const blocks::Quad<V>& q, Join add) {
  if constexpr (WidensHalves<Isa>) {
    return Isa::add_pairs(Isa::add_pairs(q.words[0], q.words[1]), Isa::add_pairs(q.words[2], q.words[3]));
  } else {
    const auto both = [add](Zipped<V> zipped) { return add(zipped.low, zipped.high); };
    return both(Isa::zip64(both(Isa::zip32(q.words[0], q.words[1])), both(Isa::zip32(q.words[2], q.words[3]))));
  }
}

// Writes the four values of lane i as 16 bytes at first + i * stride.
template <class Isa, class V>
NF_INLINE void store_lanes(const blocks::Quad<V>& q, void* first, size_t stride) {
  const blocks::Quad<V> transposed = transpose<Isa>(q);
  NF_UNROLL
  for (size_t k = 0; k < 4; ++k) Isa::split(transposed.words[k], static_cast<uint8_t*>(first) + k * stride, 4 * stride);
}

}  // namespace nf::simd
