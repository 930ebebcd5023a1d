// simd/delta_rule.h: the step of simd/delta_step.h, written once for every instruction set.
#pragma once

#include "simd/delta_step.h"
#include "simd/elementwise.h"

namespace nf::simd {

// Lanes run along the value dimension, whose columns do not depend on each other.
template <class Isa>
class DeltaRule {
 public:
  // Returns the new shift. One above kMaxShift means that the state would leave its range, and nothing was written.
  static int step(const DeltaStep& step) {
    constexpr int kChangeBits = 32;  // of fraction
    constexpr int kToState = DeltaStep::kStateBits - kChangeBits;
    constexpr int kCodeBits = DeltaStep::kCodeBits;
    constexpr int kFactorBits = 31;
    const uint32_t size = step.size;

    // change = value - decay * S^T key
    int64_t* const change = step.out;
    for_columns(size, [&]<class L, uint32_t Count>(Band<L, Count>, uint32_t first) { recall<L, Count>(step, first); });
    Loops::scale(change, {step.decay, step.shift - kToState - DeltaStep::kKeyBits - DeltaStep::kDecayBits}, size);
    for (uint32_t j = 0; j < size; ++j) change[j] = (step.value[j] << (kChangeBits - kFractionBits)) - change[j];

    // Both terms of a new code go to one unit, the finest in which their factors fit 31 bits. The change takes beta on
    // its way there, so that a small beta costs it no bits.
    const int old_unit = step.shift - DeltaStep::kDecayBits;
    const int change_unit = kToState - DeltaStep::kKeyBits;
    const int change_bits = bit_width(Loops::magnitudes(change, size)) + kFactorBits + step.beta.exponent;
    const int unit = max(old_unit, change_unit + change_bits - kCodeBits);
    const int64_t decay = round_scale(step.decay, old_unit - unit);
    Loops::scale(change, {step.beta.mantissa, step.beta.exponent + change_unit - unit}, size);

    const auto codes =
        reduce_terms<Isa>(step.from, size_t{size} * size, int32_t{0}, Or{}, [](auto, auto v) { return abs(v); });
    const uint64_t bound = (static_cast<uint64_t>(decay) << bit_width(static_cast<uint32_t>(codes))) +
                           (uint64_t{2} << (DeltaStep::kKeyBits + bit_width(Loops::magnitudes(change, size))));
    const int dropped = max(max(bit_width(bound) - kCodeBits, -unit), 0);
    if (unit + dropped <= DeltaStep::kMaxShift) {
      for_columns(size, [&]<class L, uint32_t Count>(Band<L, Count>, uint32_t first) {
        update<L, Count>(step, first, static_cast<int32_t>(decay), dropped);
      });
    }
    return unit + dropped;
  }

 private:
  using Loops = Elementwise<Isa>;
  static constexpr uint32_t kWidth = kLanes<typename Isa::I64>;
  static constexpr uint32_t kDepth = 4;  // vectors of columns at a time

  template <class L, uint32_t Count>
  struct Band {};

  // Calls body(band, first) for bands that cover the columns.
  template <class Body>
  NF_INLINE static void for_columns(uint32_t size, Body body) {
    uint32_t first = 0;
    for (; first + kDepth * kWidth <= size; first += kDepth * kWidth) body(Band<Isa, kDepth>{}, first);
    for (; first < size; ++first) body(Band<typename Isa::Scalar, 1>{}, first);
  }

  // out = codes^T key
  template <class L, uint32_t Count>
  static void recall(const DeltaStep& step, uint32_t first) {
    using I64 = typename L::I64;
    const size_t size = step.size;
    I64 sums[Count]{};
    for (size_t i = 0; i < size; ++i) {
      const I64 key = L::broadcast_low(static_cast<int32_t>(step.key[i]));
      NF_UNROLL
      for (size_t v = 0; v < Count; ++v) {
        I64 codes;
        L::widen(step.from + i * size + first + v * kLanes<I64>, codes);
        sums[v] += L::multiply32(codes, key);
      }
    }
    for (size_t v = 0; v < Count; ++v) store(step.out + first + v * kLanes<I64>, sums[v]);
  }

  // codes = (decay * codes + key * out^T) / 2^dropped, and then out = codes^T query. Only the low half of a lane is
  // read after the shift, which is at most 32, so it needs no sign.
  template <class L, uint32_t Count>
  static void update(const DeltaStep step, uint32_t first, int32_t decay, int dropped) {
    using I64 = typename L::I64;
    const size_t size = step.size;
    const I64 decays = L::broadcast_low(decay);
    const int64_t half = int64_t{1} << dropped >> 1;
    I64 changes[Count];
    I64 sums[Count]{};
    for (size_t v = 0; v < Count; ++v) changes[v] = load<I64>(step.out + first + v * kLanes<I64>);
    for (size_t i = 0; i < size; ++i) {
      const I64 key = L::broadcast_low(static_cast<int32_t>(step.key[i]));
      const I64 query = L::broadcast_low(static_cast<int32_t>(step.query[i]));
      NF_UNROLL
      for (size_t v = 0; v < Count; ++v) {
        const size_t at = i * size + first + v * kLanes<I64>;
        I64 codes;
        L::widen(step.from + at, codes);
        codes = shift_in_zeros<L>(L::multiply32(codes, decays) + L::multiply32(changes[v], key) + half, dropped);
        L::narrow(codes, step.to + at);
        sums[v] += L::multiply32(codes, query);
      }
    }
    for (size_t v = 0; v < Count; ++v) store(step.out + first + v * kLanes<I64>, sums[v]);
  }
};

}  // namespace nf::simd
