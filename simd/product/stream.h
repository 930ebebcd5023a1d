// simd/product/stream.h: the product of a matrix with a token or two (GEMV), which uses each slice of weights as soon
// as it is unpacked.
#pragma once

#include "simd/product/float_gemv.h"
#include "simd/product/results.h"

namespace nf::simd {

template <class Isa, class Type>
class Stream {
  static constexpr uint32_t kRows = kLanes<typename Isa::I32>;
  template <class Slice>
  static constexpr uint32_t kBlockColumns = max(Type::kValues, Slice::kValues);  // floats take a slice for a block

 public:
  // `Slice` is a kind of slice from gemv.h, tiles.h or split_limbs.h. Each input is `Limbs` columns of its blocks.
  template <class Slice, uint32_t Limbs, uint32_t Tokens = 1>
  [[gnu::flatten, gnu::noinline]] static void multiply(const Product& product) {
    using Block = typename Slice::Block;
    const Block* columns[Tokens * Limbs];
    NF_UNROLL
    for (uint32_t c = 0; c < Tokens * Limbs; ++c)
      columns[c] = product.inputs->column<Block>(product.input(c / Limbs) * Limbs + c % Limbs);
    for (uint32_t next = 0; next < product.matrix.rows; next += kRows) {
      const uint32_t row = min(next, product.matrix.rows - kRows);  // the last vector may repeat some rows
      const Outlier* outliers[Tokens];
      size_t next_outlier = UINT32_MAX;  // the index of its slice
      NF_UNROLL
      for (uint32_t t = 0; t < Tokens; ++t) {
        outliers[t] = product.inputs->tokens[product.input(t)].outliers;
        next_outlier = min(next_outlier, outliers[t]->index / Slice::kValues);
      }
      Totals<Isa> totals[Tokens * Limbs][1]{};
      unpack<Slice>(product.matrix, row, [&](const Slice& slice, size_t block, uint32_t column) NF_INLINE_LAMBDA {
        if constexpr (Slice::kQuantised) {
          const size_t at = block * (Type::kValues / Slice::kValues) + column / Slice::kValues;
          if (next_outlier == at) [[unlikely]] {
            // Indexing a copy lets the slice itself stay in registers.
            const Slice in_memory = slice;
            const Slice* copied = opaque_offset(&in_memory, 0);
            next_outlier = UINT32_MAX;
            NF_UNROLL
            for (uint32_t t = 0; t < Tokens; ++t) {
              for (const Outlier*& outlier = outliers[t]; outlier->index / Slice::kValues == at; ++outlier)
                totals[t * Limbs + Limbs - 1][0].add_each(
                    copied->weight(outlier->index % Slice::kValues, kZeroBits<Type>), outlier->value);
              next_outlier = min(next_outlier, outliers[t]->index / Slice::kValues);
            }
          }
        }
        const Block* inputs[Tokens * Limbs];
        NF_UNROLL
        for (uint32_t c = 0; c < Tokens * Limbs; ++c)
          inputs[c] = columns[c] + block * (kBlockColumns<Slice> / Block::kValues * kInterleaved<Block>);
        Slice::multiply(&slice, inputs, column, kZeroBits<Type>, totals);
      });
      NF_UNROLL
      for (uint32_t t = 0; t < Tokens; ++t)
        write_results<Limbs, Slice::Block::kLimbBits>(product, t, row, totals[t * Limbs][0],
                                                      totals[t * Limbs + Limbs - 1][0]);
    }
  }

  // For floats whose rows FloatGemv takes.
  [[gnu::flatten, gnu::noinline]] static void multiply_along_rows(const Product& product) {
    using Gemv = FloatGemv<Isa, Type>;
    const Matrix& matrix = product.matrix;
    const auto* x = reinterpret_cast<const int32_t*>(product.inputs->column<Int32Block>(product.input(0)));
    int64_t* out = product.out + product.result(0) * product.stride;
    for (uint32_t next = 0; next < matrix.rows; next += Gemv::kRows) {
      const uint32_t row = min(next, matrix.rows - Gemv::kRows);
      int64_t sums[Gemv::kRows];
      Gemv::multiply(matrix.row(row), matrix.row_bytes, x, sums);
      for (uint32_t i = 0; i < Gemv::kRows; ++i) out[row + i] = round_shift(sums[i], product.shift);
    }
  }

 private:
  // Unpacks kRows rows from start to end, calling use(slice, index of its block, its first column in that).
  // Meanwhile prefetches the rows that follow.
  template <class Slice, class Use>
  NF_INLINE static void unpack(const Matrix& matrix, uint32_t row, Use use) {
    constexpr uint32_t kStep = kBlockColumns<Slice>;
    constexpr uint32_t kPrefetchColumns = min(kStep, 2 * kBlockValues);
    constexpr uint32_t kPrefetchBytes = divide_up(kRows * Type::kBytes * kPrefetchColumns, Type::kValues);
    // A set that is short of issue slots leaves out part of a line, and the later page.
    constexpr uint32_t kAskedBytes = kPrefetchBytes - (Isa::kMayRunInOrder ? kPrefetchBytes / 8 : 0);
    const uint8_t* const rows = matrix.row(row);
    const size_t row_bytes = matrix.row_bytes;
    auto ahead = reinterpret_cast<uintptr_t>(rows) + kRows * row_bytes + kPrefetchLead;
    for (size_t block = 0, blocks = divide_up(matrix.columns, kStep); block < blocks; ++block) {
      uint32_t column = 0;  // in the block
      // With `use` behind one more reference, GCC for Arm keeps all that it captures in memory.
      const auto next = [&, use](const Slice& slice) NF_INLINE_LAMBDA {
        if (column % kPrefetchColumns == 0) prefetch(ahead, kAskedBytes), ahead += kPrefetchBytes;
        use(slice, block, column);
        column += Slice::kValues;
      };
      if constexpr (!Isa::kMayRunInOrder) prefetch_later_page(ahead);
      Slice slice;
      if constexpr (Type::kIsFloat) {
        slice = Slice::template read<Type>(rows, row_bytes, static_cast<uint32_t>(block * kStep));
        next(slice);
      } else {
        const typename Slice::Source source{rows + block * Type::kBytes, row_bytes};
        Type::decode(source, [&](const auto& group) NF_INLINE_LAMBDA {
          slice.take(group, Type::kZero);
          next(slice);
        });
      }
    }
  }
};

}  // namespace nf::simd
