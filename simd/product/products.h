// simd/product/products.h: matrix products, written once for every vector instruction set and tensor type.
//
// A few tokens are bound by memory, so `stream` multiplies each slice of weights as soon as it is unpacked. A batch is
// bound by multiplies, so it unpacks a few whole rows into a scratch panel, and then runs all its tokens against that,
// a tile at a time. The innermost steps are in gemv.h for one token, and in tiles.h for more. A lossless batch with a K
// type goes to folded.h.
#pragma once

#include "simd/kernels.h"
#include "simd/product/float_gemv.h"
#include "simd/product/folded.h"
#include "simd/product/gemv.h"
#include "simd/product/split_limbs.h"

namespace nf::simd {

template <class Isa>
class Products {
  using I32 = typename Isa::I32;
  using I64 = typename Isa::I64;
  static constexpr uint32_t kRows = kLanes<I32>;

  // The addresses of later weights that have not been prefetched yet.
  struct Upcoming {
    uintptr_t next;
    uintptr_t end;
  };

 public:
  // For inputs in a packed form. Does nothing unless the matrix's type is one of `Types`.
  template <class Types>
  static void multiply(const Product& product) {
    const Form form = product.inputs->form;
    Types::visit(product.matrix.type, [&]<class Type>(Type) {
      if constexpr (Type::kIsFloat) {
        const bool along_rows =
            form == Form::kInt32 && product.tokens == 1 && FloatGemv<Isa, Type>::fits(product.matrix);
        along_rows             ? float_gemv<Type>(product)
        : form == Form::kInt32 ? run<Type, FloatSlice<Isa>, 1>(product)
                               : run<Type, FloatSlice<Isa>, 2>(product);
      } else if (form != Form::kInt8) {
        if constexpr (Isa::kSplitsLimbs) {
          run<Type, SplitSlice<Isa, Type::kGroup, correction<Type>(true)>, 2>(product);
        } else {
          using Streamed = Int16GemvSlice<Isa, Type::kGroup, correction<Type>(Type::kZero == 128)>;
          run<Type, Int16Slice<Isa, Type::kGroup, correction<Type>(true)>, 2, Streamed>(product);
        }
      } else {
        constexpr uint32_t kAccumulatorSteps = min<uint32_t>(Isa::int8_steps(Type::kCodeBits), Type::kGroup / 4);
        // Whether the zero point comes off the codes, not the sums. With signed codes, 8-bit ones need that, and a
        // panel always does it, since it pays once for all tokens.
        constexpr bool kCentred = Isa::kSignedCodes ? Type::kCodeBits == 8 : Isa::centres_accumulators(Type::kCodeBits);
        using Tiled = Int8Slice<Isa, Type::kGroup, correction<Type>(kCentred || Isa::kSignedCodes), kAccumulatorSteps>;
        run<Type, Tiled, 1, Int8GemvSlice<Isa, Type::kGroup, correction<Type>(kCentred), kAccumulatorSteps>>(product);
      }
    });
  }

 private:
  template <class Type>
  static constexpr Correction correction(bool centred) {
    return Type::kOffset.max_factor != 0 ? Correction::kOffset : centred ? Correction::kNone : Correction::kZeroPoint;
  }

  template <class Type>
  static constexpr int kZeroBits = bit_width(Type::kZero) - 1;

  // Walks the rows, and picks the loop by the number of tokens. `Streamed` is the slice for one token.
  template <class Type, class Slice, uint32_t Limbs, class Streamed = Slice>
  static void run(const Product& product) {
    constexpr uint32_t kMaxStreamed = Type::kIsFloat ? 1 : Isa::kStreamColumns / Limbs;
    constexpr bool kFolds = Is<typename Slice::Block, Int16Block> && Type::kValues > kBlockValues;
    const uint32_t count = input_count(product);
    if constexpr (kFolds) {
      if (count > kMaxStreamed) return FoldedGemm<Isa>::template multiply<Type>(product);
    }
    const uint32_t tile = count <= kMaxStreamed ? kRows : Slice::kRowVectors * kRows;
    for (uint32_t next = 0; next < product.matrix.rows; next += tile) {
      const uint32_t row = min(next, product.matrix.rows - tile);  // a last, short tile goes over some rows again
      if (count == 1) {
        constexpr uint32_t kLoneLimbs = Isa::kApproximateHead && !Type::kIsFloat ? 1 : Limbs;
        const bool lone = product.tokens == 1 && product.inputs->form == Form::kInt16;
        (lone ? stream<Type, Streamed, kLoneLimbs, 1> : stream<Type, Streamed, Limbs, 1>)(product, row);
      } else if (count > kMaxStreamed) {
        if constexpr (!kFolds) {
          fill_panel<Type, Slice>(product, row);
          use_panel<Slice, Limbs>(product, row, kZeroBits<Type>);
        }
      } else if constexpr (kMaxStreamed > 1) {
        constexpr uint32_t kFewer = max(kMaxStreamed / 2, 2U);  // only two sizes have code of their own
        (count > kFewer ? stream<Type, Slice, Limbs, kMaxStreamed> : stream<Type, Slice, Limbs, kFewer>)(product, row);
      }
    }
  }

  template <class Type>
  [[gnu::flatten, gnu::noinline]] static void float_gemv(const Product& product) {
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

  // Unpacks kRows rows from start to end, calling use(slice, index of its first weight). Meanwhile prefetches the rows
  // that follow.
  template <class Type, class Slice, class Use>
  NF_INLINE static void unpack(const Matrix& matrix, uint32_t row, Use use) {
    constexpr uint32_t kBlockBytes = Type::kIsFloat ? Slice::kValues * Type::kBytes : Type::kBytes;
    const uint8_t* const start = matrix.row(row);
    const size_t row_bytes = matrix.row_bytes;
    constexpr uint32_t kSliceBytes = divide_up(kRows * Type::kBytes * Slice::kValues, Type::kValues);
    auto ahead = reinterpret_cast<uintptr_t>(start) + kRows * row_bytes + kPrefetchLead;
    uint32_t at = 0;
    // With `use` behind one more reference, GCC for Arm keeps all that it captures in memory.
    const auto next = [&, use](const Slice& slice) {
      prefetch(ahead, kSliceBytes);
      ahead += kSliceBytes;
      use(slice, at);
      at += Slice::kValues;
    };
    for (size_t offset = 0; offset < row_bytes; offset += kBlockBytes) {
      Slice slice;
      if constexpr (Type::kIsFloat) {
        Rows<Isa>{start + min(offset, row_bytes - kBlockBytes), row_bytes}.template floats<Type>(slice.steps);
        next(slice);
      } else {
        Type::decode(typename Slice::Source{start + offset, row_bytes}, [&](const auto& group) {
          slice.take(group, Type::kZero);
          next(slice);
        });
      }
    }
  }

  // kRows rows times up to `Tokens` inputs, with no panel. With fewer, the last input is repeated.
  template <class Type, class Slice, uint32_t Limbs, uint32_t Tokens>
  [[gnu::flatten, gnu::noinline]] static void stream(const Product& product, uint32_t row) {
    const typename Slice::Block* columns[Tokens * Limbs];
    const Outlier* outliers[Tokens];
    uint32_t next_outlier = UINT32_MAX;
    NF_UNROLL
    for (uint32_t t = 0; t < Tokens; ++t) {
      const uint32_t input = product.input(min(t, input_count(product) - 1));
      NF_UNROLL
      for (uint32_t limb = 0; limb < Limbs; ++limb) {
        columns[t * Limbs + limb] = product.inputs->column<typename Slice::Block>(input * Limbs + limb);
      }
      outliers[t] = product.inputs->tokens[input].outliers;
      next_outlier = min(next_outlier, outliers[t]->index);
    }
    Totals<Isa> totals[Tokens * Limbs][1]{};
    Totals<Isa> outlier_totals[Tokens]{};
    unpack<Type, Slice>(product.matrix, row, [&](const Slice& slice, uint32_t at) {
      if constexpr (Slice::kHasOutliers) {
        if (next_outlier < at + Slice::kValues) [[unlikely]] {
          // Indexing a copy lets the slice itself stay in registers.
          Slice in_memory = slice;
          const Slice* copied = opaque_offset(&in_memory, 0);
          next_outlier = UINT32_MAX;
          for (uint32_t t = 0; t < Tokens; ++t) {
            for (; outliers[t]->index < at + Slice::kValues; ++outliers[t]) {
              outlier_totals[t].add_each(copied->weight(outliers[t]->index - at, kZeroBits<Type>), outliers[t]->value);
            }
            next_outlier = min(next_outlier, outliers[t]->index);
          }
        }
      }
      Slice::multiply(&slice, columns, at, kZeroBits<Type>, totals);
    });
    NF_UNROLL
    for (uint32_t t = 0; t < Tokens; ++t) {
      const Totals<Isa>& top = totals[t * Limbs + Limbs - 1][0];
      if (t < input_count(product))
        write_results<Limbs, Slice::Block::kLimbBits>(
            product, t, row, totals[t * Limbs][0],
            {top.first + outlier_totals[t].first, top.second + outlier_totals[t].second});
    }
  }

  // The panel is [columns / Slice::kValues][Slice::kRowVectors] slices.
  template <class Type, class Slice>
  [[gnu::flatten, gnu::noinline]] static void fill_panel(const Product& product, uint32_t row) {
    for (uint32_t r = 0; r < Slice::kRowVectors; ++r) {
      Slice* next = static_cast<Slice*>(product.panel) + r;
      unpack<Type, Slice>(product.matrix, row + r * kRows, [&next](const Slice& slice, uint32_t /*at*/) {
        *next = slice;
        next += Slice::kRowVectors;
      });
    }
  }

  template <class Slice, uint32_t Limbs>
  [[gnu::noinline]] static void use_panel(const Product& product, uint32_t row, int zero_bits) {
    const size_t panel_bytes = size_t{Slice::kRowVectors} * kRows * product.matrix.row_bytes;
    const uintptr_t next_panel = reinterpret_cast<uintptr_t>(product.matrix.row(row)) + panel_bytes;
    Upcoming upcoming{next_panel + panel_bytes / 2, next_panel + panel_bytes * 3 / 2};
    for_runs<Slice::kTileColumns / Limbs>(input_count(product), [&]<class Count>(Count, uint32_t token) {
      upcoming.next = tile<Slice, Limbs, Count::kValue>(product, row, token, zero_bits, upcoming);
    });
  }

  // The panel times `Tokens` inputs. Returns how far it has prefetched.
  template <class Slice, uint32_t Limbs, uint32_t Tokens>
  [[gnu::flatten, gnu::noinline]] static uintptr_t tile(const Product& product, uint32_t row, uint32_t token,
                                                        int zero_bits, Upcoming upcoming) {
    constexpr uint32_t kDepth = Slice::kRowVectors;
    const auto* const panel = static_cast<const Slice*>(product.panel);
    const typename Slice::Block* columns[Tokens * Limbs];
    NF_UNROLL
    for (uint32_t c = 0; c < Tokens * Limbs; ++c)
      columns[c] = product.inputs->column<typename Slice::Block>(product.input(token + c / Limbs) * Limbs + c % Limbs);
    const uint32_t width = product.matrix.columns;
    Totals<Isa> totals[Tokens * Limbs][kDepth]{};
    const Slice* slices = panel;
    for (uint32_t at = 0; at < width; at += Slice::kValues, slices += kDepth) {
      if (upcoming.next < upcoming.end) {
        prefetch(upcoming.next, 4 * kLineBytes);
        upcoming.next += size_t{4} * kLineBytes;
      }
      Slice::multiply(slices, columns, at, zero_bits, totals);
    }
    NF_UNROLL
    for (uint32_t t = 0; t < Tokens; ++t) {
      Totals<Isa>(&top)[kDepth] = totals[t * Limbs + Limbs - 1];
      if constexpr (Slice::kHasOutliers) {
        for (const Outlier* outlier = product.inputs->tokens[product.input(token + t)].outliers; outlier->index < width;
             ++outlier) {
          slices = panel + outlier->index / Slice::kValues * kDepth;
          NF_UNROLL
          for (uint32_t r = 0; r < kDepth; ++r) {
            top[r].add_each(slices[r].weight(outlier->index % Slice::kValues, zero_bits), outlier->value);
          }
        }
      }
      NF_UNROLL
      for (uint32_t r = 0; r < kDepth; ++r)
        write_results<Limbs, Slice::Block::kLimbBits>(product, token + t, row + r * kRows, totals[t * Limbs][r],
                                                      top[r]);
    }
    return upcoming.next;
  }
};

}  // namespace nf::simd
