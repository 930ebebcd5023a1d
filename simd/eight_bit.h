// simd/eight_bit.h: the rule that rounds a product's input to 8 bits, written once for every instruction set.
//
// A value becomes code * multiplier * 2^exponent: a code within ±127, a multiplier from 1 to 255 for each block of 32,
// and one exponent. The vector's few largest values would coarsen their blocks, so they are taken out first and kept as
// whole multiples of 2^exponent.
#pragma once

#include "simd/elementwise.h"
#include "simd/operands.h"

namespace nf::simd {

template <class Isa>
class EightBitVector {
 public:
  using I32 = typename Isa::I32;
  static constexpr uint32_t kStep = kLanes<I32>;

  // `width` is a multiple of 32. `scratch` holds prepare_scratch(width) values.
  EightBitVector(const int64_t* x, uint32_t width, int32_t* scratch)
      : values_(scratch), maxima_(scratch + width), blocks_(width / kBlockValues) {
    const int dropped = max(bit_width(Elementwise<Isa>::magnitudes(x, width)) - 30, 0);
    for_lanes<Isa>(width, [=]<class L>(L, size_t i) {
      L::narrow(shift_in_zeros<L>(load<typename L::I64>(x + i), dropped), scratch + i);
    });
    for (uint32_t block = 0; block < blocks_; ++block) measure(block);
    while (spill_count < kExactValues && spill_largest()) continue;

    const auto rest = static_cast<uint32_t>(Elementwise<Isa>::largest(maxima_, blocks_));
    shift_ = rest == 0 ? 0 : bit_width((rest - 1) / (kLargestCode * kLargestMultiplier));
    exponent = dropped + shift_;
    for (uint32_t i = 0; i < spill_count; ++i) spills[i].value = round_shift(spills[i].value, shift_);
  }

  int32_t multiplier(uint32_t block) const {
    const auto largest = static_cast<uint32_t>(round_shift(maxima_[block], shift_));
    return static_cast<int32_t>(max(divide_up(largest, kLargestCode), 1U));
  }

  // Calls emit(i, codes) for each vector of codes in the block, from i = 0. A spilled value has the code 0.
  template <class Emit>
  NF_INLINE void for_codes(uint32_t block, int32_t multiplier, Emit emit) const {
    constexpr int kReciprocalBits = 22;
    const int32_t reciprocal = (1 << kReciprocalBits) / multiplier;
    NF_UNROLL
    for (uint32_t i = 0; i < kBlockValues; i += kStep) {
      const I32 value = round_shift(load<I32>(values_ + block * kBlockValues + i), shift_);
      emit(i, round_shift(value * reciprocal, kReciprocalBits));
    }
  }

  Spill spills[kExactValues]{};  // in order of index
  uint32_t spill_count = 0;
  int exponent = 0;

 private:
  static constexpr uint32_t kLargestCode = 127;
  static constexpr uint32_t kLargestMultiplier = 255;

  NF_INLINE void measure(uint32_t block) {
    I32 largest{};
    NF_UNROLL
    for (uint32_t i = 0; i < kBlockValues; i += kStep) {
      largest = max(largest, abs(load<I32>(values_ + block * kBlockValues + i)));
    }
    maxima_[block] = reduce(largest, Max{});
  }

  // Takes out the value of largest magnitude, the first of equals. False if all are 0.
  bool spill_largest() {
    const int32_t largest = Elementwise<Isa>::largest(maxima_, blocks_);
    if (largest == 0) return false;
    const auto block = static_cast<uint32_t>(Elementwise<Isa>::find(maxima_, largest, blocks_));
    I32 first = broadcast<I32>(-1);  // counted back from the block's end, so that the first is the largest
    NF_UNROLL
    for (uint32_t i = 0; i < kBlockValues; i += kStep) {
      const I32 countdown = static_cast<int32_t>(kBlockValues - i) - lane_indexes<I32>();
      first = max(first, abs(load<I32>(values_ + block * kBlockValues + i)) == largest ? countdown : I32{});
    }
    const uint32_t index = (block + 1) * kBlockValues - static_cast<uint32_t>(reduce(first, Max{}));

    uint32_t place = spill_count++;
    for (; place > 0 && spills[place - 1].index > index; --place) spills[place] = spills[place - 1];
    spills[place] = {index, values_[index]};
    values_[index] = 0;
    measure(block);
    return true;
  }

  int32_t* values_;  // the vector, cut to 30 bits
  int32_t* maxima_;  // the largest magnitude in each block
  uint32_t blocks_;
  int shift_ = 0;
};

// The rounded vector, in Q24 again.
template <class Isa>
void prepare_plain_rounded(const int64_t* x, uint32_t width, int32_t* scratch, int64_t* out) {
  const EightBitVector<Isa> vector(x, width, scratch);
  for (uint32_t block = 0; block < width / kBlockValues; ++block) {
    const int32_t multiplier = vector.multiplier(block);
    int32_t values[kBlockValues];
    vector.for_codes(block, multiplier, [&](uint32_t i, auto codes) { store(values + i, codes * multiplier); });
    for (uint32_t i = 0; i < kBlockValues; ++i) out[block * kBlockValues + i] = int64_t{values[i]} << vector.exponent;
  }
  for (uint32_t i = 0; i < vector.spill_count; ++i) {
    out[vector.spills[i].index] = int64_t{vector.spills[i].value} << vector.exponent;
  }
}

}  // namespace nf::simd
