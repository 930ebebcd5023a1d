// simd/portable.h: fills the table of a set without vectors.
#pragma once

#include "simd/kernel_set.h"
#include "simd/portable_products.h"

namespace nf::simd {

Form scalar_form_for(const Matrix& matrix, Precision precision);
void scalar_prepare(const Operands& inputs, uint32_t token, const int64_t* x, int32_t* scratch);

// All such sets take the same memory, so the host can size the arenas of any microcontroller.
template <class Dots>
constexpr Kernels scalar_set(const char* name) {
  Kernels kernels{};
  kernels.name = name;
  kernels.row_tile = 1;
  kernels.max_queries = 1;
  kernels.extra_token_percent = {101, 101};  // each token decodes the weights again, so a batch saves nothing
  kernels.form_for = scalar_form_for;
  kernels.prepare = scalar_prepare;
  kernels.multiply = WordProducts<Dots>::multiply;
  kernels.panel_bytes = [](uint32_t /*columns*/, uint64_t /*tokens*/) { return uint64_t{0}; };
  return with_shared_loops<Scalar>(kernels);
}

}  // namespace nf::simd
