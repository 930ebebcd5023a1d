// simd/neon.cpp: the kernels for every 64-bit Arm CPU, which multiply bytes in 16-bit lanes.
#include "simd/cpu.h"
#ifdef NF_NEON
#include "simd/arm_128.h"
#include "simd/vector_set.h"

namespace nf::simd {
namespace {

struct Neon : ArmVectors<Neon> {
  // Closing a chain first adds adjacent products in 16 bits, so it may be just as long as one of simd/avx2.cpp.
  struct ByteSums {
    int16x8_t low, high;
    NF_INLINE I32 closed() const { return vpaddlq_s16(vpaddq_s16(low, high)); }
  };
  static constexpr uint32_t byte_chain(int code_bits) { return max(256U >> code_bits, 2U); }
  NF_INLINE static ByteSums dot_bytes(ByteSums chain, I32 codes, I32 inputs) {
    chain.low += vmull_s8(vget_low_s8(as<int8x16_t>(codes)), vget_low_s8(as<int8x16_t>(inputs)));
    chain.high += vmull_high_s8(as<int8x16_t>(codes), as<int8x16_t>(inputs));
    return chain;
  }
};

}  // namespace

extern constexpr Kernels kNeonKernels = vector_set<Neon>("neon", kCpuNeon);

}  // namespace nf::simd
#endif
