// simd/portable.cpp: the kernels that define the answer. Their products hold any weights and inputs, so the other sets
// fall back on them for a row whose bound fails.
#include "simd/portable.h"

#include "simd/product/eight_bit.h"

namespace nf {
namespace simd {
namespace {

// One row times Q24 inputs, exactly, in Q48.
template <class Type>
Wide dot(const uint8_t* row, const int64_t* x, uint32_t columns) {
  Wide total;
  for (const int64_t* end = x + columns; x != end; row += Type::kBytes) {
    if constexpr (Type::kIsFloat) {
      total += multiply(blocks::float_weight<Type>(row), *x++);
    } else {
      Type::decode(blocks::OneRow{row}, [&](const auto& group) {
        int64_t coded = 0;  // below 2^(47 + 7 + 5)
        int64_t input_sum = 0;
        NF_UNROLL
        for (int i = 0; i < Type::kGroup; ++i) {
          coded += blocks::code_of<Type>(group, i) * x[i];
          input_sum += x[i];
        }
        total += multiply(group.scale, coded);
        if constexpr (Type::kOffset.max_factor != 0) total += multiply(group.offset, input_sum);
        x += Type::kGroup;
      });
    }
  }
  return total;
}

// The most bits that weights may have, if their sum over inputs of this L1 norm is to fit 62.
int32_t weight_bits_for(uint64_t l1_bound) { return min(61 - bit_width(l1_bound), 31); }

void write_words(const int64_t* x, uint32_t width, WordsHeader* header) {
  auto* values = reinterpret_cast<int32_t*>(header + 1);
  uint64_t l1_bound = width;
  int32_t too_wide = 0;
  for (uint32_t i = 0; i < width; ++i) {
    const auto low = static_cast<int32_t>(x[i]);
    too_wide |= excess(x[i]);
    l1_bound += as<uint32_t>(low ^ low >> 31);  // at most 1 below the magnitude
    values[i] = low;
  }
  *header = {too_wide != 0 ? -1 : weight_bits_for(l1_bound), 0};
  if (width % kBlockValues != 0) return;  // so the weights are floats
  auto* sum = reinterpret_cast<int64_t*>(values + width);
  for (uint32_t first = 0; first < width; first += kSummedValues) {
    int64_t total = 0;
    for (const int32_t value : Span(values + first, kSummedValues)) total += value;
    *sum++ = total;
  }
}

// Writes one block of a vector, and returns the place of the next.
CodeBlock* write_codes(const int32_t (&codes)[kBlockValues], int32_t multiplier, Span<const Outlier> outliers,
                       bool is_last, CodeBlock* block) {
  int32_t sums[2]{};
  for (uint32_t i = 0; i < kBlockValues; i += 4) {
    int16_t* four = block->codes + CodeBlock::slot(i);
#pragma GCC unroll 4
    for (uint32_t j = 0; j < 4; ++j) four[CodeBlock::slot(j)] = static_cast<int16_t>(codes[i + j]);
    sums[i / 16] += codes[i] + codes[i + 1] + codes[i + 2] + codes[i + 3];
  }
  block->multiplier = multiplier;
  block->packed = CodeBlock::pack(is_last, static_cast<uint32_t>(outliers.size()), sums[0], sums[0] + sums[1]);
  auto* next = reinterpret_cast<Outlier*>(block + 1);
  for (const Outlier& outlier : outliers) *next++ = {outlier.index % kBlockValues, outlier.value};
  return reinterpret_cast<CodeBlock*>(next);
}

// Applies the 8-bit rule, and writes the result in Q24 and, unless `header` is null, in words.
void write_rounded(const int64_t* x, const Operands& inputs, int32_t* scratch, int64_t* out, WordsHeader* header) {
  const EightBitVector<Scalar> vector(x, inputs.width, inputs.most_outliers, scratch);
  const int32_t unit = int32_t{1} << vector.exponent;
  uint64_t l1_bound = eight_bit_l1_bound(inputs.width);
  CodeBlock* block = header != nullptr ? reinterpret_cast<CodeBlock*>(header + 1) : nullptr;
  const Outlier* outlier = vector.outliers;
  for (uint32_t index = 0; index < vector.chunks; ++index) {
    int32_t codes[kBlockValues];
    const int32_t multiplier = vector.encode(index, codes);
    int64_t* next = out + size_t{index} * kBlockValues;
    for (const int32_t code : codes) *next++ = int64_t{code * multiplier} * unit;
    const Outlier* const first = outlier;
    for (; outlier != vector.outliers + vector.outlier_count && outlier->index / kBlockValues == index; ++outlier) {
      out[outlier->index] = int64_t{outlier->value} * unit;
      l1_bound += magnitude(outlier->value);
    }
    if (block == nullptr) continue;
    block = write_codes(codes, multiplier, {first, static_cast<size_t>(outlier - first)}, index + 1 == vector.chunks,
                        block);
  }
  if (header != nullptr) *header = {weight_bits_for(l1_bound), vector.exponent};
}

constexpr HalfLines half_lines() {
  HalfLines lines{};
  for (uint32_t i = 0; i < 64; ++i) {
    const auto at = [](uint32_t bits) { return static_cast<uint32_t>(kFloat16.decode(bits).to_fixed(kFractionBits)); };
    const uint32_t step = at((i << 10) + 1) - at(i << 10);
    lines.by_top_bits[i][0] = as<int32_t>(step);
    lines.by_top_bits[i][1] = as<int32_t>(at(i << 10) - (i << 10) * step);
  }
  return lines;
}

}  // namespace

constexpr HalfLines kHalfLines = half_lines();

Form scalar_form_for(const Matrix& matrix, Precision precision) {
  return precision == Precision::kEightBit && type_info(matrix.type).quantised() ? Form::kQ24Rounded : Form::kQ24;
}

void scalar_prepare(const Operands& inputs, uint32_t token, const int64_t* x, int32_t* scratch) {
  auto* header = inputs.words != nullptr ? reinterpret_cast<WordsHeader*>(inputs.words_of(token)) : nullptr;
  if (inputs.form == Form::kQ24Rounded) {
    write_rounded(x, inputs, scratch, inputs.values(token), header);
  } else if (header != nullptr) {
    write_words(x, inputs.width, header);
  }
}

void multiply_in_128_bits(const Product& product, uint32_t token) {
  const Matrix& matrix = product.matrix;
  const int64_t* x = product.inputs->values(product.input(token));
  int64_t* out = product.out + product.result(token) * product.stride;
  decltype(&dot<blocks::F32>) row_dot = nullptr;
  blocks::Types::visit(matrix.type, [&]<class Type>(Type) { row_dot = dot<Type>; });
  for (uint32_t row = 0; row < matrix.rows && row_dot != nullptr; ++row)
    out[row] = round_shift_saturating(row_dot(matrix.row(row), x, matrix.columns), product.shift);
}

}  // namespace simd

constexpr Kernels kPortableKernels = simd::scalar_set<simd::PortableDots>("portable");

}  // namespace nf
