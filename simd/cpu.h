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
#define NF_NEON_64
#endif
// Compilers for 32-bit Linux seldom assume NEON, but Linux can be asked. cmake/flags.cmake defines NF_LINUX_PROCESS.
#if defined(__ARMEL__) && defined(__ARM_FP) && __ARM_ARCH_PROFILE == 'A' && \
    (defined(__ARM_NEON) || defined(NF_LINUX_PROCESS))
#define NF_NEON
#endif
// An engine without SIMD refuses the whole module, so there is nothing to detect.
#if defined(__wasm_simd128__)
#define NF_WASM_SIMD
#endif

namespace nf {

// Whether the build has any set but the portable one. It serves only to drop dead code: what a set can do is in its
// Kernels.
#if defined(NF_X86) || defined(NF_NEON) || defined(NF_WASM_SIMD)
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
inline constexpr CpuFeatures kCpuZen = 32;    // AMD, whose vector adders are apart from the multipliers
inline constexpr CpuFeatures kCpuSse41 = 64;  // with SSSE3
inline constexpr CpuFeatures kCpuNeonI8mm = 128;

// What both the CPU and the operating system support. It needs no library.
CpuFeatures detect_cpu();

}  // namespace nf
