// simd/vector_table.h: the table of kernels for an instruction set that has vectors.
#pragma once

#include "simd/kernel_set.h"
#include "simd/probes.h"
#include "simd/product/prepare.h"

namespace nf::simd {

// Rows in a panel: two vectors, with a row in each lane.
template <class Isa>
inline constexpr uint32_t kRowTile = 2 * kLanes<typename Isa::I32>;

// A matrix that is smaller than half a tile takes the portable path.
template <class Isa>
Form vector_form_for(const Matrix& matrix, Precision precision) {
  const bool quantised = type_info(matrix.type).quantised();
  if (matrix.rows < kRowTile<Isa> / 2 || matrix.columns < Int32Block::kValues)
    return kPortableKernels.form_for(matrix, precision);
  if (!quantised) return Form::kInt32;
  if (precision == Precision::kEightBit) return Form::kInt8;
  return precision == Precision::kApproximate && matrix.bound <= INT32_MAX ? Form::kInt16 : Form::kInt16Limbs;
}

// The larger of a panel of whole rows of floats and a folded one, with the totals and the cursor of each token.
template <class Isa>
uint64_t vector_panel_bytes(uint32_t columns, uint64_t tokens) {
  if (tokens <= 1) return 0;
  const bool folds = columns >= kStripColumns;
  const uint64_t row_bytes = (folds ? Isa::kFoldedRowVectors : 2) * sizeof(typename Isa::I32);  // one value of each
  const uint64_t whole_rows = uint64_t{round_up(columns, Int32Block::kValues)} * kRowTile<Isa> * sizeof(int32_t);
  const uint64_t folded = folds ? row_bytes * kPanelBlockVectors * (kStripColumns / kBlockValues) : 0;
  return max(whole_rows, folded) + min<uint64_t>(tokens, kPanelTokens) * (4 * row_bytes + kPanelCursorBytes);
}

// `Isa` only keeps this function local to the set's file.
template <class Isa, const auto&... Lists>
void vector_multiply(const Product& product) {
  const Form form = product.inputs->form;
  if (form == Form::kQ24 || form == Form::kQ24Rounded) {
    kPortableKernels.multiply(product);
  } else if (product.matrix.rows < kRowTile<Isa> && product.tokens > 1) {  // too few for a panel
    for (uint32_t token = 0; token < product.tokens; ++token) {
      const uint32_t result = product.result(token);
      Product one = product;
      one.tokens = 1, one.results = &result;
      (Lists.multiply(one), ...);
    }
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
  kernels.max_queries = Attention::kMaxQueries;
  kernels.packs_inputs = true;
  kernels.winograd_cpus = Isa::kCanPair ? kCpuZen : 0;
  kernels.approximate_head = Isa::kApproximateHead;
  kernels.extra_token_percent = {Isa::kExtraTokenPercentLossless, Isa::kExtraTokenPercentEightBit};
  kernels.form_for = vector_form_for<Isa>;
  kernels.prepare = Prepare<Isa>::prepare;
  kernels.multiply = vector_multiply<Isa, Lists...>;
  kernels.panel_bytes = vector_panel_bytes<Isa>;
  kernels.probes = Probes<Isa>::kTable;
  return with_shared_loops<Isa>(kernels);
}

}  // namespace nf::simd
