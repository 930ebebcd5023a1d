// simd/cpu.h: which instruction sets may be used.
#pragma once

#include <stdint.h>

// The families of vector sets that this build has.
#if defined(__x86_64__)
#define NF_X86
#endif
// A compiler that may use NEON anywhere has been told that the CPU has it, and that its registers are saved.
#if defined(__aarch64__) && defined(__ARM_NEON) && __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__
#define NF_NEON
#endif

namespace nf {

// Whether the build has any set but the portable one. It serves only to drop dead code: what a set can do is in its
// Kernels.
#if defined(NF_X86) || defined(NF_NEON)
inline constexpr bool kHasVectorKernels = true;
#else
inline constexpr bool kHasVectorKernels = false;
#endif

using CpuFeatures = uint32_t;
inline constexpr CpuFeatures kCpuAvx2 = 1;  // with BMI2
inline constexpr CpuFeatures kCpuAvxVnni = 2;
inline constexpr CpuFeatures kCpuAvx512Vnni = 4;  // with F, BW, DQ and VL
inline constexpr CpuFeatures kCpuNeon = 8;
inline constexpr CpuFeatures kCpuNeonDot = 16;
inline constexpr CpuFeatures kCpuZen = 32;  // AMD, whose vector adders are apart from the multipliers

// What both the CPU and the operating system support. It needs no library.
CpuFeatures detect_cpu();

}  // namespace nf
