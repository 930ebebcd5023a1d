// simd/prepare.h: writes a vector in each of the SIMD forms of simd/operands.h.
#pragma once

#include "simd/eight_bit.h"
#include "simd/kernels.h"

namespace nf::simd {

template <class Isa>
class Prepare {
 public:
  static void prepare(const Operands& inputs, uint32_t token, const int64_t* x, int32_t* scratch) {
    if (inputs.form == Form::kPlainRounded) {
      kPortableKernels.prepare(inputs, token, x, scratch);
      return;
    }
    Operand& operand = inputs.tokens[token];
    Spill* spills = inputs.spills + size_t{token} * Operands::most_spills(inputs.form, inputs.width);
    operand = {.weight = uint64_t{inputs.width} << (kLimbBits - 1), .spills = spills, .exponent = 0};
    Spill* end = spills;
    if (inputs.form == Form::kBytes) {
      end = bytes(x, inputs.width, scratch, inputs.column<ByteChunk<kStep>>(token), operand);
    } else if (inputs.form == Form::kWordLimbs) {
      end = word_limbs(x, inputs.width, inputs.column<WordBlock>(2 * token), spills);
    } else {
      longs(inputs, token, x, operand);
    }
    for (const Spill* spill = spills; spill != end && operand.weight != kUnfit; ++spill) {
      operand.weight += magnitude(spill->value);
    }
    *end = {UINT32_MAX, 0};
  }

 private:
  using I32 = typename Isa::I32;
  using I64 = typename Isa::I64;
  static constexpr uint32_t kStep = kLanes<I32>;

  static Spill* bytes(const int64_t* x, uint32_t width, int32_t* scratch, ByteChunk<kStep>* column, Operand& operand) {
    const EightBitVector<Isa> vector(x, width, scratch);
    for (uint32_t index = 0; index < vector.chunks; ++index) {
      ByteChunk<kStep>& chunk = column[index];
      I32 sums[2]{};
      vector.for_codes(index, [&](uint32_t eighth, const I32(&c)[8], I32 multiplier) {
        const auto cell = [](const I32* four) {
          return (four[0] & 255) | (four[1] & 255) << 8 | (four[2] & 255) << 16 | four[3] << 24;
        };
        const I32 low = c[0] + c[1] + c[4] + c[5];
        const I32 high = c[2] + c[3] + c[6] + c[7];
        store(chunk.codes[2 * eighth], cell(c));
        store(chunk.codes[2 * eighth + 1], cell(c + 4));
        store(chunk.starts[eighth], (-low << 7 & 0xFFFF) | -high << 23);
        sums[eighth / 2] += low + high;
        if (eighth < 3) return;
        store(chunk.sums[0], sums[0] * multiplier);
        store(chunk.sums[1], sums[1] * multiplier);
        store(chunk.sums[2], (sums[0] + sums[1]) * multiplier);
        store(chunk.multiplier, multiplier * Isa::kMultiplierCopies);
      });
    }
    operand.weight = uint64_t{width} << kEightBitValueBits;
    operand.exponent = vector.exponent;
    if (vector.exponent > kFractionBits) operand.weight = kUnfit;
    copy(vector.spills, vector.spill_count, operand.spills);
    return operand.spills + vector.spill_count;
  }

  // x = low + high * 2^16, with the low limb within ±2^15. The high one is the low half of the result.
  template <class L, class V>
  NF_INLINE static V high_limb(V x) {
    return shift_in_zeros<L>(x + (1 << (kLimbBits - 1)), kLimbBits);
  }

  static Spill* word_limbs(const int64_t* x, uint32_t width, WordBlock* low_column, Spill* spills) {
    WordBlock* high_column = low_column + width / kBlockValues;
    for (uint32_t index = 0; index < width / kBlockValues; ++index, x += kBlockValues) {
      int32_t low[kBlockValues];
      int32_t high[kBlockValues];
      I32 beyond{};
      NF_UNROLL
      for (uint32_t i = 0; i < kBlockValues; i += kStep) {
        const I32 limbs = load_narrowed<Isa>(x + i, [](I64 value) { return high_limb<Isa>(value); });
        store(low + i, load_narrowed<Isa>(x + i, [](I64 value) { return value; }));
        store(high + i, limbs);
        beyond |= limbs - INT16_MIN;
      }
      if (Isa::any(beyond & ~UINT16_MAX)) [[unlikely]] {
        for (uint32_t i = 0; i < kBlockValues; ++i) {
          if (high[i] == static_cast<int16_t>(high[i])) continue;
          *spills++ = {index * kBlockValues + i, high[i]};
          high[i] = 0;
        }
      }
      write_low_halves(low, low_column[index]);
      write_low_halves(high, high_column[index]);
    }
    return spills;
  }

  NF_INLINE static void write_low_halves(const int32_t* values, WordBlock& block) {
    I32 sums[2]{};
    NF_UNROLL
    for (uint32_t i = 0; i < kBlockValues; i += kStep) {
      const I32 words = load<I32>(values + i) << 16 >> 16;
      sums[i / 16] += words;
      Isa::narrow(Isa::swap_middles(words), block.values + i);
    }
    block.sums[0] = reduce(sums[0], Add{});
    block.sums[1] = reduce(sums[1], Add{});
    block.sums[2] = block.sums[0] + block.sums[1];
  }

  static void longs(const Operands& inputs, uint32_t token, const int64_t* x, Operand& operand) {
    const uint32_t width = inputs.width;
    const auto sum =
        static_cast<uint64_t>(reduce_terms<Isa>(x, width, int64_t{0}, Add{}, [](auto, auto v) { return abs(v); }));
    if (inputs.form == Form::kLongs) {
      operand.weight = Elementwise<Isa>::magnitudes(x, width) <= INT32_MAX ? sum : kUnfit;
      write_longs(x, width, inputs.column<LongBlock>(token), [](auto, auto v) { return v; });
      return;
    }
    operand.weight = max(operand.weight, (sum >> kLimbBits) + width);
    write_longs(x, width, inputs.column<LongBlock>(2 * token),
                []<class L>(L, auto v) { return v - (high_limb<L>(v) << kLimbBits); });
    write_longs(x, width, inputs.column<LongBlock>(2 * token + 1), []<class L>(L, auto v) { return high_limb<L>(v); });
  }

  template <class Limb>
  NF_INLINE static void write_longs(const int64_t* x, uint32_t width, LongBlock* column, Limb limb) {
    auto* out = reinterpret_cast<int32_t*>(column);
    for_lanes<Isa>(width,
                   [=]<class L>(L lanes, size_t i) { L::narrow(limb(lanes, load<typename L::I64>(x + i)), out + i); });
    const uint32_t extra = width % LongBlock::kValues;
    if (extra == 0) return;
    int32_t* last = out + width - extra;
    copy(last, extra, last + LongBlock::kValues - extra);
    fill(last, LongBlock::kValues - extra, 0);
  }
};

}  // namespace nf::simd
