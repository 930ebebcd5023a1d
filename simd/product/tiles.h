// simd/product/tiles.h: the micro-kernels of a product with several tokens (GEMM).
//
// A slice is one group of weights, unpacked, from as many rows as a vector has lanes. A slice type's `multiply` takes R
// slices, from different rows, times C input columns, and adds to C * R vectors of 64-bit totals.
#pragma once

#include "simd/product/operands.h"
#include "simd/product/rows.h"

namespace nf::simd {

// A 64-bit sum for each row of a vector. It may wrap on the way to a total that fits.
template <class Isa>
struct Totals {
  using I32 = typename Isa::I32;
  using I64 = typename Isa::I64;
  using U64 = typename Isa::U64;

  U64 first{};  // the first half of the rows
  U64 second{};

  NF_INLINE void add(I32 a, I32 b) { add<false>(a, b); }
  NF_INLINE void add_each(I32 a, int32_t b) { add<true>(a, broadcast<I32>(b)); }

  template <bool SameInEachLane>
  NF_INLINE void add(I32 a, I32 b) {
    if constexpr (WidensHalves<Isa>) {
      Isa::add_products(first, second, a, b);
    } else {
      first += as<U64>(Isa::multiply32(as<I64>(a), as<I64>(b)));
      second += as<U64>(Isa::multiply32(Isa::odd_lanes(a), SameInEachLane ? as<I64>(b) : Isa::odd_lanes(b)));
    }
  }
};

// The block of an input column that holds the value at `at`.
template <class Block>
NF_INLINE const Block* block_at(const Block* column, uint32_t at) {
  return opaque_offset(column, at / Block::kValues * kInterleaved<Block> * sizeof(Block));
}
template <class Block, uint32_t C>
NF_INLINE void find_blocks(const Block* const (&columns)[C], uint32_t at, const Block* (&blocks)[C]) {
  NF_UNROLL
  for (uint32_t c = 0; c < C; ++c) blocks[c] = block_at(columns[c], at);
}

// What turns a sum of codes times inputs into a sum of weights times inputs, beside the scale.
enum class Correction : uint8_t {
  kZeroPoint,  // take off the inputs' sum times 2^zero_bits, which is no template argument so that types share code
  kOffset,     // add the inputs' sum times the offset
  kNone,       // the codes or their accumulators have lost their zero point already
};

// What all slices of quantised weights share. Each lane of a vector holds `PerVector` codes: 4 of 8 bits, or 2 of 16.
template <class Isa, uint32_t Values, uint32_t PerVector, Correction Corrects>
struct CodeSlice {
  using I32 = typename Isa::I32;
  using Source = Rows<Isa>;
  static constexpr uint32_t kValues = Values;
  static constexpr uint32_t kRowVectors = 2;  // the largest R and C of a tile
  static constexpr uint32_t kTileColumns = Isa::kTileColumns;
  static constexpr bool kHasOutliers = true;
  // With Correction::kNone, `take` subtracts the zero point. Bytes that must stay unsigned leave that to their
  // accumulators.
  static constexpr bool kCentred = Corrects == Correction::kNone && (PerVector == 2 || Isa::kSignedCodes);
  static constexpr bool kCentresAccumulators = Corrects == Correction::kNone && !kCentred;

  I32 codes[Values / PerVector];
  I32 scale;   // Q24, a row in each lane
  I32 offset;  // likewise; only with Correction::kOffset

  // Fills the slice from a descriptor's Group, whose type has this zero point.
  template <class Group>
  NF_INLINE void take(const Group& group, int zero) {
    using I16 = typename VectorOf<int16_t, sizeof(I32)>::Type;
    const auto centre = static_cast<int16_t>(kCentred ? zero : 0);
    NF_UNROLL
    for (uint32_t i = 0; i < Values / PerVector; ++i) {
      const I32 four = as<I32>(group.codes[i * PerVector / 4]);
      codes[i] = PerVector == 4 ? bytes_less(four, centre)
                                : Isa::to_panel(as<I32>(as<I16>(unsigned_bytes(four, i % 2)) - centre));
    }
    scale = group.scale;
    if constexpr (Corrects == Correction::kOffset) offset = group.offset;
  }

  NF_INLINE static I32 bytes_less(I32 bytes, int centre) {
    using U8 = typename VectorOf<uint8_t, sizeof(I32)>::Type;
    if (centre == 128) return bytes ^ as<int32_t>(128 * blocks::kEachByte);  // cancels the XOR in Q8_0::decode
    return as<I32>(as<U8>(bytes) - static_cast<uint8_t>(centre));
  }

  // The even or the odd bytes, as 16-bit values.
  NF_INLINE static I32 unsigned_bytes(I32 bytes, uint32_t odd) {
    return odd == 0 ? bytes & 0x00FF00FF : Isa::high_bytes(bytes);
  }

  // `at` is the index in the row of a slice's first weight. These are the half of an input block that the slice meets,
  // and the index of that half's sum.
  NF_INLINE static uint32_t half(uint32_t at) { return Values == kBlockValues ? 0 : at % kBlockValues / Values; }
  NF_INLINE static uint32_t sum_index(uint32_t at) { return Values == kBlockValues ? 2 : half(at); }

  // Applies the correction and the scale to a sum of codes times inputs, and adds it to the totals.
  NF_INLINE void accumulate(I32 sum, int32_t input_sum, int zero_bits, Totals<Isa>& total) const {
    if constexpr (Corrects == Correction::kZeroPoint) sum -= broadcast<I32>(input_sum) << broadcast<I32>(zero_bits);
    total.add(sum, scale);
    if constexpr (Corrects == Correction::kOffset) total.add_each(offset, input_sum);
  }

  template <class Slice, class Block, uint32_t R, uint32_t C>
  NF_INLINE static void accumulate_all(const Slice* slices, const I32 (&sums)[C][R], const Block* const (&blocks)[C],
                                       uint32_t at, int zero_bits, Totals<Isa> (&totals)[C][R]) {
    NF_UNROLL
    for (uint32_t i = 0; i < C * R; ++i) {
      slices[i % R].accumulate(sums[i / R][i % R], blocks[i / R]->sums[sum_index(at)], zero_bits, totals[i / R][i % R]);
    }
  }

  // One weight of each row in Q24, for an outlier among the inputs. `weight` is for 8-bit codes with a row in each
  // lane.
  NF_INLINE I32 weight(uint32_t index, int zero_bits) const {
    return weight_in(codes[index / 4], index % 4, zero_bits);
  }
  NF_INLINE I32 weight_in(I32 four, uint32_t byte, int zero_bits) const {
    return weight_of(kCentred ? four << (24 - 8 * byte) >> 24 : four >> (8 * byte) & 255, zero_bits);
  }
  NF_INLINE I32 weight_of(I32 code, int zero_bits) const {
    if constexpr (Corrects == Correction::kOffset) return code * scale + offset;
    return (kCentred ? code : code - broadcast<I32>(1 << zero_bits)) * scale;
  }
};

// For 8-bit inputs. An accumulator holds `AccumulatorSteps` dot products before it must be widened.
template <class Isa, uint32_t Values, Correction Corrects, uint32_t AccumulatorSteps>
struct Int8Slice : CodeSlice<Isa, Values, 4, Corrects> {
  using I32 = typename Isa::I32;
  using Block = Int8Block;

  template <uint32_t R, uint32_t C>
  NF_INLINE static void multiply(const Int8Slice* slices, const Block* const (&columns)[C], uint32_t at, int zero_bits,
                                 Totals<Isa> (&totals)[C][R]) {
    constexpr uint32_t kSteps = Values / 4;
    // A short accumulator takes both its steps at once, so that few are live. It pairs word i with word i + 4, as the
    // limits of the 8-bit rule do.
    constexpr uint32_t kRun = AccumulatorSteps == 2 ? 2 : 1;
    const uint32_t first_word = Int8Slice::half(at) * kSteps;
    const Block* blocks[C];
    find_blocks(columns, at, blocks);
    I32 sums[C][R]{};
    typename Isa::Int8Accumulator accumulators[C][R];
    NF_UNROLL
    for (uint32_t i = 0; i < kSteps * C; ++i) {
      const uint32_t step = i / (kRun * C) * kRun + i % kRun;
      const uint32_t c = i / kRun % C;
      const uint32_t word = AccumulatorSteps == 2 ? step / 2 + step % 2 * 4 : step;
      typename Isa::Int8Accumulator start{};
      if constexpr (Int8Slice::kCentresAccumulators) start = broadcast<I32>(blocks[c]->starts[step / 2]);
      const auto inputs = Isa::input_word(blocks[c]->words + first_word, word);
      NF_UNROLL
      for (uint32_t r = 0; r < R; ++r) {
        accumulators[c][r] =
            Isa::dot_int8(step % AccumulatorSteps == 0 ? start : accumulators[c][r], slices[r].codes[word], inputs);
      }
      if (step % AccumulatorSteps != AccumulatorSteps - 1) continue;
      NF_UNROLL
      for (uint32_t r = 0; r < R; ++r) {
        sums[c][r] += Isa::widen_accumulator(finish(accumulators[c][r]), broadcast<I32>(blocks[c]->multiplier));
        Isa::pin(sums[c][r]);
      }
    }
    Int8Slice::accumulate_all(slices, sums, blocks, at, zero_bits, totals);
  }
};

// For limbs in 16-bit lanes.
template <class Isa, uint32_t Values, Correction Corrects>
struct Int16Slice : CodeSlice<Isa, Values, 2, Corrects> {
  using I32 = typename Isa::I32;
  using Block = Int16Block;

  NF_INLINE I32 weight(uint32_t index, int zero_bits) const {
    return this->weight_of(Isa::from_panel(this->codes[index / 4 * 2 + index % 2]) << (index % 4 < 2 ? 16 : 0) >> 16,
                           zero_bits);
  }

  template <uint32_t R, uint32_t C>
  NF_INLINE static void multiply(const Int16Slice* slices, const Block* const (&columns)[C], uint32_t at, int zero_bits,
                                 Totals<Isa> (&totals)[C][R]) {
    const Block* blocks[C];
    find_blocks(columns, at, blocks);
    I32 sums[C][R]{};
    NF_UNROLL
    for (uint32_t i = 0; i < Values / 2 * C * R; ++i) {
      const uint32_t step = i / (C * R);
      const uint32_t c = i / R % C;
      const auto inputs = Isa::input_word(blocks[c]->values[step % 2] + Int16Slice::half(at) * 8, step / 2);
      sums[c][i % R] = Isa::dot_int16(sums[c][i % R], slices[i % R].codes[step], inputs);
    }
    Int16Slice::accumulate_all(slices, sums, blocks, at, zero_bits, totals);
  }
};

// Eight float weights of each row, in Q24.
template <class Isa>
struct FloatSlice {
  using Block = Int32Block;
  using I32 = typename Isa::I32;
  static constexpr uint32_t kValues = Block::kValues;
  static constexpr bool kHasOutliers = false;
  static constexpr uint32_t kRowVectors = sizeof(I32) == 32 ? 1 : 2;  // the totals must stay in registers
  static constexpr uint32_t kTileColumns = 4;

  I32 steps[kValues];  // weight i of every row

  template <uint32_t R, uint32_t C>
  NF_INLINE static void multiply(const FloatSlice* slices, const Block* const (&columns)[C], uint32_t at,
                                 int /*zero_bits*/, Totals<Isa> (&totals)[C][R]) {
    NF_UNROLL
    for (uint32_t step = 0; step < kValues; ++step) {
      NF_UNROLL
      for (uint32_t i = 0; i < C * R; ++i) {
        Totals<Isa>& total = totals[i / R][i % R];
        total.add_each(slices[i % R].steps[step], block_at(columns[i / R], at)->values[step]);
        Isa::pin(total.first);
        Isa::pin(total.second);
      }
    }
  }
};

}  // namespace nf::simd
