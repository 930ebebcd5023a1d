// simd/product/prepare.h: writes a Q24 vector in each of the packed forms of simd/product/operands.h.
#pragma once

#include "simd/kernels.h"
#include "simd/product/eight_bit.h"

namespace nf::simd {

// The kind of block in which a set keeps 16-bit limbs.
template <class Isa>
auto limb_block() {
  if constexpr (Isa::kSplitsLimbs) {
    return SplitBlock{};
  } else {
    return Int16Block{};
  }
}

template <class Isa>
class Prepare {
 public:
  static void prepare(const Operands& inputs, uint32_t token, const int64_t* x, int32_t* scratch) {
    if (inputs.form == Form::kQ24Rounded) {
      return EightBitVector<Isa>(x, inputs.width, inputs.most_outliers, scratch)
          .write_q24(inputs.values(token), inputs.width);
    }
    OperandInfo& operand = inputs.tokens[token];
    Outlier* outliers = inputs.outliers + size_t{token} * Operands::max_outliers(inputs.form, inputs.width);
    operand = {.l1_bound = uint64_t{inputs.width} * kLimbBias, .outliers = outliers, .exponent = 0};
    Outlier* end = outliers;
    if (inputs.form == Form::kInt8) {
      end = pack_int8(x, inputs, scratch, inputs.column<Int8Block>(token), operand);
    } else if (inputs.form == Form::kInt16) {
      pack_int16(x, inputs.width, inputs.column<Block>(token), operand);
    } else if (inputs.form == Form::kInt16Limbs) {
      end = pack_int16_limbs(x, inputs.width, inputs.column<Block>(2 * token), inputs.column<Block>(2 * token + 1),
                             operand);
    } else {
      pack_int32(inputs, token, x, operand);
    }
    for (const Outlier* outlier = outliers; outlier != end && operand.l1_bound != kUnfit; ++outlier) {
      operand.l1_bound += magnitude(outlier->value);
    }
    *end = {UINT32_MAX, 0};
    if (operand.l1_bound == kUnfit) operand.exponent = 0;  // its results are not used, but must be safe to compute
  }

 private:
  using I32 = typename Isa::I32;
  using I64 = typename Isa::I64;
  using Block = decltype(limb_block<Isa>());
  static constexpr uint32_t kStep = kLanes<I32>;
  static constexpr size_t kStride = kInterleaved<Block>;
  static constexpr int32_t kLimbBias = Block::kBias;

  // This and pack_int16_limbs return the end of the outliers that they list.
  static Outlier* pack_int8(const int64_t* x, const Operands& inputs, int32_t* scratch, Int8Block* column,
                            OperandInfo& operand) {
    const EightBitVector<Isa> vector(x, inputs.width, inputs.most_outliers, scratch);
    for (uint32_t index = 0; index < vector.chunks; ++index) {
      I32 codes[kBlockValues];
      const I32 multiplier = vector.encode(index, codes);
      blocks::Quad<I32> packed[2];
      blocks::Quad<I32> starts;
      I32 sums[2]{};
      NF_UNROLL
      for (size_t i = 0; i < 4; ++i) {
        I32 low{};
        I32 high{};
        NF_UNROLL
        for (size_t half = 0; half < 2; ++half) {
          const I32* c = codes + 16 * half + 4 * i;
          packed[half].words[i] = (c[0] & 255) | (c[1] & 255) << 8 | (c[2] & 255) << 16 | c[3] << 24;
          low += c[0] + c[1];
          high += c[2] + c[3];
          sums[half] += (c[0] + c[1]) + (c[2] + c[3]);
        }
        starts.words[i] = (-low << 7 & 0xFFFF) | -high << 23;
      }
      const blocks::Quad<I32> rest{{sums[0] * multiplier, sums[1] * multiplier, (sums[0] + sums[1]) * multiplier,
                                    multiplier * Isa::kMultiplierCopies}};
      Int8Block& first = column[size_t{index} * kStep];
      store_lanes<Isa>(packed[0], first.words, sizeof first);
      store_lanes<Isa>(packed[1], first.words + 4, sizeof first);
      if constexpr (Isa::kStationaryWeights) starts = {{-(sums[0] + sums[1]) << 7}};
      if constexpr (Isa::centres_accumulators(8) || Isa::kStationaryWeights)
        store_lanes<Isa>(starts, first.starts, sizeof first);
      store_lanes<Isa>(rest, first.sums, sizeof first);
    }
    operand.l1_bound = eight_bit_l1_bound(inputs.width);
    operand.exponent = vector.exponent;
    if (vector.exponent > kFractionBits) operand.l1_bound = kUnfit;
    copy(vector.outliers, vector.outlier_count, operand.outliers);
    return operand.outliers + vector.outlier_count;
  }

  static void pack_int16(const int64_t* x, uint32_t width, Block* column, OperandInfo& operand) {
    const int exponent = operand.exponent = approximate_exponent(Elementwise<Isa>::magnitudes(x, width));
    if (exponent > kFractionBits) operand.l1_bound = kUnfit;
    for (uint32_t index = 0; index < width / kBlockValues; ++index, x += kBlockValues) {
      int32_t codes[kBlockValues];
      for (uint32_t i = 0; i < kBlockValues; ++i) codes[i] = static_cast<int32_t>(approximate_code(x[i], exponent));
      write_block(codes, column[index * kStride]);
    }
  }

  // x = low + high * 2^Bits, with low + kLimbBias from 0 to 2^Bits - 1. The high limb is the low 32 bits of the result.
  template <class L, int Bits, class V>
  NF_INLINE static V high_limb(V x) {
    return shift_in_zeros<L>(x + kLimbBias, Bits);
  }

  static Outlier* pack_int16_limbs(const int64_t* x, uint32_t width, Block* low_column, Block* high_column,
                                   OperandInfo& operand) {
    using U32 = typename Isa::U32;
    constexpr int kBits = Block::kLimbBits;
    Outlier* outliers = operand.outliers;
    for (uint32_t index = 0; index < width / kBlockValues; ++index, x += kBlockValues) {
      int32_t low[kBlockValues];
      int32_t high[kBlockValues];
      U32 biased{};
      prefetch_ahead(x, kBlockValues);
      NF_UNROLL
      for (uint32_t i = 0; i < kBlockValues; i += kStep) {
        const auto limbs = as<U32>(load_narrowed<Isa>(x + i, [](I64 value) { return high_limb<Isa, kBits>(value); }));
        store(low + i, as<U32>(load_narrowed<Isa>(x + i, [](I64 value) { return value; })) - (limbs << kBits));
        store(high + i, limbs);
        biased |= limbs + kLimbBias;
      }
      if (Isa::any(as<I32>(biased >> kBits))) [[unlikely]] {
        if (!take_outliers(x, index * kBlockValues, high, outliers)) operand.l1_bound = kUnfit;
      }
      write_block(low, low_column[index * kStride]);
      write_block(high, high_column[index * kStride]);
    }
    return outliers;
  }

  // Lists the high limbs that a block cannot hold. False if one does not fit an Outlier either.
  static bool take_outliers(const int64_t* x, uint32_t first, int32_t (&high)[kBlockValues], Outlier*& outliers) {
    const auto is_usual = [](int64_t limb) { return (limb + kLimbBias) >> Block::kLimbBits == 0; };
    int64_t largest_kept = 0;
    if constexpr (!Isa::kSplitsLimbs) {
      int64_t sum = 0;
      for (const int64_t limb : high) sum += abs(limb) <= Block::kMaxLimb ? abs(limb) : 0;
      if (sum < Block::kMaxLimbSum) largest_kept = Block::kMaxLimb;
    }
    bool fits = true;
    for (uint32_t i = 0; i < kBlockValues; ++i) {
      if (is_usual(high[i]) || abs(int64_t{high[i]}) <= largest_kept) continue;
      fits = fits && high[i] == (x[i] + kLimbBias) >> Block::kLimbBits;
      *outliers++ = {first + i, high[i]};
      high[i] = 0;
    }
    return fits;
  }

  // These two fill a block from 32 limbs.
  NF_INLINE static void write_block(const int32_t* values, Int16Block& block) {
    I32 sums[2]{};
    I64 pairs{};
    NF_UNROLL
    for (uint32_t i = 0; i < kBlockValues; i += 2 * kStep) {
      const I32 first = load<I32>(values + i);
      const I32 second = load<I32>(values + i + kStep);
      sums[i / 16] += first;
      sums[(i + kStep) / 16] += second;
      Isa::narrow(Isa::narrow(as<I64>(first), as<I64>(second)), block.values[0] + i / 2);
      Isa::narrow(Isa::narrow(Isa::odd_lanes(first), Isa::odd_lanes(second)), block.values[1] + i / 2);
      if constexpr (Isa::kCanPair) {
        pairs += Isa::multiply32(as<I64>(first), Isa::odd_lanes(first)) +
                 Isa::multiply32(as<I64>(second), Isa::odd_lanes(second));
      }
    }
    write_sums(sums[0], sums[1], block.sums);
    if constexpr (Isa::kCanPair) {
      I64 paired{};  // lane i has the pairs of words i / 2 and i / 2 + 4
      for (uint32_t i = 0; i < kLanes<I64>; ++i) paired[i] = Int16Block::is_paired(i / 2) ? -1 : 0;
      block.pair_sum = static_cast<uint32_t>(reduce(pairs & paired, Add{}));
    }
  }

  NF_INLINE static void write_block(const int32_t* values, SplitBlock& block) {
    I32 sums[2]{};
    int16_t pairs[kBlockValues];
    NF_UNROLL
    for (uint32_t i = 0; i < kBlockValues; i += kStep) {
      const I32 biased = as<I32>(load<typename Isa::U32>(values + i) + kLimbBias) & UINT16_MAX;
      sums[i / 16] += biased;
      Isa::narrow((biased ^ kLimbBias) << 16 >> 16, pairs + i);
    }
    for (uint32_t i = 0; i < kBlockValues; ++i) {
      block.bytes[0][i] = static_cast<uint8_t>(pairs[i] >> 8);
      block.bytes[1][i] = static_cast<uint8_t>(pairs[i]);
    }
    write_sums(sums[0] - 16 / kStep * kLimbBias, sums[1] - 16 / kStep * kLimbBias, block.sums);
  }

  NF_INLINE static void write_sums(I32 first_half, I32 second_half, int32_t (&sums)[3]) {
    sums[0] = reduce(first_half, Add{});
    sums[1] = reduce(second_half, Add{});
    sums[2] = sums[0] + sums[1];
  }

  static void pack_int32(const Operands& inputs, uint32_t token, const int64_t* x, OperandInfo& operand) {
    constexpr int kLimbBits = Int32Block::kLimbBits;
    const uint32_t width = inputs.width;
    const auto sum =
        static_cast<uint64_t>(reduce_terms<Isa>(x, width, int64_t{0}, Add{}, [](auto, auto v) { return abs(v); }));
    if (inputs.form == Form::kInt32) {
      operand.l1_bound = Elementwise<Isa>::magnitudes(x, width) <= INT32_MAX ? sum : kUnfit;
      write_int32(x, width, inputs.column<Int32Block>(token), [](auto, auto v) { return v; });
      return;
    }
    operand.l1_bound = max(uint64_t{width} << kLimbBits, (sum >> kLimbBits) + width);
    write_int32(x, width, inputs.column<Int32Block>(2 * token),
                []<class L>(L, auto v) { return v - (high_limb<L, kLimbBits>(v) << kLimbBits); });
    write_int32(x, width, inputs.column<Int32Block>(2 * token + 1),
                []<class L>(L, auto v) { return high_limb<L, kLimbBits>(v); });
  }

  template <class Limb>
  NF_INLINE static void write_int32(const int64_t* x, uint32_t width, Int32Block* column, Limb limb) {
    auto* out = reinterpret_cast<int32_t*>(column);
    for_lanes<Isa>(width,
                   [=]<class L>(L lanes, size_t i) { L::narrow(limb(lanes, load<typename L::I64>(x + i)), out + i); });
    const uint32_t extra = width % Int32Block::kValues;
    if (extra == 0) return;
    int32_t* last = out + width - extra;
    copy(last, extra, last + Int32Block::kValues - extra);
    fill(last, Int32Block::kValues - extra, 0);
  }
};

}  // namespace nf::simd
