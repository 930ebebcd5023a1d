// simd/product/gemv.h: the micro-kernels of a product with one token (GEMV), where each slice of weights is used once.
//
// The codes stay as they lie in the file, 16 bytes of one row to each 128 bits, and meet 16 bytes of input at a time.
// Only their sums are transposed to a row in each lane, which takes fewer loads and shuffles than transposing the
// codes.
#pragma once

#include "simd/product/tiles.h"

namespace nf::simd {

template <class Isa, uint32_t Values, Correction Corrects>
struct GemvSlice : CodeSlice<Isa, Values, Corrects> {
  using I32 = typename Isa::I32;
  using Source = Rows<Isa, CodeLayout::kAlongRows>;
  static constexpr uint32_t kQuads = Values / 16;

  NF_INLINE I32 weight(uint32_t index, int zero_bits) const {
    const I32* quad = this->codes + index / 16 * 4;
    if constexpr (sizeof(I32) == 16) {
      const uint8_t* bytes = reinterpret_cast<const uint8_t*>(quad) + (index & 12);
      const I32 four{load<int32_t>(bytes), load<int32_t>(bytes + 16), load<int32_t>(bytes + 32),
                     load<int32_t>(bytes + 48)};
      return this->weight_in(four, index % 4, zero_bits);
    } else {
      const blocks::Quad<I32> transposed = transpose<Isa>(blocks::Quad<I32>{{quad[0], quad[1], quad[2], quad[3]}});
      return this->weight_in(transposed.words[index / 4 % 4], index % 4, zero_bits);
    }
  }
};

// For 8-bit inputs, like Int8Slice.
template <class Isa, uint32_t Values, Correction Corrects, uint32_t AccumulatorSteps>
struct Int8GemvSlice : GemvSlice<Isa, Values, Corrects> {
  using I32 = typename Isa::I32;
  using Block = Int8Block;

  NF_INLINE static void multiply(const Int8GemvSlice* slice, const Block* const (&column)[1], uint32_t at,
                                 int zero_bits, Totals<Isa> (&totals)[1][1]) {
    const Block* block = block_at(column[0], at);
    const I32 multiplier = broadcast<I32>(block->multiplier);
    constexpr bool kOneAccumulator = AccumulatorSteps == Values / 4;
    blocks::Quad<I32> sums;
    NF_UNROLL
    for (uint32_t k = 0; k < 4; ++k) {
      typename Isa::Int8Accumulator accumulator{};
      if constexpr (Int8GemvSlice::kCentresAccumulators) accumulator = Isa::repeat(block->starts);
      NF_UNROLL
      for (uint32_t quad = 0; quad < Int8GemvSlice::kQuads; ++quad) {
        accumulator = Isa::dot_int8(accumulator, slice->codes[4 * quad + k],
                                    Isa::repeat(block->words + 4 * (Int8GemvSlice::half(at) + quad)));
      }
      sums.words[k] = kOneAccumulator ? finish(accumulator) : Isa::widen_accumulator(finish(accumulator), multiplier);
    }
    const I32 sum = kOneAccumulator
                        ? Isa::widen_accumulator(
                              sum_rows<Isa>(sums, [](I32 a, I32 b) { return Isa::add_accumulators(a, b); }), multiplier)
                        : sum_rows<Isa>(sums, Add{});
    slice->accumulate(sum, block->sums[Int8GemvSlice::sum_index(at)], zero_bits, totals[0][0]);
  }
};

// For 16-bit limbs. Codes with a zero point of 128 need no correction, since they can be read as
// signed.
template <class Isa, uint32_t Values, Correction Corrects>
struct Int16GemvSlice : GemvSlice<Isa, Values, Corrects> {
  using I32 = typename Isa::I32;
  using Block = Int16Block;

  // The columns are the limbs of one token, or of two.
  template <uint32_t C>
  NF_INLINE static void multiply(const Int16GemvSlice* slice, const Block* const (&columns)[C], uint32_t at,
                                 int zero_bits, Totals<Isa> (&totals)[C][1]) {
    constexpr uint32_t kLimbs = min(C, 2U);
    const Block* blocks[C];
    find_blocks(columns, at, blocks);
    NF_UNROLL
    for (uint32_t first = 0; first < C; first += kLimbs)
      slice->template multiply_token<kLimbs>(blocks + first, at, zero_bits, totals + first);
  }

 private:
  template <uint32_t Limbs>
  NF_INLINE void multiply_token(const Block* const* blocks, uint32_t at, int zero_bits,
                                Totals<Isa> (*totals)[1]) const {
    constexpr int kZero = Corrects == Correction::kNone ? 128 : 0;
    typename Isa::Int16Accumulator sums[Limbs][4]{};
    NF_UNROLL
    for (uint32_t i = 0; i < Values / 2; ++i) {
      const uint32_t quad = i / 8;
      const uint32_t odd = i / 4 % 2;
      const I32 bytes = this->codes[4 * quad + i % 4];
      const I32 codes = Int16GemvSlice::kCentred ? Isa::signed_bytes(bytes, odd) : widen_codes<Isa, kZero>(bytes, odd);
      NF_UNROLL
      for (uint32_t limb = 0; limb < Limbs; ++limb) {
        auto& sum = sums[limb][i % 4];
        sum =
            Isa::dot_int16(sum, codes, Isa::repeat(blocks[limb]->values[odd] + 8 * (Int16GemvSlice::half(at) + quad)));
      }
    }
    NF_UNROLL
    for (uint32_t limb = 0; limb < Limbs; ++limb) {
      const auto& own = sums[limb];
      const blocks::Quad<I32> rows{{finish(own[0]), finish(own[1]), finish(own[2]), finish(own[3])}};
      this->accumulate(sum_rows<Isa>(rows, Add{}), blocks[limb]->sums[Int16GemvSlice::sum_index(at)], zero_bits,
                       totals[limb][0]);
    }
  }
};

}  // namespace nf::simd
