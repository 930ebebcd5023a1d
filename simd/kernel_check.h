// simd/kernel_check.h: keeps a kernel set from being chosen if this CPU, its emulator or the compiler gets it wrong.
#pragma once

#include "simd/kernels.h"

namespace nf {

// The first of `sets` that this CPU runs and that gives the portable set's bits on a few small inputs, or else the
// portable set.
const Kernels& first_correct_kernels(Span<const Kernels* const> sets, CpuFeatures cpu);

}  // namespace nf
