// simd/portable.cpp: the kernels that define the answer. Their products hold any weights and inputs, so the other sets
// fall back on them when a bound fails.
#include "gguf/one_row.h"
#include "simd/eight_bit.h"
#include "simd/kernel_set.h"

namespace nf {
namespace {

template <class Type>
Wide dot(const uint8_t* row, const int64_t* x, uint32_t columns) {
  Wide total;
  for (const int64_t* end = x + columns; x != end; row += Type::kBytes) {
    if constexpr (Type::kIsFloat) {
      total += multiply(blocks::float_weight<Type>(row), *x++);
    } else {
      Type::decode(blocks::OneRow{row}, [&](const auto& group) {
        int64_t coded = 0;  // below 2^(47 + 7 + 5)
        int64_t plain = 0;
        NF_UNROLL
        for (int i = 0; i < Type::kGroup; ++i) {
          coded += blocks::code_of<Type>(group, i) * x[i];
          plain += x[i];
        }
        total += multiply(group.scale, coded);
        if constexpr (Type::kOffset.reach != 0) total += multiply(group.offset, plain);
        x += Type::kGroup;
      });
    }
  }
  return total;
}

struct PlainProducts {
  static constexpr uint32_t kRowTile = 1;
  static constexpr bool kCoarseHead = false;
  static constexpr uint32_t kPanelBytesPerColumn = 0;

  static Form form_for(const Matrix& matrix, Precision precision) {
    return precision == Precision::kEightBit && type_info(matrix.type).quantised() ? Form::kPlainRounded : Form::kPlain;
  }

  static void prepare(const Operands& inputs, uint32_t token, const int64_t* x, int32_t* scratch) {
    int64_t* out = static_cast<int64_t*>(inputs.blocks) + size_t{token} * inputs.stride;
    const simd::EightBitVector<Scalar> vector(x, inputs.width, scratch);
    for (uint32_t block = 0; block < vector.chunks; ++block) {
      int32_t codes[kBlockValues];
      const int64_t step = int64_t{vector.encode(block, codes)} << vector.exponent;
      for (size_t i = 0; i < kBlockValues; ++i) out[size_t{block} * kBlockValues + i] = codes[i] * step;
    }
    for (const Spill& spill : Span(vector.spills, vector.spill_count))
      out[spill.index] = int64_t{spill.value} << vector.exponent;
  }

  static void multiply(const Product& product) {
    const Matrix& matrix = product.matrix;
    blocks::Types::visit(matrix.type, [&]<class Type>(Type) {
      for (uint32_t row = 0; row < matrix.rows; ++row) {
        const auto* x = static_cast<const int64_t*>(product.inputs->blocks);
        for (uint32_t token = 0; token < product.tokens; ++token, x += product.inputs->stride) {
          const Wide total = dot<Type>(matrix.row(row), x, matrix.columns);
          product.out[token * product.stride + row] = round_shift_saturating(total, product.shift);
        }
      }
    });
  }
};

}  // namespace

constexpr Kernels kPortableKernels = simd::kernel_set<Scalar, PlainProducts, PlainProducts>("portable", 0);

}  // namespace nf
