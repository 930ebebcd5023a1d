// simd/product/operands.cpp: the room that each form takes, and the bound that makes it safe.
#include "simd/product/operands.h"

#include "fixedpoint/wide.h"

namespace nf {

void Operands::plan(Form wanted, Span<const Extent> extents, Arena& arena) {
  form = wanted;
  if (form == Form::kPlain) return;
  const bool plain = !kHasVectorKernels || form == Form::kPlainRounded;
  uint64_t bytes = 0;
  uint64_t vectors = 0;
  uint64_t spill_count = 0;
  for (const Extent& extent : extents) {
    width = extent.width;
    const uint64_t column = plain                      ? width * sizeof(int64_t)
                            : form == Form::kBytes     ? blocks_per_column<ByteBlock>() * sizeof(ByteBlock)
                            : form <= Form::kWordLimbs ? blocks_per_column<WordBlock>() * sizeof(WordBlock)
                                                       : blocks_per_column<LongBlock>() * sizeof(LongBlock);
    const uint64_t columns =
        form == Form::kWords ? round_up<uint64_t>(extent.vectors, 2) : extent.vectors * limbs(form);
    bytes = max(bytes, columns * column);
    vectors = max(vectors, extent.vectors);
    spill_count = max(spill_count, extent.vectors * most_spills(form, width));
  }
  blocks = arena.take<uint8_t>(bytes).data();
  if (plain) return;
  tokens = arena.take<Operand>(vectors).data();
  spills = arena.take<Spill>(spill_count).data();
}

// Sums wrap, so only a column's total has to fit, and that is at most the largest weight times the column's `weight`.
bool Operands::fit(const Matrix& matrix, uint32_t count) const {
  if (!kHasVectorKernels || form == Form::kPlain || form == Form::kPlainRounded) return true;
  for (uint32_t token = 0; token < count; ++token) {
    const uint64_t weight = tokens[token].weight;
    if (weight == kUnfit || bit_width(multiply_unsigned(weight, matrix.bound)) > 62) return false;
  }
  return true;
}

}  // namespace nf
