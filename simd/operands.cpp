// simd/operands.cpp: the room that each form takes, and the bound that makes it safe.
#include "simd/operands.h"

#include "fixedpoint/wide.h"

namespace nf {

void Operands::plan(Form wanted, uint32_t batch, uint32_t most_width, Arena& arena) {
  form = wanted;
  width = most_width;
  if (form == Form::kPlain) return;
  const uint64_t columns = uint64_t{batch} * limbs(form);
  if (form == Form::kPlainRounded) {
    blocks = arena.take<int64_t>(columns * width).data();
    return;
  }
  if (form == Form::kBytes) {
    blocks = arena.take<ByteBlock>(columns * blocks_per_column<ByteBlock>()).data();
  } else if (form == Form::kWordLimbs) {
    blocks = arena.take<WordBlock>(columns * blocks_per_column<WordBlock>()).data();
  } else {
    blocks = arena.take<LongBlock>(columns * blocks_per_column<LongBlock>()).data();
  }
  tokens = arena.take<Operand>(batch).data();
  spills = arena.take<Spill>(uint64_t{batch} * most_spills(form, width)).data();
}

// Sums wrap, so only a column's total has to fit, and that is at most the largest weight times the column's `weight`.
bool Operands::fit(const Matrix& matrix, uint32_t count) const {
  if (form == Form::kPlain || form == Form::kPlainRounded) return true;
  for (uint32_t token = 0; token < count; ++token) {
    const uint64_t weight = tokens[token].weight;
    if (weight == kUnfit || bit_width(multiply_unsigned(weight, matrix.bound)) > 62) return false;
  }
  return true;
}

}  // namespace nf
