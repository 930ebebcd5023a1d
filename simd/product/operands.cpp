// simd/product/operands.cpp: the room that each form takes, and the bound that makes it safe.
#include "simd/product/operands.h"

#include "fixedpoint/wide.h"

namespace nf {

void Operands::plan(Form wanted, Span<const Extent> extents, Arena& arena) {
  form = wanted;
  if (form == Form::kQ24) return;
  const bool unpacked = !kHasVectorKernels || form == Form::kQ24Rounded;
  uint64_t bytes = 0;
  uint64_t vectors = 0;
  uint64_t outlier_count = 0;
  for (const Extent& extent : extents) {
    width = extent.width;
    const uint64_t column = unpacked                    ? width * sizeof(int64_t)
                            : form == Form::kInt8       ? blocks_per_column<Int8Block>() * sizeof(Int8Block)
                            : form <= Form::kInt16Limbs ? blocks_per_column<Int16Block>() * sizeof(Int16Block)
                                                        : blocks_per_column<Int32Block>() * sizeof(Int32Block);
    const uint64_t columns =
        form == Form::kInt16 ? round_up<uint64_t>(extent.vectors, 2) : extent.vectors * limbs(form);
    bytes = max(bytes, columns * column);
    vectors = max(vectors, extent.vectors);
    outlier_count = max(outlier_count, extent.vectors * max_outliers(form, width));
  }
  blocks = arena.take<uint8_t>(bytes).data();
  if (unpacked) return;
  tokens = arena.take<OperandInfo>(vectors).data();
  outliers = arena.take<Outlier>(outlier_count).data();
}

// A weight must fit a 32-bit lane, and a float needs a bit to spare for its rounding. Sums may wrap, so only the total
// for a row and a column has to fit 64 bits. It is at most the largest weight times the L1 norm of the column.
bool Operands::fits(uint64_t bound, uint32_t vector) const {
  const uint64_t l1_bound = tokens[vector].l1_bound;
  return bit_width(bound) <= (form >= Form::kInt32 ? 30 : 31) && l1_bound != kUnfit &&
         bit_width(multiply_unsigned(l1_bound, bound)) <= 62;
}

bool Operands::all_fit(uint64_t bound, uint32_t count) const {
  if (!kHasVectorKernels || form == Form::kQ24 || form == Form::kQ24Rounded) return true;
  for (uint32_t vector = 0; vector < count; ++vector) {
    if (!fits(bound, vector)) return false;
  }
  return true;
}

}  // namespace nf
