// simd/tiles.h: the innermost step of a batch's product. A slice of weights, R vectors of rows deep, meets C input
// columns.
#pragma once

#include "simd/operands.h"
#include "simd/rows.h"

namespace nf::simd {

// A 64-bit sum for each row of a vector. It may wrap on the way to a total that fits.
template <class Isa>
struct Totals {
  using I32 = typename Isa::I32;
  using I64 = typename Isa::I64;
  using U64 = typename Isa::U64;

  U64 even{};
  U64 odd{};

  NF_INLINE static I64 odd_lanes(I32 x) { return Isa::odd_lanes(x); }
  NF_INLINE void add(I32 a, I32 b) { add(a, as<I64>(b), odd_lanes(b)); }
  NF_INLINE void add_each(I32 a, int32_t b) { add(a, as<I64>(broadcast<I32>(b)), as<I64>(broadcast<I32>(b))); }
  NF_INLINE void add(I32 a, I64 for_even, I64 for_odd) {
    even += as<U64>(Isa::multiply32(as<I64>(a), for_even));
    odd += as<U64>(Isa::multiply32(odd_lanes(a), for_odd));
  }
};

// How a slice's sum becomes that of its weights.
enum class Correction : uint8_t {
  kZeroPoint,  // less the inputs' sum times a power of two, which is a value so that more types share the code
  kOffset,     // plus the inputs' sum times the offset
  kNone,       // the codes or their chains are centred already
};

// A group of quantised weights, with `PerVector` codes of each row in a vector.
template <class Isa, uint32_t Values, uint32_t PerVector, Correction Corrects>
struct CodeSlice {
  using I32 = typename Isa::I32;
  using Source = Rows<Isa>;
  static constexpr uint32_t kValues = Values;
  static constexpr uint32_t kRowVectors = 2;
  static constexpr uint32_t kMostColumns = Isa::kTileColumns;
  static constexpr bool kHasSpills = true;

  I32 codes[Values / PerVector];
  I32 scale;
  I32 offset;

  // Two codes to a vector are 16-bit words, which are centred here unless a correction follows.
  template <class Group>
  NF_INLINE void take(const Group& group, int zero) {
    using I16 = typename VectorOf<int16_t, sizeof(I32)>::Type;
    const auto centre = static_cast<int16_t>(Corrects == Correction::kNone ? zero : 0);
    NF_UNROLL
    for (uint32_t i = 0; i < Values / PerVector; ++i) {
      const I32 four = as<I32>(group.codes[i * PerVector / 4]);
      codes[i] = PerVector == 4 ? four : as<I32>(as<I16>(words(four, i % 2)) - centre);
    }
    scale = group.scale;
    if constexpr (Corrects == Correction::kOffset) offset = group.offset;
  }

  // The even or the odd bytes.
  NF_INLINE static I32 words(I32 bytes, uint32_t odd) { return odd == 0 ? bytes & 0x00FF00FF : Isa::high_bytes(bytes); }

  // Which of a block's halves the slice at `at` meets, and which of its sums.
  NF_INLINE static uint32_t half(uint32_t at) { return Values == kBlockValues ? 0 : at % kBlockValues / Values; }
  NF_INLINE static uint32_t sum_index(uint32_t at) { return Values == kBlockValues ? 2 : half(at); }

  NF_INLINE void fold(I32 sum, int32_t input_sum, int zero_bits, Totals<Isa>& total) const {
    if constexpr (Corrects == Correction::kZeroPoint) sum -= broadcast<I32>(input_sum) << broadcast<I32>(zero_bits);
    total.add(sum, scale);
    if constexpr (Corrects == Correction::kOffset) total.add_each(offset, input_sum);
  }

  // In Q24.
  NF_INLINE I32 weight_of(I32 code, int zero_bits) const {
    if constexpr (Corrects == Correction::kOffset) return code * scale + offset;
    return (PerVector == 2 ? code : code - broadcast<I32>(1 << zero_bits)) * scale;
  }
};

// For 8-bit inputs. `Chain` steps can be added before their sum must be widened.
template <class Isa, uint32_t Values, Correction Corrects, uint32_t Chain>
struct ByteSlice : CodeSlice<Isa, Values, 4, Corrects> {
  using I32 = typename Isa::I32;
  using Block = ByteBlock;

  NF_INLINE I32 weight(uint32_t index, int zero_bits) const {
    return this->weight_of(this->codes[index / 4] >> (index % 4 * 8) & 255, zero_bits);
  }

  // `at` is the slices' place in the row.
  template <uint32_t R, uint32_t C>
  NF_INLINE static void multiply(const ByteSlice* slices, const Block* const (&columns)[C], uint32_t at, int zero_bits,
                                 Totals<Isa> (&totals)[C][R]) {
    constexpr uint32_t kSteps = Values / 4;
    constexpr uint32_t kRun =
        Chain == 2 ? 2 : 1;  // steps for one column in a row: a short chain then needs few registers
    const uint32_t first_cell = ByteSlice::half(at) * kSteps;
    const Block* blocks[C];
    NF_UNROLL
    for (uint32_t c = 0; c < C; ++c) blocks[c] = displaced(columns[c], at / kBlockValues * sizeof(Block));
    I32 sums[C][R]{};
    I32 chains[C][R];
    NF_UNROLL
    for (uint32_t i = 0; i < kSteps * C; ++i) {
      const uint32_t step = i / (kRun * C) * kRun + i % kRun;
      const uint32_t c = i / kRun % C;
      const uint32_t cell = Corrects == Correction::kNone ? step / 2 + step % 2 * 4 : step;
      const I32 start = Corrects == Correction::kNone ? broadcast<I32>(blocks[c]->starts[step / 2]) : I32{};
      const I32 inputs = broadcast<I32>(blocks[c]->cells[first_cell + cell]);
      NF_UNROLL
      for (uint32_t r = 0; r < R; ++r) {
        chains[c][r] = Isa::dot_bytes(step % Chain == 0 ? start : chains[c][r], slices[r].codes[cell], inputs);
      }
      if (step % Chain != Chain - 1) continue;
      NF_UNROLL
      for (uint32_t r = 0; r < R; ++r) {
        sums[c][r] += Isa::widen_chain(chains[c][r], broadcast<I32>(blocks[c]->multiplier));
        Isa::pin(sums[c][r]);
      }
    }
    NF_UNROLL
    for (uint32_t i = 0; i < C * R; ++i) {
      slices[i % R].fold(sums[i / R][i % R], blocks[i / R]->sums[ByteSlice::sum_index(at)], zero_bits,
                         totals[i / R][i % R]);
    }
  }
};

// For 16-bit limbs.
template <class Isa, uint32_t Values, Correction Corrects>
struct WordSlice : CodeSlice<Isa, Values, 2, Corrects> {
  using I32 = typename Isa::I32;
  using Block = WordBlock;

  NF_INLINE I32 weight(uint32_t index, int zero_bits) const {
    return this->weight_of(this->codes[index / 4 * 2 + index % 2] << (index % 4 < 2 ? 16 : 0) >> 16, zero_bits);
  }

  template <uint32_t R, uint32_t C>
  NF_INLINE static void multiply(const WordSlice* slices, const Block* const (&columns)[C], uint32_t at, int zero_bits,
                                 Totals<Isa> (&totals)[C][R]) {
    const Block* blocks[C];
    NF_UNROLL
    for (uint32_t c = 0; c < C; ++c) blocks[c] = displaced(columns[c], at / kBlockValues * sizeof(Block));
    I32 sums[C][R]{};
    NF_UNROLL
    for (uint32_t i = 0; i < Values / 2 * C * R; ++i) {
      const uint32_t step = i / (C * R);
      const uint32_t c = i / R % C;
      const I32 inputs =
          broadcast<I32>(load<int32_t>(blocks[c]->values[step % 2] + WordSlice::half(at) * 8 + step / 2 * 2));
      sums[c][i % R] = Isa::dot_words(sums[c][i % R], slices[i % R].codes[step], inputs);
    }
    NF_UNROLL
    for (uint32_t i = 0; i < C * R; ++i) {
      slices[i % R].fold(sums[i / R][i % R], blocks[i / R]->sums[WordSlice::sum_index(at)], zero_bits,
                         totals[i / R][i % R]);
    }
  }
};

// Eight float weights of each row, in Q24.
template <class Isa>
struct FloatSlice {
  using Block = LongBlock;
  using I32 = typename Isa::I32;
  static constexpr uint32_t kValues = Block::kValues;
  static constexpr bool kHasSpills = false;
  static constexpr uint32_t kRowVectors = sizeof(I32) == 64 ? 2 : 1;  // the totals must stay in registers
  static constexpr uint32_t kMostColumns = 4;

  I32 steps[kValues];

  template <uint32_t R, uint32_t C>
  NF_INLINE static void multiply(const FloatSlice* slices, const Block* const (&columns)[C], uint32_t at,
                                 int /*zero_bits*/, Totals<Isa> (&totals)[C][R]) {
    NF_UNROLL
    for (uint32_t step = 0; step < kValues; ++step) {
      NF_UNROLL
      for (uint32_t i = 0; i < C * R; ++i) {
        Totals<Isa>& total = totals[i / R][i % R];
        total.add_each(slices[i % R].steps[step],
                       displaced(columns[i / R], at / kValues * sizeof(Block))->values[step]);
        Isa::pin(total.even);
        Isa::pin(total.odd);
      }
    }
  }
};

}  // namespace nf::simd
