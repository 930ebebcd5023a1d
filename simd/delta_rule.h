// simd/delta_rule.h: the pass of simd/delta_step.h, written once for every instruction set.
#pragma once

#include "simd/delta_step.h"
#include "simd/primitives.h"

namespace nf::simd {

template <class Isa>
class DeltaRule {
 public:
  // Returns the bitwise OR of each new |code|.
  static uint32_t step(const DeltaStep& step) {
    uint32_t magnitudes = 0;
    for_runs<kDepth>(step.size / kWidth, [&]<uint32_t Depth>(Constant<Depth>, uint32_t first) {
      magnitudes |= step_columns<Depth>(step, first * kWidth);
    });
    return magnitudes;
  }

 private:
  using I64 = typename Isa::I64;
  using I32 = typename Isa::I32;
  static constexpr uint32_t kWidth = kLanes<I64>;
  static constexpr uint32_t kDepth = kWidth == 1 ? 1 : 2;  // vectors of columns at a time

  // Only the low half of a lane is read after a shift, so none needs a sign.
  template <uint32_t Depth>
  static uint32_t step_columns(const DeltaStep step, uint32_t first) {
    const auto spread = [](int64_t x) NF_INLINE_LAMBDA { return Isa::broadcast_low(static_cast<int32_t>(x)); };
    const I64 decay = spread(step.decay);
    const int64_t half = int64_t{1} << step.dropped >> 1;
    size_t starts[Depth];
    I64 changes[Depth];
    I64 sums[2][Depth]{};
    I32 magnitudes{};
    for (size_t v = 0; v < Depth; ++v) {
      starts[v] = DeltaStep::word_of(step.size, 0, first + v * kWidth);
      changes[v] = load<I64>(step.change + first + v * kWidth);
    }
    for (size_t row = 0; row < step.size; row += 2) {
      const I64 keys[] = {spread(step.key[row]), spread(step.key[row + 1])};
      const I64 probes[][2] = {{spread(step.probes[0][row]), spread(step.probes[0][row + 1])},
                               {spread(step.probes[1][row]), spread(step.probes[1][row + 1])}};
      NF_UNROLL
      for (size_t v = 0; v < Depth; ++v) {
        const size_t at = starts[v] + row * (DeltaStep::kPanel / 2);
        const auto renew = [&](I64 codes, size_t i) NF_INLINE_LAMBDA {
          const I64 sum = Isa::multiply32(codes, decay) + Isa::multiply32(changes[v], keys[i]) + half;
          codes = shift_in_zeros<Isa>(sum, step.dropped);
          sums[0][v] += Isa::multiply32(codes, probes[0][i]);
          sums[1][v] += Isa::multiply32(codes, probes[1][i]);
          return codes;
        };
        const I64 old = load<I64>(step.from + at);
        const I64 even = renew(old, 0);
        const I64 odd = renew(shift_in_zeros<Isa>(old, 32), 1);
        const I64 words = (even & 0xFFFFFFFF) | odd << 32;
        store(step.to + at, words);
        if constexpr (kIsVector<I64>) {
          magnitudes |= abs(as<I32>(words));
        } else {
          magnitudes |= abs(static_cast<int32_t>(even)) | abs(static_cast<int32_t>(odd));
        }
      }
    }
    for (size_t n = 0; n < 2; ++n) {
      for (size_t v = 0; v < Depth; ++v) store(step.sums[n] + first + v * kWidth, sums[n][v]);
    }
    return static_cast<uint32_t>(reduce(magnitudes, Or{}));
  }
};

}  // namespace nf::simd
