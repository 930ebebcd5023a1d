// simd/arm/dsp.h: whether the build has the set for the DSP extension of the Cortex-M4, M7 and M33.
#pragma once

#include "simd/kernels.h"

// The compiler has been told what the CPU has, so nothing is asked at run time. Blocks in a file are not aligned.
#if defined(NF_SMALL_CPU) && defined(__thumb2__) && defined(__ARM_FEATURE_SIMD32) && \
    defined(__ARM_FEATURE_UNALIGNED) && __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__
#define NF_DSP

namespace nf::simd {

extern const Kernels kDspKernels;

}  // namespace nf::simd
#endif
