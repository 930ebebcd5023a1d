// simd/cpu.h: which instruction sets may be used.
#pragma once

#include <stdint.h>

namespace nf {

using CpuFeatures = uint32_t;
inline constexpr CpuFeatures kCpuAvx2 = 1;  // with BMI2
inline constexpr CpuFeatures kCpuAvxVnni = 2;
inline constexpr CpuFeatures kCpuAvx512Vnni = 4;  // with F, BW, DQ and VL

// What both the CPU and the operating system support. It needs no library.
CpuFeatures detect_cpu();

}  // namespace nf
