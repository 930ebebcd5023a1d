// simd/arm/neon.cpp: the kernels for every Arm CPU with NEON, which multiply bytes in 16-bit lanes.
#include "simd/cpu.h"
#ifdef NF_NEON
#include "simd/arm/vectors_128.h"
#include "simd/vector_set.h"

namespace nf::simd {
namespace {

struct Neon : ArmVectors<Neon> {
  // `finish` first adds adjacent products in 16 bits, so an accumulator holds as many steps as in simd/x86/avx2.cpp.
  struct Int8Accumulator {
    int16x8_t low, high;
    NF_INLINE I32 finish() const { return vpaddlq_s16(vpaddq_s16(low, high)); }
  };
  static constexpr uint32_t int8_steps(int code_bits) { return max(256U >> code_bits, 2U); }
  NF_INLINE static Int8Accumulator dot_int8(Int8Accumulator accumulator, I32 codes, I32 inputs) {
    accumulator.low += vmull_s8(vget_low_s8(as<int8x16_t>(codes)), vget_low_s8(as<int8x16_t>(inputs)));
    accumulator.high += vmull_high_s8(as<int8x16_t>(codes), as<int8x16_t>(inputs));
    return accumulator;
  }
  NF_INLINE static Int8Accumulator dot_int8(Int8Accumulator accumulator, I32 codes, InputWord inputs) {
    return dot_int8(accumulator, codes, broadcast<I32>(inputs.four[inputs.lane]));
  }

  // A panel holds the first 16-bit code of every lane and then the second, so that each half of a vector meets one
  // input.
  NF_INLINE static I32 to_panel(I32 codes) {
    return as<I32>(__builtin_shufflevector(as<int16x8_t>(codes), int16x8_t{}, 0, 2, 4, 6, 1, 3, 5, 7));
  }
  NF_INLINE static I32 from_panel(I32 codes) {
    return as<I32>(__builtin_shufflevector(as<int16x8_t>(codes), int16x8_t{}, 0, 4, 1, 5, 2, 6, 3, 7));
  }
  using ArmVectors::dot_int16;
  NF_INLINE static I32 dot_int16(I32 sum, I32 panel, InputWord inputs) {
    return inputs.pick([&]<class Place>(Place) NF_INLINE_LAMBDA {
      const auto codes = as<int16x8_t>(panel);
      const auto values = as<int16x8_t>(inputs.four);
#ifdef __aarch64__
      sum = vmlal_laneq_s16(sum, vget_low_s16(codes), values, 2 * Place::kValue);
      return vmlal_high_laneq_s16(sum, codes, values, 2 * Place::kValue + 1);
#else
      const int16x4_t half = Place::kValue < 2 ? vget_low_s16(values) : vget_high_s16(values);
      sum = vmlal_lane_s16(sum, vget_low_s16(codes), half, Place::kValue % 2 * 2);
      return vmlal_lane_s16(sum, vget_high_s16(codes), half, Place::kValue % 2 * 2 + 1);
#endif
    });
  }
};

}  // namespace

NF_VECTOR_SET(Neon, "neon", kCpuNeon);

}  // namespace nf::simd
#endif
