// simd/portable_products.h: the products on the inputs of simd/portable_words.h, written once for every tensor type.
//
// `Dots` has the innermost loops: PortableDots, or a CPU's own.
#pragma once

#include "gguf/blocks.h"
#include "gguf/one_row.h"
#include "simd/kernels.h"
#include "simd/lanes.h"
#include "simd/portable_words.h"

namespace nf::simd {

// The definition of a product, for one token. It holds any weights and inputs.
void multiply_in_128_bits(const Product& product, uint32_t token);

// OneRow with 32-bit scales.
struct NarrowRow : blocks::OneRow {
  using Scale = int32_t;

  static Scale half(Word word) {
    const Word bits = word & 0xFFFF;
    const TwoWords line(kHalfLines.by_top_bits[bits >> 10]);
    return as<Scale>(bits * as<Word>(line.first) + as<Word>(line.second));
  }
  static Scale power_of_two(Word exponent) { return Scale{1} << exponent; }
  static Scale times(Scale scale, Word signed_factor) { return scale * as<Scale>(signed_factor); }
};

// blocks::float_weight, for a weight that fits 32 bits.
template <class Type>
int32_t narrow_float(const uint8_t* at) {
  if constexpr (Type::kId == TensorType::kF16) return NarrowRow::half(load_le<uint16_t>(at));
  return small_float_to_fixed(Type::kBytes == 2 ? uint32_t{load_le<uint16_t>(at)} << 16 : load_le<uint32_t>(at));
}

// One group of a block's weights. Weight i is scale * (code(i) - kZero) + offset.
template <class Type>
struct NarrowGroup {
  static constexpr bool kIsBytes = Type::kId == TensorType::kQ8_0;
  static constexpr bool kIsNibbles = Type::kId == TensorType::kQ4_0;
  static constexpr int32_t kZero = kIsBytes ? 0 : Type::kZero;

  const uint8_t* bytes;  // the codes of those two types, which are quicker to load than to take out of words
  const blocks::Group<NarrowRow, Type::kGroup>& decoded;

  int32_t code(uint32_t i) const {
    if constexpr (kIsBytes) return as<int8_t>(bytes[i]);
    if constexpr (kIsNibbles) return bytes[i % 16] >> (i / 16 * 4) & 15;
    return static_cast<int32_t>(decoded.codes[i / 4] >> (i % 4 * 8) & 255);
  }
};

// A sum of codes times 32-bit inputs.
#if (defined(__thumb__) && !defined(__thumb2__)) || (defined(__riscv) && __riscv_xlen == 32)
// These CPUs have no 64-bit multiply-add. The sum over the inputs' high halves fits 32 bits, and so does the rest.
struct CodedSum {
  uint32_t wrapped = 0;
  int32_t high = 0;

  void add(int32_t code, int32_t x) {
    wrapped += as<uint32_t>(code) * as<uint32_t>(x);
    high += code * (x >> 16);
    asm volatile("" : "+r"(wrapped), "+r"(high));  // or GCC puts off every multiply, and spills their operands
  }
  int64_t total() const { return (int64_t{high} << 16) + as<int32_t>(wrapped - (as<uint32_t>(high) << 16)); }
};
#else
struct CodedSum {
  int64_t sum = 0;

  void add(int32_t code, int32_t x) { sum = multiply_add(sum, code, x); }
  int64_t total() const { return sum; }
};
#endif

// On a CPU with few registers, this stops GCC from loading a whole group before it multiplies any.
[[gnu::always_inline]] inline void keep_order() {
#ifdef NF_SMALL_CPU
  asm volatile("" ::: "memory");
#endif
}

// out[row] = matrix row · the words at x / 2^shift, rounded, for a shift from 2 to 31.
using RowsKernel = void (*)(const Matrix& matrix, const void* x, int shift, int64_t* out);

struct PortableDots {
  // Whether the set has a whole RowsKernel of its own, multiply_rows<Type, Inputs>.
  template <class Type, Form Inputs>
  static constexpr bool kHasRows = false;

  // The sum of code(i) * x[i].
  template <class Type>
  static int64_t dot_words(const NarrowGroup<Type>& group, const int32_t* x) {
    CodedSum sum;
#pragma GCC unroll 16
    for (uint32_t i = 0; i < Type::kGroup; i += 2) {
      const TwoWords inputs(x + i);
      sum.add(group.code(i), inputs.first);
      sum.add(group.code(i + 1), inputs.second);
      keep_order();
    }
    return sum.total();
  }

  // The sum of code(i) * codes[CodeBlock::slot(i)].
  template <class Type>
  static int32_t dot_codes(const NarrowGroup<Type>& group, const int16_t* codes) {
    int32_t sum = 0;
#pragma GCC unroll 32
    for (uint32_t i = 0; i < Type::kGroup; ++i) {
      sum += group.code(i) * codes[CodeBlock::slot(i)];
      keep_order();
    }
    return sum;
  }
};

template <class Dots>
class WordProducts {
 public:
  static void multiply(const Product& product) {
    for (uint32_t token = 0; token < product.tokens; ++token) {
      if (!multiply_words(product, token)) multiply_in_128_bits(product, token);
    }
  }

 private:
  // False if the words are missing, or cannot give the exact sums.
  static bool multiply_words(const Product& product, uint32_t token) {
    const Operands& inputs = *product.inputs;
    if (inputs.words == nullptr) return false;
    const auto* header = reinterpret_cast<const WordsHeader*>(inputs.words_of(product.input(token)));
    const int shift = product.shift - static_cast<int>(header->exponent);
    if (bit_width(product.matrix.bound) > header->weight_bits || shift < 2 || shift > 31) return false;
    int64_t* out = product.out + product.result(token) * product.stride;
    blocks::Types::visit(product.matrix.type, [&]<class Type>(Type) {
      const RowsKernel kernel = inputs.form == Form::kQ24 ? rows<Type, Form::kQ24>() : rows<Type, Form::kQ24Rounded>();
      kernel(product.matrix, header + 1, shift, out);
    });
    return true;
  }

  template <class Type, Form Inputs>
  static constexpr RowsKernel rows() {
    if constexpr (Dots::template kHasRows<Type, Inputs>) {
      return Dots::template multiply_rows<Type, Inputs>;
    } else if constexpr (Type::kIsFloat) {
      return multiply_rows<dot_floats<Type>>;
    } else if constexpr (Inputs == Form::kQ24) {
      return multiply_rows<dot_lossless<Type>>;
    } else {
      return multiply_rows<dot_eight_bit<Type>>;
    }
  }

  template <auto Dot>
  [[gnu::flatten, gnu::noinline]] static void multiply_rows(const Matrix& matrix, const void* x, int shift,
                                                            int64_t* out) {
    const uint32_t row_bytes = matrix.row_bytes;
    const uint32_t columns = matrix.columns;
    const uint32_t half = uint32_t{1} << (shift - 1);
    const uint8_t* row = matrix.data;
    for (const int64_t* const end = out + matrix.rows; out != end; row += row_bytes)
      *out++ = short_shift(Dot(half, row, x, columns), shift);
  }

  // Each of these three adds one row times the input to a total.
  template <class Type>
  static int64_t dot_floats(int64_t total, const uint8_t* row, const void* words, uint32_t columns) {
    const auto* x = static_cast<const int32_t*>(words);
    const int32_t* const end = x + columns;
    if constexpr (Type::kId == TensorType::kF16) {  // the type of rows that fit no block
      constexpr uint32_t kRun = 8;
      for (uint32_t runs = columns / kRun; runs != 0; --runs, x += kRun, row += kRun * Type::kBytes) {
#pragma GCC unroll 4
        for (size_t i = 0; i < kRun; i += 2) {
          const TwoWords inputs(x + i);
          total = multiply_add(total, narrow_float<Type>(row + i * Type::kBytes), inputs.first);
          total = multiply_add(total, narrow_float<Type>(row + (i + 1) * Type::kBytes), inputs.second);
          keep_order();
        }
      }
    }
    for (; x != end; row += Type::kBytes) total = multiply_add(total, narrow_float<Type>(row), *x++);
    return total;
  }

  template <class Type>
  static int64_t dot_lossless(int64_t total, const uint8_t* row, const void* words, uint32_t columns) {
    using Group = NarrowGroup<Type>;
    const auto* x = static_cast<const int32_t*>(words);
    const int32_t* const end = x + columns;
    const auto* sums = reinterpret_cast<const int64_t*>(end);
    do {
      Type::decode(NarrowRow{row}, [&](const auto& group) {
        const int64_t coded = Dots::dot_words(Group{row + 2, group}, x);
        const int64_t sum = Type::kGroup == kSummedValues ? sums[0] : sums[0] + sums[1];
        total += group.scale * (coded - Group::kZero * sum);
        if constexpr (Type::kOffset.max_factor != 0) total += group.offset * sum;
        x += Type::kGroup;
        sums += Type::kGroup / kSummedValues;
      });
      row += Type::kBytes;
    } while (x != end);
    return total;
  }

  // A block's sum times its multiplier fits 32 bits: it has 32 terms, each below 2^(7 + kEightBitValueBits).
  template <class Type>
  static int64_t dot_eight_bit(int64_t total, const uint8_t* row, const void* words, uint32_t columns) {
    using Group = NarrowGroup<Type>;
    constexpr bool kWhole = Type::kGroup == kBlockValues;
    const auto* block = static_cast<const CodeBlock*>(words);
    const uint8_t* const end = row + size_t{columns / Type::kValues} * Type::kBytes;
    do {
      uint32_t first = 0;  // the group's place in its CodeBlock
      Type::decode(NarrowRow{row}, [&](const auto& decoded) {
        const Group group{row + 2, decoded};
        const int32_t coded = Dots::dot_codes(group, block->codes + first / 4);
        const int32_t sum = kWhole ? block->sum() : first == 0 ? block->low_sum() : block->sum() - block->low_sum();
        total = multiply_add(total, decoded.scale, (coded - Group::kZero * sum) * block->multiplier);
        if constexpr (Type::kOffset.max_factor != 0)
          total = multiply_add(total, decoded.offset, sum * block->multiplier);
        const auto* outlier = reinterpret_cast<const Outlier*>(block + 1);
        for (uint32_t left = block->outlier_count(); left != 0; --left, ++outlier) {
          const uint32_t i = outlier->index - first;
          if (!kWhole && i >= Type::kGroup) continue;
          total = multiply_add(total, decoded.scale * (group.code(i) - Group::kZero) + decoded.offset, outlier->value);
        }
        first = kWhole ? 0 : first ^ Type::kGroup;
        if (first == 0) block = reinterpret_cast<const CodeBlock*>(outlier);
      });
      row += Type::kBytes;
    } while (row != end);
    return total;
  }
};

}  // namespace nf::simd
