// simd/product/panel.h: the product of a matrix with two or more tokens (GEMM), for every type and form of inputs.
//
// Some columns of a few dozen rows are unpacked into a panel, which every token then meets, a tile at a time. Only the
// unpacking knows the tensor type, so all types with the same kind of slice share the code of its tiles.
//
// A panel of whole rows lets a tile's totals stay in registers from start to end. One strip of columns stays in the
// first-level cache instead. That is better for a few tokens, and for tiles whose totals are in memory anyway.
//
// With enough registers, 8-bit slices are stationary instead: each stays in registers while a run of tokens passes, and
// the totals are in the first-level cache. The multipliers then wait for fewer loads.
#pragma once

#include "simd/product/results.h"

namespace nf::simd {

// `Slice` is a kind of slice from tiles.h, folded.h or split_limbs.h. Each input is `Limbs` columns of its blocks.
template <class Isa, class Slice, uint32_t Limbs>
class PanelGemm {
  using I32 = typename Isa::I32;
  using Block = typename Slice::Block;
  static constexpr uint32_t kRows = kLanes<I32>;
  static constexpr uint32_t kRowVectors = Slice::kRowVectors;  // in a full panel
  static constexpr uint32_t kFewestRowVectors = min(kRowVectors, 2U);

  static constexpr uint32_t kFewTokens = kRows;  // up to here, unpacking is much of the work
  static constexpr uint32_t kRunTokens = 32;     // that pass a stationary slice

  // The offsets of 32 columns of a vector of rows, in a K type. A group's offset is scale * factors[group], in Q24.
  struct Offsets {
    I32 factors[2];
    I32 scale;
  };
  static_assert(!Slice::kQuantised ||
                kBlockValues / Slice::kValues * sizeof(Slice) + sizeof(Offsets) <= kPanelBlockVectors * sizeof(I32));

  // Where a token's inputs are, and the first of its outliers that is still to come.
  struct Cursor {
    const Block* columns[Limbs];
    const Outlier* outlier;
    uint64_t outlier_index;  // a copy, since the lists lie far apart
  };
  static_assert(sizeof(Cursor) <= kPanelCursorBytes);

  using ColumnTotals = Totals<Isa> (*)[kRowVectors];

  struct Panel {
    const Product& product;
    SliceLayout layout;
    Slice (*slices)[kRowVectors];     // [column / Slice::kValues][row vector]
    Offsets (*offsets)[kRowVectors];  // [column / 32][row vector]
    ColumnTotals totals;              // [column of the inputs][row vector], from one strip to the next
    Cursor* cursors;                  // [token]
    uint32_t first_token = 0;
    uint32_t tokens = 0;
    uint32_t row = 0;
    uint32_t row_vectors = 0;
    uint32_t begin = 0;  // columns of the matrix
    uint32_t end = 0;
    Upcoming upcoming{};

    NF_INLINE bool ends_rows() const { return end == product.matrix.columns; }
  };

 public:
  template <class Type>
  static void multiply(const Product& product) {
    constexpr SliceLayout kLayout = Slice::template layout<Type>();
    SliceLayout layout = kLayout;
    if constexpr (FactorsOffsets<Type>) layout.offset_groups = kBlockValues / Type::kGroup;
    layout.winograd = product.winograd;
    multiply(product, layout, max(Type::kValues, Isa::kFewTokensStrip), fill<Type>);
  }

 private:
  using Fill = void (*)(Panel& panel);

  [[gnu::noinline]] static void multiply(const Product& product, SliceLayout layout, uint32_t few_strip,
                                         Fill fill_panel) {
    const Matrix& matrix = product.matrix;
    const uint32_t count = input_count(product);
    const bool few = Slice::kQuantised && count <= kFewTokens;
    const uint32_t strip = few ? few_strip : kStripColumns;
    const uint32_t width = few || !Slice::kTotalsInRegisters ? min(strip, matrix.columns) : matrix.columns;
    Panel panel{product, layout, static_cast<Slice(*)[kRowVectors]>(product.panel), {}, {}, {}};
    panel.offsets = reinterpret_cast<Offsets(*)[kRowVectors]>(panel.slices + divide_up(width, Slice::kValues));
    panel.totals = reinterpret_cast<ColumnTotals>(panel.offsets + (Slice::kQuantised ? width / kBlockValues : 0));
    panel.cursors = reinterpret_cast<Cursor*>(panel.totals + size_t{Limbs} * min(count, kPanelTokens));
    for (; panel.first_token < count; panel.first_token += panel.tokens) {
      panel.tokens = min(count - panel.first_token, kPanelTokens);
      for (uint32_t next = 0; next < matrix.rows; next += panel.row_vectors * kRows) {
        const bool full = !few && matrix.rows - next > kFewestRowVectors * kRows && matrix.rows >= kRowVectors * kRows;
        panel.row_vectors = full ? kRowVectors : kFewestRowVectors;
        panel.row = min(next, matrix.rows - panel.row_vectors * kRows);  // the last panel may repeat some rows
        multiply_rows(panel, width, fill_panel);
      }
    }
  }

  // One panel after another, `width` columns at a time.
  NF_INLINE static void multiply_rows(Panel& panel, uint32_t width, Fill fill_panel) {
    const Matrix& matrix = panel.product.matrix;
    const size_t bytes = size_t{panel.row_vectors} * kRows * matrix.row_bytes;
    const size_t bytes_per_block = bytes / divide_up(matrix.columns, kBlockValues);
    const uint32_t tiles = divide_up(panel.tokens, Slice::kTileSums / panel.row_vectors / Limbs);
    const uintptr_t next_rows = reinterpret_cast<uintptr_t>(matrix.row(panel.row)) + bytes;
    panel.upcoming = {next_rows, next_rows, bytes_per_block / 2 / tiles};
    // Stationary slices of whole rows leave the cursors at their starts.
    if (!Slice::kStationary || width != matrix.columns || panel.row == 0) start_cursors(panel);
    for (panel.begin = 0; panel.begin < matrix.columns; panel.begin = panel.end) {
      panel.end = min(panel.begin + width, matrix.columns);
      panel.upcoming.end = next_rows + panel.end / kBlockValues * bytes_per_block;
      fill_panel(panel);
      panel.row_vectors == kRowVectors ? use<kRowVectors>(panel) : use<kFewestRowVectors>(panel);
    }
  }

  // Meanwhile prefetches half as many bytes of the rows that follow. The tiles prefetch the other half.
  template <class Type>
  [[gnu::flatten, gnu::noinline]] static void fill(Panel& panel) {
    const Matrix& matrix = panel.product.matrix;
    const size_t row_bytes = matrix.row_bytes;
    uintptr_t ahead = panel.upcoming.next;
    const auto prefetch_for = [&ahead](uint32_t columns) NF_INLINE_LAMBDA {
      const uint32_t bytes = kRows * Type::kBytes * columns / Type::kValues / 2;
      prefetch(ahead, bytes);
      ahead += bytes;
    };
    for (uint32_t r = 0; r < panel.row_vectors; ++r) {
      const uint8_t* const rows = matrix.row(panel.row + r * kRows);
      Slice* slice = &panel.slices[0][r];
      Offsets* offsets = &panel.offsets[0][r];
      for (uint32_t at = panel.begin, end = panel.end; at < end; at += max(Type::kValues, Slice::kValues)) {
        prefetch_later_page(ahead);
        if constexpr (Type::kIsFloat) {
          *slice = Slice::template read<Type>(rows, row_bytes, at);
          slice += kRowVectors;
          prefetch_for(Slice::kValues);
        } else {
          uint32_t column = 0;  // in the block
          typename Slice::template Filler<Type> filler;
          const FactoredRows<Isa> source{{rows + at / Type::kValues * Type::kBytes, row_bytes}};
          Type::decode(source, [&](const auto& group) NF_INLINE_LAMBDA {
            filler.take(group, column, *slice);
            if constexpr (FactorsOffsets<Type>) {
              offsets->factors[column % kBlockValues / Type::kGroup] = group.offset.factor;
              offsets->scale = group.offset.base;
            }
            column += Type::kGroup;
            if (column % Slice::kValues == 0) slice += kRowVectors;
            if (column % kBlockValues == 0) offsets += kRowVectors, prefetch_for(kBlockValues);
          });
        }
      }
    }
    panel.upcoming.next = ahead;
  }

  NF_INLINE static void start_cursors(const Panel& panel) {
    const Operands& inputs = *panel.product.inputs;
    for (uint32_t token = 0; token < panel.tokens; ++token) {
      const uint32_t input = panel.product.input(panel.first_token + token);
      Cursor& cursor = panel.cursors[token];
      cursor.outlier = inputs.tokens[input].outliers;
      cursor.outlier_index = cursor.outlier->index;
      NF_UNROLL
      for (uint32_t limb = 0; limb < Limbs; ++limb) cursor.columns[limb] = inputs.column<Block>(input * Limbs + limb);
    }
  }

  template <uint32_t R>
  NF_INLINE static void use(Panel& panel) {
    if constexpr (Slice::kStationary) {
      for (uint32_t token = 0; token < panel.tokens; token += kRunTokens)
        multiply_run(panel, token, min(kRunTokens, panel.tokens - token));
    } else {
      for_runs<Slice::kTileSums / R / Limbs>(
          panel.tokens, [&]<class Count>(Count, uint32_t token) { multiply_tile<R, Count::kValue>(panel, token); });
    }
  }

  NF_INLINE static ColumnTotals totals_of(const Panel& panel, uint32_t token) {
    const bool whole_rows = panel.begin == 0 && panel.ends_rows();  // then all tiles can use the same few cache lines
    return panel.totals + (whole_rows ? 0 : token * Limbs);
  }

  // The panel's stationary slices, times `count` tokens.
  [[gnu::flatten, gnu::noinline]] static void multiply_run(Panel& panel, uint32_t token, uint32_t count) {
    static_assert(Limbs == 1 && kRowVectors == kFewestRowVectors);
    constexpr uint32_t kTileTokens = Slice::kTileSums / kRowVectors;
    auto* const totals = totals_of(panel, token);
    Cursor* const cursors = panel.cursors + token;
    const int zero_bits = panel.layout.zero_bits;
    const typename Isa::U64 zero{};  // held, or the loop becomes a call of memset
    for (uint32_t t = 0; panel.begin == 0 && t < count; ++t) {
      NF_UNROLL
      for (Totals<Isa>& total : totals[t]) total = {held<Isa>(zero), zero};
    }
    Upcoming upcoming = panel.upcoming;
    const auto* slices = panel.slices;
    for (size_t block = panel.begin / kBlockValues, end = panel.end / kBlockValues; block < end; ++block, ++slices) {
      Slice own[kRowVectors];
      NF_UNROLL
      for (uint32_t r = 0; r < kRowVectors; ++r) own[r] = (*slices)[r].in_registers();
      for_runs<kTileTokens>(count, [&]<class Count>(Count, size_t first) NF_INLINE_LAMBDA {
        upcoming.prefetch_some();
        const Block* inputs[Count::kValue];
        NF_UNROLL
        for (size_t t = 0; t < Count::kValue; ++t) {
          inputs[t] = opaque_offset(cursors[first + t].columns[0], block * sizeof(Block));
          prefetch(reinterpret_cast<uintptr_t>(inputs[t] + 1), sizeof(Block));
        }
        Slice::multiply(own, inputs, 0, zero_bits,
                        *reinterpret_cast<Totals<Isa>(*)[Count::kValue][kRowVectors]>(totals + first));
      });
    }
    panel.upcoming.next = upcoming.next;
    panel.layout.offset_groups != 0 ? finish_run<true>(panel, token, count) : finish_run<false>(panel, token, count);
  }

  template <bool HasOffsets>
  [[gnu::flatten, gnu::noinline]] static void finish_run(const Panel& shared, uint32_t token, uint32_t count) {
    Panel panel = shared;  // a copy, which no store can change
    if constexpr (!HasOffsets) panel.layout.offset_groups = 0;
    auto* const totals = totals_of(panel, token);
    const Product product = panel.product;
    for (uint32_t t = 0; t < count; ++t) {
      Cursor cursor = panel.cursors[token + t];
      Totals<Isa> own[1][kRowVectors];
      copy_totals<kRowVectors, 1>(totals + t, own);
      if (panel.layout.offset_groups != 0) {
        const Tile<Isa, Slice, kRowVectors, 1> tile{panel.slices, own, {}, {block_at(cursor.columns[0], panel.begin)}};
        for (uint32_t at = 0; at < panel.end - panel.begin; at += kStripColumns) add_offsets(tile, panel, at);
      }
      add_outliers<kRowVectors>(panel, cursor, own[0]);
      if (panel.end != product.matrix.columns) {
        copy_totals<kRowVectors, 1>(own, totals + t);
        panel.cursors[token + t] = cursor;
        continue;
      }
      NF_UNROLL
      for (uint32_t r = 0; r < kRowVectors; ++r)
        write_results<1>(product, panel.first_token + token + t, panel.row + r * kRows, own[0][r], own[0][r]);
    }
  }

  // R row vectors of the panel, times T tokens.
  template <uint32_t R, uint32_t T>
  [[gnu::flatten, gnu::noinline]] static void multiply_tile(Panel& panel, uint32_t token) {
    constexpr uint32_t kColumns = T * Limbs;
    ColumnTotals kept = totals_of(panel, token);
    Totals<Isa> in_registers[kColumns][kRowVectors];
    Tile<Isa, Slice, R, kColumns> tile{panel.slices, Slice::kTotalsInRegisters ? in_registers : kept, panel.upcoming};
    if (panel.begin == 0) {
      NF_UNROLL
      for (uint32_t i = 0; i < kColumns * R; ++i) tile.totals[i / R][i % R] = {};
    } else if constexpr (Slice::kTotalsInRegisters) {
      copy_totals<R, kColumns>(kept, in_registers);
    }
    const Cursor* next_cursors = panel.cursors + min(token + T, panel.tokens - T);
    NF_UNROLL
    for (uint32_t c = 0; c < kColumns; ++c) {
      tile.columns[c] = block_at(panel.cursors[token + c / Limbs].columns[c % Limbs], panel.begin);
      tile.next_columns[c] = block_at(next_cursors[c / Limbs].columns[c % Limbs], panel.begin);
    }

    const uint32_t width = panel.end - panel.begin;
    for (uint32_t at = 0; at < width; at += kStripColumns) {
      const uint32_t end = min(at + kStripColumns, width);
      Slice::multiply_strip(tile, at, end, panel.layout);
      if constexpr (Slice::kQuantised) {
        if (panel.layout.offset_groups != 0) add_offsets(tile, panel, at);
      }
    }
    panel.upcoming.next = tile.upcoming.next;

    if constexpr (Slice::kQuantised) {
      NF_UNROLL
      for (uint32_t t = 0; t < T; ++t)
        add_outliers<R>(panel, panel.cursors[token + t], tile.totals[t * Limbs + Limbs - 1]);
    }
    if constexpr (Slice::kTotalsInRegisters) copy_totals<R, kColumns>(in_registers, kept);
    if (panel.ends_rows()) write<R>(panel, token, T, kept);
  }

  template <uint32_t R, uint32_t C>
  NF_INLINE static void copy_totals(ColumnTotals from, ColumnTotals to) {
    NF_UNROLL
    for (uint32_t i = 0; i < C * R; ++i) to[i / R][i % R] = from[i / R][i % R];
  }

  template <uint32_t R>
  [[gnu::noinline]] static void write(const Panel& panel, uint32_t token, uint32_t count, ColumnTotals totals) {
    const Product product = panel.product;
    for (uint32_t t = 0, first = panel.first_token + token, row = panel.row; t < count; ++t, totals += Limbs) {
      NF_UNROLL
      for (uint32_t r = 0; r < R; ++r)
        write_results<Limbs, Block::kLimbBits>(product, first + t, row + r * kRows, totals[0][r], totals[Limbs - 1][r]);
    }
  }

  // A group's offset multiplies the sum of its inputs. That is a small product of its own, with a column for each
  // group of a strip. Its sums fit 32 bits, since factors have 6 bits and an input block's sum at most 22.
  template <uint32_t R, uint32_t C>
  NF_INLINE static void add_offsets(const Tile<Isa, Slice, R, C>& tile, const Panel& panel, uint32_t at) {
    const auto* const offsets = panel.offsets + at / kBlockValues;
    const Block* inputs[C];
    find_blocks(tile.columns, at, inputs);
    I32 sums[C][R]{};
    for (uint32_t group = 0, groups = panel.layout.offset_groups; group < groups; ++group) {
      const uint32_t sum_index = groups == 1 ? 2 : group;
#pragma GCC unroll 1
      for (size_t block = 0; block < kStripColumns / kBlockValues; ++block) {
        NF_UNROLL
        for (uint32_t i = 0; i < C * R; ++i) {
          const int32_t input_sum = inputs[i / R][block * kInterleaved<Block>].sums[sum_index];
          I32& sum = sums[i / R][i % R];
          sum = held<Isa>(sum + offsets[block][i % R].factors[group] * input_sum);
        }
      }
    }
    tile.widen(sums, [&](uint32_t r) { return offsets[0][r].scale; });
  }

  // An outlier belongs to the last limb, and meets one weight of each row, which is read back from the panel.
  template <uint32_t R>
  NF_INLINE static void add_outliers(const Panel& panel, Cursor& cursor, Totals<Isa>* totals) {
    if (cursor.outlier_index >= panel.end) return;
    const Outlier* outlier = cursor.outlier;
    do {
      const uint32_t at = outlier->index - panel.begin;
      NF_UNROLL
      for (uint32_t r = 0; r < R; ++r) {
        I32 weight = panel.slices[at / Slice::kValues][r].weight(at % Slice::kValues, panel.layout.zero_bits);
        if (const uint32_t groups = panel.layout.offset_groups; groups != 0) {
          const Offsets& offsets = panel.offsets[at / kBlockValues][r];
          weight += offsets.factors[at % kBlockValues * groups / kBlockValues] * offsets.scale;
        }
        totals[r].add_each(weight, outlier->value);
      }
    } while ((++outlier)->index < panel.end);
    cursor.outlier = outlier;
    cursor.outlier_index = outlier->index;
  }
};

}  // namespace nf::simd
