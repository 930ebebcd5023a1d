// simd/portable.cpp: the kernels that define the answer. Their products hold any weights and inputs, so the other sets
// fall back on them for a row whose bound fails.
#include "gguf/blocks.h"
#include "gguf/one_row.h"
#include "simd/kernel_set.h"
#include "simd/product/eight_bit.h"

namespace nf {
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

// Nearly always, weights and inputs fit 32 bits and their sum fits 64. A small core then needs one multiply a weight.
bool is_narrow(const Matrix& matrix, const int64_t* x) {
  if (matrix.bound > INT32_MAX) return false;
  uint64_t sum = 0;
  for (const int64_t value : Span(x, matrix.columns)) {
    const auto low = static_cast<int32_t>(value);
    if (low != value) return false;
    sum += static_cast<uint32_t>(low ^ low >> 31);  // at most 1 below the magnitude
  }
  return bit_width(matrix.bound) + bit_width(sum + matrix.columns) <= 61;
}

// OneRow with 32-bit scales, for a matrix that passes is_narrow.
struct NarrowRow : blocks::OneRow {
  using Scale = int32_t;

  [[gnu::always_inline]] static Scale half(Word bits) {
    const Word size = bits & 0x7FFF;
    const Word shift = max<Word>(size >> 10, 1) - 1;
    const Word value = (size - (shift << 10)) << shift;
    return as<Scale>((bits & 0x8000) != 0 ? 0 - value : value);
  }
  static Scale power_of_two(Word exponent) { return Scale{1} << exponent; }
  static Scale times(Scale scale, Word signed_factor) { return scale * as<Scale>(signed_factor); }
};

// blocks::float_weight, for a weight that fits 32 bits.
template <class Type>
[[gnu::always_inline]] inline int32_t narrow_float(const uint8_t* at) {
  if constexpr (Type::kId == TensorType::kF16) return NarrowRow::half(load_le<uint16_t>(at));
  const uint32_t bits = Type::kBytes == 2 ? uint32_t{load_le<uint16_t>(at)} << 16 : load_le<uint32_t>(at);
  const auto mantissa = static_cast<int32_t>((bits & 0x7FFFFF) | 0x800000);
  const int32_t value = bits >> 31 != 0 ? -mantissa : mantissa;
  const int up = static_cast<int>(bits >> 23 & 255) - (kFloat32.bias() + kFloat32.fraction_bits - kFractionBits);
  return up >= 0 ? value << up : round_shift(value, min(-up, 30));
}

// A group's codes times their inputs.
#if defined(__thumb__) && !defined(__thumb2__)
// The Cortex-M0 has no 64-bit product, but those of the inputs' halves add up within 32 bits.
struct CodedSum {
  int32_t low = 0;
  int32_t high = 0;

  [[gnu::always_inline]] void add(int32_t code, int32_t x) { low += code * (x & 0xFFFF), high += code * (x >> 16); }
  int64_t total() const { return (int64_t{high} << 16) + low; }
};
#else
struct CodedSum {
  int64_t sum = 0;

  [[gnu::always_inline]] void add(int32_t code, int32_t x) {
    sum += int64_t{code} * x;
#ifdef NF_SMALL_CODE
    asm volatile("" ::: "memory");  // or GCC loads every code first, and runs out of registers
#endif
  }
  int64_t total() const { return sum; }
};
#endif

// `dot`, for a matrix and inputs that pass is_narrow.
template <class Type>
int64_t narrow_dot(const uint8_t* row, const int64_t* x, uint32_t columns) {
  int64_t total = 0;
  for (const int64_t* end = x + columns; x != end; row += Type::kBytes) {
    if constexpr (Type::kIsFloat) {
      total += Scalar::multiply32(narrow_float<Type>(row), *x++);
    } else {
      Type::decode(NarrowRow{row}, [&](const auto& group) NF_INLINE_LAMBDA {
        CodedSum coded;
        int64_t input_sum = 0;
#pragma GCC unroll 32
        for (int i = 0; i < Type::kGroup; ++i) {
          // Signed bytes are quicker to load than to take out of a word.
          const bool is_byte = Type::kId == TensorType::kQ8_0;
          coded.add(is_byte ? as<int8_t>(row[2 + i]) : blocks::code_of<Type>(group, i), static_cast<int32_t>(x[i]));
          input_sum += x[i];
        }
        total += group.scale * coded.total();
        if constexpr (Type::kOffset.max_factor != 0) total += group.offset * input_sum;
        x += Type::kGroup;
      });
    }
  }
  return total;
}

struct PortableProducts {
  static Form form_for(const Matrix& matrix, Precision precision) {
    return precision == Precision::kEightBit && type_info(matrix.type).quantised() ? Form::kQ24Rounded : Form::kQ24;
  }

  static void prepare(const Operands& inputs, uint32_t token, const int64_t* x, int32_t* scratch) {
    simd::EightBitVector<Scalar>(x, inputs.width, scratch).write_q24(inputs.values(token), inputs.width);
  }

  static void multiply(const Product& product) {
    const Matrix& matrix = product.matrix;
    decltype(&dot<blocks::F32>) wide = nullptr;
    decltype(&narrow_dot<blocks::F32>) narrow = nullptr;
    blocks::Types::visit(matrix.type, [&]<class Type>(Type) { wide = dot<Type>, narrow = narrow_dot<Type>; });
    if (wide == nullptr) return;
    for (uint32_t token = 0; token < product.tokens; ++token) {
      const int64_t* x = product.inputs->values(product.input(token));
      const bool fits = is_narrow(matrix, x);
      int64_t* out = product.out + product.result(token) * product.stride;
      for (uint32_t row = 0; row < matrix.rows; ++row) {
        out[row] = fits ? round_shift(narrow(matrix.row(row), x, matrix.columns), product.shift)
                        : round_shift_saturating(wide(matrix.row(row), x, matrix.columns), product.shift);
      }
    }
  }
};

constexpr Kernels portable_set() {
  Kernels kernels{};
  kernels.name = "portable";
  kernels.row_tile = 1;
  kernels.max_queries = 1;
  kernels.extra_token_percent = {101, 101};  // each token decodes the weights again, so a batch saves nothing
  kernels.form_for = PortableProducts::form_for;
  kernels.prepare = PortableProducts::prepare;
  kernels.multiply = PortableProducts::multiply;
  kernels.panel_bytes = [](uint32_t /*columns*/, uint64_t /*tokens*/) { return uint64_t{0}; };
  return simd::with_shared_loops<Scalar>(kernels);
}

}  // namespace

constexpr Kernels kPortableKernels = portable_set();

}  // namespace nf
