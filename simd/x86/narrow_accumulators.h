// simd/x86/narrow_accumulators.h: the dot products of the x86 sets that have no VNNI. simd/primitives.h has their
// contract.
#pragma once

#include "simd/primitives.h"

namespace nf::simd {

// pmaddubsw adds products of bytes in 16-bit lanes, so the accumulators are 16-bit too. Given the limits of the 8-bit
// rule, one holds two steps of 8-bit codes if it starts by taking off their zero point, and more of narrower codes.
// pmaddwd then widens it and multiplies both 16-bit halves, so the multiplier comes in two copies.
//
// `Isa` supplies pmaddubsw as dot_byte_pairs, pmaddwd as widen_accumulator, and paddw as add_accumulators.
template <class Isa>
struct NarrowAccumulators {
  static constexpr int32_t kMultiplierCopies = 0x10001;
  static constexpr uint32_t int8_steps(int code_bits) { return max(256U >> code_bits, 2U); }
  static constexpr bool centres_accumulators(int code_bits) { return code_bits == 8; }

  template <class I32>
  NF_INLINE static I32 dot_int8(I32 accumulator, I32 codes, I32 inputs) {
    accumulator = Isa::add_accumulators(accumulator, Isa::dot_byte_pairs(codes, inputs));
    Isa::pin(accumulator);
    return accumulator;
  }
  template <class I32>
  NF_INLINE static I32 dot_int16(I32 sum, I32 a, I32 b) {
    using U32 = typename Isa::U32;  // the sum may wrap
    sum = as<I32>(as<U32>(sum) + as<U32>(Isa::widen_accumulator(a, b)));
    Isa::pin(sum);
    return sum;
  }
};

}  // namespace nf::simd
