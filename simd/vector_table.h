// simd/vector_table.h: the table of kernels for an instruction set that has vectors.
#pragma once

#include "simd/kernel_set.h"
#include "simd/probes.h"
#include "simd/product/prepare.h"

namespace nf::simd {

// Rows in a panel: two vectors, with a row in each lane.
template <class Isa>
inline constexpr uint32_t kRowTile = 2 * kLanes<typename Isa::I32>;

// A matrix that is smaller than a tile takes the portable path.
template <class Isa>
Form vector_form_for(const Matrix& matrix, Precision precision) {
  const bool quantised = type_info(matrix.type).quantised();
  if (matrix.rows < kRowTile<Isa> || matrix.columns < Int32Block::kValues)
    return kPortableKernels.form_for(matrix, precision);
  if (!quantised) return Form::kInt32;
  if (precision == Precision::kEightBit) return Form::kInt8;
  return precision == Precision::kApproximate && matrix.bound <= INT32_MAX ? Form::kInt16 : Form::kInt16Limbs;
}

// `Isa` only keeps this function local to the set's file.
template <class Isa, const auto&... Lists>
void vector_multiply(const Product& product) {
  const Form form = product.inputs->form;
  if (form == Form::kQ24 || form == Form::kQ24Rounded) {
    kPortableKernels.multiply(product);
  } else {
    (Lists.multiply(product), ...);
  }
}

// `Lists` are ProductKernels that cover each tensor type once.
template <VectorPrimitives Isa, const auto&... Lists>
constexpr Kernels vector_table(const char* name, CpuFeatures needs) {
  Kernels kernels{};
  kernels.name = name;
  kernels.needs = needs;
  kernels.row_tile = kRowTile<Isa>;
  kernels.panel_bytes_per_column = kRowTile<Isa> * sizeof(int32_t);
  kernels.max_queries = Attention::kMaxQueries;
  kernels.packs_inputs = true;
  kernels.approximate_head = Isa::kApproximateHead;
  kernels.extra_token_percent = {Isa::kExtraTokenPercentLossless, Isa::kExtraTokenPercentEightBit};
  kernels.form_for = vector_form_for<Isa>;
  kernels.prepare = Prepare<Isa>::prepare;
  kernels.multiply = vector_multiply<Isa, Lists...>;
  kernels.probes = Probes<Isa>::kTable;
  return with_shared_loops<Isa>(kernels);
}

}  // namespace nf::simd
