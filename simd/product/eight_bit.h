// simd/product/eight_bit.h: the 8-bit rule, which quantises a product's input, written once for every instruction set.
//
// A value becomes code * multiplier * 2^exponent, with one multiplier for each block of 32 and one exponent for the
// vector. The vector's few largest values, its outliers, would coarsen their blocks, so they are taken out first and
// kept as whole multiples of 2^exponent.
//
// A multiplier is the least that keeps each code within ±127, the sum of codes 2j and 2j + 1 within ±128, and the
// magnitudes of codes 2j, 2j + 1, 2j + 16 and 2j + 17 to a sum of 256. With those two extra limits, 16-bit lanes can
// add products of bytes without overflow, which is worth a third of the time on AVX2.
#pragma once

#include "simd/elementwise.h"
#include "simd/product/operands.h"
#include "simd/transpose.h"

namespace nf::simd {

inline constexpr int kReciprocalBits = 24;

// Of every multiplier. Vectors cannot divide, and a division for each lane would be a third of `encode`.
struct Reciprocals {
  int32_t of[(1 << kEightBitValueBits) / INT8_MAX + 2]{};

  constexpr Reciprocals() {
    for (size_t i = 1; i < sizeof of / sizeof *of; ++i) of[i] = (1 << kReciprocalBits) / static_cast<int32_t>(i);
  }
};
constexpr Reciprocals kReciprocals;  // not inline, which would share a name between the sets

// One vector under the rule. The constructor finds the outliers and the exponent. `encode` then quantises a chunk at a
// time: as many blocks as there are lanes, with a block in each.
template <class Isa>
class EightBitVector {
 public:
  using I32 = typename Isa::I32;
  static constexpr uint32_t kChunkBlocks = kLanes<I32>;

  // `width` is a multiple of 32. `scratch` holds prepare_scratch(width) values.
  EightBitVector(const int64_t* x, uint32_t width, uint32_t most_outliers, int32_t* scratch)
      : chunks(divide_up(width / kBlockValues, kChunkBlocks)),
        values_(scratch),
        ranks_(scratch + size_t{chunks} * kChunkValues) {
    int dropped = 0;
    if (!load_values(x, width, [](I64 value) { return value; })) {
      dropped = max(bit_width(Elementwise<Isa>::magnitudes(x, width)) - kKeptBits, 0);
      load_values(x, width, [dropped](I64 value) { return shift_in_zeros<Isa>(value, dropped); });
    }
    for (uint32_t chunk = 0; chunk < chunks; ++chunk) rank_blocks(chunk);
    // Each outlier costs a product a third of the time of a block.
    const uint32_t wanted = min(most_outliers, width < 1024 ? kMaxOutliers / 2 : kMaxOutliers);
    int32_t rank = Elementwise<Isa>::largest(ranks_, chunks * kChunkBlocks);
    for (; outlier_count < wanted && rank > kPlaceMask;
         rank = Elementwise<Isa>::largest(ranks_, chunks * kChunkBlocks)) {
      take_outlier(rank);
    }
    shift_ = max(bit_width(static_cast<uint32_t>(rank)) - kRoundedBits, 0);
    exponent = dropped + shift_;
    for (uint32_t i = 0; i < outlier_count; ++i) outliers[i].value = round_shift(outliers[i].value, shift_);
  }

  // Returns the multipliers of a chunk's blocks, and writes their codes. An outlier has the code 0.
  NF_INLINE I32 encode(uint32_t chunk, I32 (&values)[kBlockValues]) const {
    I32 pairs{};
    I32 fours{};
    NF_UNROLL
    for (uint32_t i = 0; i < kBlockValues; ++i) values[i] = round_shift(load<I32>(at(chunk, i)), shift_);
    NF_UNROLL
    for (uint32_t i = 0; i < kBlockValues; i += 2) {
      const I32* v = values + i;
      pairs = max(pairs, max(abs(v[0] + v[1]), max(abs(v[0]), abs(v[1]))));
      if (i < 16) fours = max(fours, abs(v[0]) + abs(v[1]) + abs(v[16]) + abs(v[17]));
    }
    int32_t multipliers[kChunkBlocks];
    int32_t reciprocals[kChunkBlocks];
    store(multipliers, max((max(pairs, (fours + 1) >> 1) + INT8_MAX - 1) / INT8_MAX, broadcast<I32>(1)));
    for (size_t lane = 0; lane < kChunkBlocks; ++lane) {
      if constexpr (kIsVector<I32>) {
        reciprocals[lane] = kReciprocals.of[*opaque_offset(multipliers, lane * sizeof(int32_t))];
      } else {
        reciprocals[lane] = (1 << kReciprocalBits) / multipliers[lane];
      }
    }
    NF_UNROLL
    for (I32& value : values) value = round_shift(value * load<I32>(reciprocals), kReciprocalBits);
    return load<I32>(multipliers);
  }

  // The rounded values, back in Q24.
  void write_q24(int64_t* out, uint32_t width) const {
    for (uint32_t chunk = 0; chunk < chunks; ++chunk) {
      I32 codes[kBlockValues];
      const I32 multipliers = encode(chunk, codes);
      for (I32& code : codes) code *= multipliers;
      const auto* values = reinterpret_cast<const int32_t*>(codes);  // [place in the block][block]
      for (uint32_t i = 0, first = chunk * kChunkValues; i < min(kChunkValues, width - first); ++i) {
        out[first + i] = int64_t{values[i % kBlockValues * kChunkBlocks + i / kBlockValues]} << exponent;
      }
    }
    for (uint32_t i = 0; i < outlier_count; ++i) out[outliers[i].index] = int64_t{outliers[i].value} << exponent;
  }

  uint32_t chunks;
  Outlier outliers[kMaxOutliers]{};  // in order of index
  uint32_t outlier_count = 0;
  int exponent = 0;

 private:
  using I64 = typename Isa::I64;
  static constexpr uint32_t kChunkValues = kChunkBlocks * kBlockValues;
  static constexpr int kKeptBits = 30;
  static constexpr int kRoundedBits = kEightBitValueBits - 1;
  static constexpr int32_t kPlaceMask = kBlockValues - 1;

  NF_INLINE int32_t* at(uint32_t chunk, uint32_t place) const {
    return values_ + (size_t{chunk} * kBlockValues + place) * kChunkBlocks;
  }

  // Transposes the low 32 bits of cut(x) into values_. Returns whether every x lies from -2^30 to 2^30 - 1, as nearly
  // always.
  template <class Cut>
  bool load_values(const int64_t* x, uint32_t width, Cut cut) {
    I64 raised{};
    for (uint32_t chunk = 0; chunk < chunks; ++chunk) {
      int32_t rows[kChunkBlocks][kBlockValues];
      for (uint32_t lane = 0; lane < kChunkBlocks; ++lane) {
        const uint32_t first = (chunk * kChunkBlocks + lane) * kBlockValues;
        int32_t* row = rows[row_of_lane<Isa>(lane)];
        if (first >= width) {
          fill(row, kBlockValues, 0);
          continue;
        }
        prefetch_ahead(x + first, kBlockValues);
        NF_UNROLL
        for (uint32_t i = 0; i < kBlockValues; i += kLanes<I32>) {
          store(row + i, load_narrowed<Isa>(x + first + i, [&](I64 value) {
                  raised |= value + (1 << kKeptBits);
                  return cut(value);
                }));
        }
      }
      if constexpr (kIsVector<I32>) {
        NF_UNROLL
        for (uint32_t i = 0; i < kBlockValues; i += 4) {
          const auto quad = transpose<Isa>(load_rows<Isa>(rows[0] + i, sizeof rows[0]));
          NF_UNROLL
          for (uint32_t j = 0; j < 4; ++j) store(at(chunk, i + j), quad.words[j]);
        }
      } else {
        copy(rows[0], kBlockValues, at(chunk, 0));
      }
    }
    return !Isa::any(raised & -(int64_t{2} << kKeptBits));
  }

  // A value's rank is its magnitude, with the lowest five bits replaced by 31 less its place in the block. So one
  // maximum finds both the largest value and where it is.
  NF_INLINE void rank_blocks(uint32_t chunk) {
    I32 highest[2]{};
    NF_UNROLL
    for (int32_t i = 0; i <= kPlaceMask; ++i) {
      const I32 size = abs(load<I32>(at(chunk, static_cast<uint32_t>(i))));
      highest[i % 2] = max(highest[i % 2], (size | kPlaceMask) - i);
    }
    store(ranks_ + size_t{chunk} * kChunkBlocks, max(highest[0], highest[1]));
  }

  // The first block whose highest rank is this one. Vectors find it with no branch that depends on the values.
  NF_INLINE uint32_t block_with(int32_t rank) const {
    if constexpr (!kIsVector<I32>) return static_cast<uint32_t>(Elementwise<Isa>::find(ranks_, rank, chunks));
    I32 negated = broadcast<I32>(INT32_MIN);
    for (size_t first = size_t{chunks} * kChunkBlocks; first != 0;) {
      first -= kChunkBlocks;
      negated = load<I32>(ranks_ + first) == rank ? -(lane_indexes<I32>() + static_cast<int32_t>(first)) : negated;
    }
    return static_cast<uint32_t>(-reduce(negated, Max{}));
  }

  // Moves the first value of this rank to the outliers.
  void take_outlier(int32_t highest) {
    const uint32_t block = block_with(highest);
    const auto place = static_cast<uint32_t>(~highest & kPlaceMask);
    int32_t& value = at(block / kChunkBlocks, place)[block % kChunkBlocks];
    const uint32_t index = block * kBlockValues + place;
    uint32_t slot = outlier_count++;
    for (; slot > 0 && outliers[slot - 1].index > index; --slot) outliers[slot] = outliers[slot - 1];
    outliers[slot] = {index, value};
    value = 0;
    rank_blocks(block / kChunkBlocks);
  }

  int32_t* values_;  // [chunk][place in the block][block]
  int32_t* ranks_;   // [block]: the highest rank in each
  int shift_ = 0;
};

}  // namespace nf::simd
