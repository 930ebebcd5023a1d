// simd/vector_set.h: all the shared loops, for an instruction set that has vectors.
#pragma once

#include "simd/kernel_set.h"
#include "simd/probes.h"
#include "simd/product/prepare.h"
#include "simd/product/products.h"

namespace nf::simd {

template <class Isa>
constexpr Kernels vector_set(const char* name, CpuFeatures needs) {
  return kernel_set<Isa, Prepare<Isa>, Products<Isa>>(name, needs, Probes<Isa>::kTable);
}

}  // namespace nf::simd
