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

// A vector that the compiler must make as it is written, and keep in a register.
template <class Isa, class V>
NF_INLINE V held(V value) {
  Isa::pin(value);
  return value;
}

// The block of an input column that holds the value at `at`.
template <class Block>
NF_INLINE const Block* block_at(const Block* column, uint32_t at) {
  const size_t index = at / Block::kValues * kInterleaved<Block>;
  return __builtin_constant_p(index) ? column + index : opaque_offset(column, index * sizeof(Block));
}
template <class Block, uint32_t C>
NF_INLINE void find_blocks(const Block* const (&columns)[C], uint32_t at, const Block* (&blocks)[C]) {
  NF_UNROLL
  for (uint32_t c = 0; c < C; ++c) blocks[c] = block_at(columns[c], at);
}

// The addresses of later weights that have not been prefetched yet.
struct Upcoming {
  uintptr_t next;
  uintptr_t end;
  uintptr_t step;  // in bytes

  NF_INLINE void prefetch_some(uint32_t steps = 1) {
    if (next >= end) return;
    prefetch_later_page(next);
    const uintptr_t stop = next + steps * step;
    do prefetch(next, kLineBytes);
    while ((next += kLineBytes) < stop);
  }
};

// What a panel's tiles need to know of a type. It is no template argument, so that types share their code.
struct SliceLayout {
  int zero_bits = 0;           // for Correction::kZeroPoint
  uint32_t run = 1;            // FoldedSlices whose products add up in 32 bits, under one scale
  bool winograd = false;       // whether FoldedSlices pair their products
  uint32_t offset_groups = 0;  // in 32 columns; 0 unless the type FactorsOffsets
};

// R row vectors of a panel, and C columns of the inputs. Both start at the panel's first column.
template <class Isa, class Slice, uint32_t R, uint32_t C>
struct Tile {
  const Slice (*slices)[Slice::kRowVectors];
  Totals<Isa> (*totals)[Slice::kRowVectors];  // [C]
  Upcoming upcoming;
  const typename Slice::Block* columns[C]{};
  const typename Slice::Block* next_columns[C]{};  // of the tile that follows

  // totals += sums * scale(row vector)
  template <class Scale>
  NF_INLINE void widen(const typename Isa::I32 (&sums)[C][R], Scale scale) const {
    auto* own = totals;
    if constexpr (!Slice::kTotalsInRegisters) asm volatile("" : "+r"(own));  // keeps them in memory
    NF_UNROLL
    for (uint32_t r = 0; r < R; ++r) {
      const auto factor = scale(r);
      NF_UNROLL
      for (uint32_t c = 0; c < C; ++c) own[c][r].add(sums[c][r], factor);
    }
  }
};

// The base of each kind of slice that adds to a tile's totals by itself. Its tiles have up to `Columns` inputs.
template <uint32_t Columns, uint32_t RowVectors = 2>
struct TiledSlice {
  static constexpr uint32_t kRowVectors = RowVectors;
  static constexpr uint32_t kTileSums = RowVectors * Columns;
  static constexpr bool kQuantised = true;
  static constexpr bool kTotalsInRegisters = true;
  static constexpr bool kStationary = false;  // whether it stays in registers while many tokens pass; see panel.h

  template <class Type>
  NF_INLINE static constexpr SliceLayout layout() {
    return {};
  }

  // Columns `at` to `end` of the panel.
  template <class Isa, class Slice, uint32_t R, uint32_t C>
  NF_INLINE static void multiply_strip(Tile<Isa, Slice, R, C>& tile, uint32_t at, uint32_t end, SliceLayout layout) {
    auto& totals = *reinterpret_cast<Totals<Isa>(*)[C][R]>(tile.totals);
    if constexpr (Isa::kMayRunInOrder) tile.upcoming.prefetch_some(kStripColumns / kBlockValues);
    // Only a slice that is half a block of the inputs needs to know where it is.
    constexpr bool kWhole = Slice::kValues == Slice::Block::kValues;
    const typename Slice::Block* inputs[C];
    find_blocks(tile.columns, kWhole ? at : 0, inputs);
    for (const auto* slices = tile.slices + at / Slice::kValues; at < end; at += Slice::kValues, ++slices) {
      if constexpr (!Isa::kMayRunInOrder) {
        if (Slice::kValues == kBlockValues || at % kBlockValues == 0) tile.upcoming.prefetch_some();
      }
      Slice::multiply(*slices, inputs, kWhole ? 0 : at, layout.zero_bits, totals);
      NF_UNROLL
      for (auto*& input : inputs)
        input = opaque_offset(input, kWhole ? kInterleaved<typename Slice::Block> * sizeof *input : 0);
    }
  }
};

// What turns a sum of codes times inputs into a sum of weights times inputs, beside the scale.
enum class Correction : uint8_t {
  kZeroPoint,  // take off the inputs' sum times 2^zero_bits, which is no template argument so that types share code
  kOffset,     // add the inputs' sum times the offset
  kLater,      // the panel adds the offsets, in a product of their own
  kNone,       // the codes or their accumulators have lost their zero point already
};

template <class Isa, class I32 = typename Isa::I32>
NF_INLINE I32 bytes_less(I32 bytes, int centre) {
  using U8 = typename VectorOf<uint8_t, sizeof(I32)>::Type;
  if (centre == 128) return bytes ^ as<int32_t>(128 * blocks::kEachByte);  // cancels the XOR in Q8_0::decode
  return as<I32>(as<U8>(bytes) - static_cast<uint8_t>(centre));
}

// The even or the odd bytes, less a zero point, as 16-bit values.
template <class Isa, int Zero, class I32 = typename Isa::I32>
NF_INLINE I32 widen_codes(I32 bytes, uint32_t odd) {
  if constexpr (Zero != 0) return Isa::signed_bytes(bytes_less<Isa>(bytes, Zero), odd);
  return odd == 0 ? bytes & 0x00FF00FF : Isa::high_bytes(bytes);
}

// Whether a type's offsets are small integers times one scale for each 256 columns. A panel keeps those apart.
template <class Type>
concept FactorsOffsets = Type::kOffset.max_factor > 1;

// Whether a panel holds a type's codes times their groups' factors, which still fit a byte. Two groups of 16 then have
// one scale, and cost what one group of 32 does.
template <class Type>
concept FoldsToBytes = Type::kGroup < kBlockValues&& Type::kScale.max_factor <= 128;

// The codes that a panel of bytes holds for a type.
template <class Type>
struct PanelCodes : Type {};
template <FoldsToBytes Type>
struct PanelCodes<Type> : Type {
  static constexpr int kGroup = kBlockValues, kZero = Type::kZero != 0 ? 128 : 0;
  static constexpr int kCodeBits = kZero != 0 ? 8 : bit_width(Type::kScale.max_factor);
};

template <class Type>
inline constexpr int kZeroBits = bit_width(Type::kZero) - 1;

// What all slices of 8-bit codes share.
template <class Isa, uint32_t Values, Correction Corrects>
struct CodeSlice : TiledSlice<Isa::kTileColumns> {
  using I32 = typename Isa::I32;
  using Source = Rows<Isa>;
  static constexpr uint32_t kValues = Values;
  // With Correction::kNone, `take` subtracts the zero point. Bytes that must stay unsigned leave that to their
  // accumulators.
  static constexpr bool kCentred = Corrects == Correction::kNone && Isa::kSignedCodes;
  static constexpr bool kCentresAccumulators = Corrects == Correction::kNone && !kCentred;
  // What a panel takes off the codes of a type with this zero point. Accumulators take off 128 for every type.
  NF_INLINE static constexpr int centre(int zero) { return kCentred ? zero : kCentresAccumulators ? zero - 128 : 0; }

  I32 codes[Values / 4];
  I32 scale;   // Q24, a row in each lane
  I32 offset;  // likewise; only with Correction::kOffset

  // Fills the slice from a descriptor's Group, whose type has this zero point.
  template <class Group>
  NF_INLINE void take(const Group& group, int zero) {
    NF_UNROLL
    for (uint32_t i = 0; i < Values / 4; ++i) codes[i] = bytes_less<Isa>(as<I32>(group.codes[i]), kCentred ? zero : 0);
    scale = group.scale;
    if constexpr (Corrects == Correction::kOffset) offset = group.offset;
  }

  // Fills the slices of a panel, from the Groups of FactoredRows.
  template <class Type>
  struct Filler {
    template <class Group>
    NF_INLINE static void take(const Group& group, uint32_t column, CodeSlice& slice) {
      using U32 = typename Isa::U32;
      constexpr int kZero = PanelCodes<Type>::kZero;
      constexpr int kSign = kZero == 0 ? 1 : -1;  // a folded code may be 128, but never -128
      const U32 factor = as<U32>(kSign * group.scale.factor);
      NF_UNROLL
      for (uint32_t i = 0; i < Type::kGroup / 4; ++i) {
        U32 four = group.codes[i];
        if constexpr (FoldsToBytes<Type>) four = four * factor + (kZero - Type::kZero * factor) * blocks::kEachByte;
        slice.codes[column % Values / 4 + i] = bytes_less<Isa>(as<I32>(four), centre(kZero));
      }
      slice.scale = FoldsToBytes<Type> ? kSign * group.scale.base : group.scale.base * group.scale.factor;
      if constexpr (Corrects == Correction::kOffset) slice.offset = group.offset.base;
    }
  };

  template <class Type>
  NF_INLINE static constexpr SliceLayout layout() {
    return {.zero_bits = kZeroBits<PanelCodes<Type>>};
  }

  // `at` is the index in the row of a slice's first weight. These are the half of an input block that the slice meets,
  // and the index of that half's sum.
  NF_INLINE static uint32_t half(uint32_t at) { return Values == kBlockValues ? 0 : at % kBlockValues / Values; }
  NF_INLINE static uint32_t sum_index(uint32_t at) { return Values == kBlockValues ? 2 : half(at); }

  // Applies the correction and the scale to a sum of codes times inputs, and adds it to the totals.
  NF_INLINE void accumulate(I32 sum, int32_t input_sum, int zero_bits, Totals<Isa>& total) const {
    if constexpr (Corrects == Correction::kZeroPoint) sum = Isa::less_shifted(sum, input_sum, zero_bits);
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
    if constexpr (kCentresAccumulators) return (code - 128) * scale;
    return (kCentred || Corrects == Correction::kLater ? code : code - broadcast<I32>(1 << zero_bits)) * scale;
  }
};

// For 8-bit inputs. An accumulator holds `AccumulatorSteps` dot products before it must be widened.
template <class Isa, uint32_t Values, Correction Corrects, uint32_t AccumulatorSteps>
struct Int8Slice : CodeSlice<Isa, Values, Corrects> {
  using I32 = typename Isa::I32;
  using Block = Int8Block;
  static constexpr bool kStationary = Isa::kStationaryWeights && Values == kBlockValues;

  NF_INLINE Int8Slice in_registers() const {
    Int8Slice slice;
    NF_UNROLL
    for (uint32_t i = 0; i < Values / 4; ++i) slice.codes[i] = held<Isa>(this->codes[i]);
    slice.scale = held<Isa>(this->scale);
    if constexpr (Corrects == Correction::kOffset) slice.offset = this->offset;
    return slice;
  }

  template <uint32_t R, uint32_t C>
  NF_INLINE static void multiply(const Int8Slice* slices, const Block* const (&columns)[C], uint32_t at, int zero_bits,
                                 Totals<Isa> (&totals)[C][R]) {
    constexpr uint32_t kSteps = Values / 4;
    // A short accumulator takes both its steps at once, so that few are live. It pairs word i with word i + 4, as the
    // limits of the 8-bit rule do, though only 8-bit codes need that.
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
      const uint32_t word = AccumulatorSteps == 2 && kSteps == 8 ? step / 2 + step % 2 * 4 : step;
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
template <class Isa, bool HasOffset = false>
struct Int16Slice : TiledSlice<Isa::kTileColumns> {
  using I32 = typename Isa::I32;
  using Block = Int16Block;
  static constexpr uint32_t kValues = kBlockValues;

  I32 weights[kValues / 2];       // two in each lane, in the order of Int16Block: word k even, word k odd, ...
  I32 scales[HasOffset ? 2 : 1];  // in Q24: of the weights, and the offset

  template <class Type>
  struct Filler {
    template <class Group>
    NF_INLINE static void take(const Group& group, uint32_t /*column*/, Int16Slice& slice) {
      NF_UNROLL
      for (uint32_t i = 0; i < kValues / 2; ++i)
        slice.weights[i] = Isa::to_panel(widen_codes<Isa, Type::kZero>(as<I32>(group.codes[i / 2]), i % 2));
      slice.scales[0] = group.scale.base;
      if constexpr (HasOffset) slice.scales[1] = group.offset.base;
    }
  };

  NF_INLINE I32 weight(uint32_t index, int /*zero_bits*/) const {
    const I32 code = Isa::from_panel(weights[index / 4 * 2 + index % 2]) << (16 - index / 2 % 2 * 16) >> 16;
    return code * scales[0] + (HasOffset ? scales[HasOffset] : I32{});
  }

  template <uint32_t R, uint32_t C>
  NF_INLINE static void multiply(const Int16Slice* slices, const Block* const (&columns)[C], uint32_t at,
                                 int /*zero_bits*/, Totals<Isa> (&totals)[C][R]) {
    const Block* blocks[C];
    find_blocks(columns, at, blocks);
    I32 sums[C][R]{};
    NF_UNROLL
    for (uint32_t i = 0; i < kValues / 2 * C * R; ++i) {
      const uint32_t step = i / (C * R);
      const uint32_t c = i / R % C;
      const auto inputs = Isa::input_word(blocks[c]->values[step % 2], step / 2);
      sums[c][i % R] = Isa::dot_int16(sums[c][i % R], slices[i % R].weights[step], inputs);
    }
    NF_UNROLL
    for (uint32_t i = 0; i < C * R; ++i) {
      totals[i / R][i % R].add(sums[i / R][i % R], slices[i % R].scales[0]);
      if constexpr (HasOffset) totals[i / R][i % R].add_each(slices[i % R].scales[1], blocks[i / R]->sums[2]);
    }
  }
};

// Eight float weights of each row, in Q24.
template <class Isa>
struct FloatSlice : TiledSlice<4, sizeof(typename Isa::I32) == 32 ? 1 : 2> {
  using Block = Int32Block;
  using I32 = typename Isa::I32;
  static constexpr uint32_t kValues = Block::kValues;
  static constexpr bool kQuantised = false;

  I32 steps[kValues];  // weight i of every row

  // From column `at`, or the last eight of the rows if fewer are left.
  template <class Type>
  NF_INLINE static FloatSlice read(const uint8_t* rows, size_t row_bytes, uint32_t at) {
    const size_t offset = min<size_t>(size_t{at} * Type::kBytes, row_bytes - kValues * Type::kBytes);
    FloatSlice slice;
    Rows<Isa>{rows + offset, row_bytes}.template floats<Type>(slice.steps);
    return slice;
  }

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
