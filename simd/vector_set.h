// simd/vector_set.h: all the shared loops, for an instruction set that has vectors.
#pragma once

#include "simd/kernel_set.h"
#include "simd/probes.h"
#include "simd/product/prepare.h"
#include "simd/product/products.h"

namespace nf::simd {

template <VectorPrimitives Isa>
constexpr Kernels vector_set(const char* name, CpuFeatures needs) {
  Kernels kernels{};
  kernels.name = name;
  kernels.needs = needs;
  kernels.row_tile = Products<Isa>::kRowTile;
  kernels.panel_bytes_per_column = Products<Isa>::kPanelBytesPerColumn;
  kernels.max_queries = Attention::kMostQueries;
  kernels.packs_inputs = true;
  kernels.rough_head = Products<Isa>::kRoughHead;
  kernels.extra_token_percent = {Isa::kExtraTokenPercentLossless, Isa::kExtraTokenPercentEightBit};
  kernels.form_for = Products<Isa>::form_for;
  kernels.prepare = Prepare<Isa>::prepare;
  kernels.multiply = Products<Isa>::multiply;
  kernels.probes = Probes<Isa>::kTable;
  return with_shared_loops<Isa>(kernels);
}

}  // namespace nf::simd
