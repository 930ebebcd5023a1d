// simd/arm/neon_32.h: the AArch64 intrinsics that the NEON set uses, for 32-bit Arm. There a 128-bit register is two
// 64-bit ones, so taking a half is free.
#pragma once

#include <arm_neon.h>

#include "fixedpoint/one_lane.h"

namespace nf::simd {

NF_INLINE int16x8_t vmull_high_s8(int8x16_t a, int8x16_t b) { return vmull_s8(vget_high_s8(a), vget_high_s8(b)); }
NF_INLINE int32x4_t vmlal_high_s16(int32x4_t sum, int16x8_t a, int16x8_t b) {
  return vmlal_s16(sum, vget_high_s16(a), vget_high_s16(b));
}
NF_INLINE int64x2_t vmlal_high_s32(int64x2_t sum, int32x4_t a, int32x4_t b) {
  return vmlal_s32(sum, vget_high_s32(a), vget_high_s32(b));
}

NF_INLINE int16x8_t vpaddq_s16(int16x8_t a, int16x8_t b) {
  return vcombine_s16(vpadd_s16(vget_low_s16(a), vget_high_s16(a)), vpadd_s16(vget_low_s16(b), vget_high_s16(b)));
}
NF_INLINE int32x4_t vpaddq_s32(int32x4_t a, int32x4_t b) {
  return vcombine_s32(vpadd_s32(vget_low_s32(a), vget_high_s32(a)), vpadd_s32(vget_low_s32(b), vget_high_s32(b)));
}
NF_INLINE uint32x4_t vpmaxq_u32(uint32x4_t a, uint32x4_t b) {
  return vcombine_u32(vpmax_u32(vget_low_u32(a), vget_high_u32(a)), vpmax_u32(vget_low_u32(b), vget_high_u32(b)));
}

NF_INLINE uint8x16_t vqtbl1q_u8(uint8x16_t table, uint8x16_t picks) {
  const uint8x8x2_t halves{{vget_low_u8(table), vget_high_u8(table)}};
  return vcombine_u8(vtbl2_u8(halves, vget_low_u8(picks)), vtbl2_u8(halves, vget_high_u8(picks)));
}

}  // namespace nf::simd
