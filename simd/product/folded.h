// simd/product/folded.h: the lossless product of K-type weights with a batch (GEMM).
//
// It takes one super-block of a few dozen rows at a time. That much is unpacked into a panel of 16-bit weights, which
// stays in the first-level cache while every token meets it. Two things keep the multipliers on useful work:
//
// Folding. In a K type, a group's scale is the block's F16 times a small integer. The panel holds each code times that
// integer, so that many groups add up in 32 bits before one multiply by the F16 widens them to 64.
//
// Winograd's pairing (1968). w0 x0 + w1 x1 = (w0 + x1)(w1 + x0) - w0 w1 - x0 x1, where the last two terms belong to one
// row and to one token. It trades a multiply for two adds, which pays on a CPU whose adders are units of their own.
#pragma once

#include "simd/product/results.h"

namespace nf::simd {

// Lets a descriptor give each scale as base * factor, where the base is the same for the whole block.
template <class Isa>
struct FactoredRows : Rows<Isa> {
  using Word = typename Isa::U32;
  using I32 = typename Isa::I32;
  struct Scale {
    I32 base;  // Q24
    I32 factor;

    NF_INLINE Scale operator-() const { return {-base, factor}; }
  };

  NF_INLINE static Scale half(Word bits) { return {Rows<Isa>::half(bits), broadcast<I32>(1)}; }
  NF_INLINE static Scale times(Scale scale, Word signed_factor) { return {scale.base, as<I32>(signed_factor)}; }
};

template <class Isa>
class FoldedGemm {
  using I32 = typename Isa::I32;
  using U32 = typename Isa::U32;
  using I16 = typename VectorOf<int16_t, sizeof(I32)>::Type;
  static constexpr uint32_t kRows = kLanes<I32>;
  static constexpr uint32_t kRowVectors = Isa::kPanelRowVectors;  // in a full panel; the last may have 2

  // 32 columns of a vector of rows. Weight i is scale * weights[i] + offset_scale * the offset factor of its group.
  struct Slice {
    I32 weights[kBlockValues / 2];  // two in each lane, in the order of Int16Block: word k even, word k odd, ...
    I32 offset_factors[2];          // of each group: {factor, 256 * factor}, to meet Int16Block::split_sums
    I32 scale;                      // Q24
    I32 offset_scale;               // Q24
    I32 pair_sum;                   // Winograd's term of each row, over the run that ends with this slice
  };
  static_assert(sizeof(Slice) == kFoldedSliceVectors * sizeof(I32));
  using Panel = Slice (*)[kRowVectors];               // [block of 32 columns][row vector]
  using ColumnTotals = Totals<Isa> (*)[kRowVectors];  // [column of the inputs][row vector]

  // What the tiles need to know of a type. It is no template argument, so that all types share their code.
  struct Layout {
    uint32_t run;            // slices whose products add up in 32 bits, under one scale
    uint32_t offset_groups;  // in a slice; 0 if the type has no offsets
  };

  // Where a token's inputs are, and the first of its outliers that is still to come.
  struct Cursor {
    const Int16Block* blocks;  // [block of 32 columns][limb]
    const Outlier* outlier;
    uint64_t outlier_index;  // a copy, since the lists lie far apart
  };
  static_assert(sizeof(Cursor) <= kFoldedCursorBytes);

  // One panel, against some tokens.
  struct Work {
    const Matrix& matrix;
    Layout layout;
    bool winograd;
    uint32_t tokens;
    Panel panel;
    ColumnTotals totals;
    Cursor* cursors;           // [token]
    uint32_t first_block = 0;  // in the row

    NF_INLINE const Int16Block* inputs(uint32_t token) const { return cursors[token].blocks + 2 * first_block; }
  };

 public:
  template <class Type>
  static void multiply(const Product& product) {
    static_assert(Type::kValues == kPanelBlocks * kBlockValues && Type::kScale.max_factor <= Int16Block::kMaxWeight);
    constexpr Layout kLayout{run_of<Type>(), Type::kOffset.max_factor != 0 ? kBlockValues / Type::kGroup : 0};
    multiply(product, kLayout, fill_panel<Type>);
  }

 private:
  // The longest run whose sums fit 32 bits. The limbs of an input block add up to at most kMaxLimbSum in magnitude.
  template <class Type>
  static constexpr uint32_t run_of() {
    uint32_t run = kPanelBlocks;
    while (uint64_t{run} * Type::kScale.max_factor * Int16Block::kMaxLimbSum > uint64_t{1} << 31) run /= 2;
    return run;
  }

  using FillPanel = void (*)(const Work& work, uint32_t row, uint32_t row_vectors);

  [[gnu::noinline]] static void multiply(const Product& product, Layout layout, FillPanel fill) {
    const Matrix& matrix = product.matrix;
    const uint32_t row_blocks = matrix.columns / kBlockValues;
    const uint32_t count = input_count(product);
    const auto panel = static_cast<Panel>(product.panel);
    const auto totals = reinterpret_cast<ColumnTotals>(panel + kPanelBlocks);
    const auto cursors = reinterpret_cast<Cursor*>(totals + size_t{2} * min(count, kPanelTokens));
    for (uint32_t first = 0; first < count; first += kPanelTokens) {
      Work work{matrix, layout, product.winograd, min(count - first, kPanelTokens), panel, totals, cursors};
      for (uint32_t next = 0, row_vectors = 0; next < matrix.rows; next += row_vectors * kRows) {
        row_vectors = matrix.rows - next > 2 * kRows && matrix.rows >= kRowVectors * kRows ? kRowVectors : 2;
        const uint32_t row = min(next, matrix.rows - row_vectors * kRows);  // the last panel may repeat some rows
        start_rows(work, product, first);
        for (work.first_block = 0; work.first_block < row_blocks; work.first_block += kPanelBlocks) {
          fill(work, row, row_vectors);
          row_vectors == kRowVectors ? use_panel<kRowVectors>(work) : use_panel<2>(work);
          add_outliers(work, row_vectors);
        }
        for (uint32_t token = 0; token < work.tokens; ++token) {
          for (uint32_t r = 0; r < row_vectors; ++r) {
            write_results<2>(product, first + token, row + r * kRows, totals[2 * token][r], totals[2 * token + 1][r]);
          }
        }
      }
    }
  }

  NF_INLINE static void start_rows(const Work& work, const Product& product, uint32_t first_token) {
    for (uint32_t token = 0; token < work.tokens; ++token) {
      const uint32_t input = product.input(first_token + token);
      const Outlier* outlier = product.inputs->tokens[input].outliers;
      work.cursors[token] = {product.inputs->column<Int16Block>(2 * input), outlier, outlier->index};
      NF_UNROLL
      for (uint32_t i = 0; i < 2 * kRowVectors; ++i) work.totals[2 * token + i / kRowVectors][i % kRowVectors] = {};
    }
  }

  // Unpacks a super-block of each row, and prefetches as many bytes of the rows that follow.
  template <class Type>
  [[gnu::flatten, gnu::noinline]] static void fill_panel(const Work& work, uint32_t row, uint32_t row_vectors) {
    constexpr uint32_t kWords = Type::kGroup / 4;
    constexpr uint32_t kRun = run_of<Type>();
    constexpr uint32_t kGroups = kBlockValues / Type::kGroup;
    constexpr uint32_t kGroupBytes = divide_up(kRows * Type::kBytes * Type::kGroup, Type::kValues);
    const Matrix& matrix = work.matrix;
    const size_t first_byte = size_t{work.first_block} / kPanelBlocks * Type::kBytes;
    auto ahead =
        reinterpret_cast<uintptr_t>(matrix.row(row)) + size_t{row_vectors} * kRows * (matrix.row_bytes + first_byte);
    for (uint32_t r = 0; r < row_vectors; ++r) {
      uint32_t group_index = 0;
      I32 pair_sum{};
      const auto take = [&](const auto& group) NF_INLINE_LAMBDA {
        prefetch(ahead, kGroupBytes);
        ahead += kGroupBytes;
        Slice& slice = work.panel[group_index / kGroups][r];
        const uint32_t half = group_index % kGroups;
        if (group_index++ % (kGroups * kRun) == 0) pair_sum = I32{};
        const auto factor = as<I16>(as<U32>(group.scale.factor) << 16 | (as<U32>(group.scale.factor) & 0xFFFF));
        const auto folded = [factor](I32 codes) { return as<I32>((as<I16>(codes) - int16_t{Type::kZero}) * factor); };
        NF_UNROLL
        for (uint32_t k = 0; k < kWords; ++k) {
          const I32 even = folded(as<I32>(group.codes[k]) & 0x00FF00FF);
          const I32 odd = folded(Isa::high_bytes(as<I32>(group.codes[k])));
          slice.weights[2 * (half * kWords + k)] = Isa::to_panel(even);
          slice.weights[2 * (half * kWords + k) + 1] = Isa::to_panel(odd);
          if constexpr (Isa::kCanPair) {
            if (Int16Block::is_paired(k)) pair_sum = Isa::dot_int16(pair_sum, even, odd);
          }
        }
        slice.scale = group.scale.base;
        slice.pair_sum = pair_sum;
        if constexpr (Type::kOffset.max_factor != 0) {
          slice.offset_factors[half] = Isa::to_panel(group.offset.factor | group.offset.factor << 24);
          slice.offset_scale = group.offset.base;
        }
      };
      Type::decode(FactoredRows<Isa>{{matrix.row(row + r * kRows) + first_byte, matrix.row_bytes}}, take);
    }
  }

  template <uint32_t R>
  NF_INLINE static void use_panel(const Work& work) {
    for_runs<Isa::kPanelSums / R / 2>(work.tokens, [&]<class Count>(Count, uint32_t token) {
      (work.winograd ? tile<R, Count::kValue, Isa::kCanPair> : tile<R, Count::kValue, false>)(work, token);
      if (work.layout.offset_groups != 0) add_offsets<R, Count::kValue>(work, token);
    });
  }

  // R row vectors of the panel, times both limbs of T tokens.
  template <uint32_t R, uint32_t T, bool Paired>
  [[gnu::flatten, gnu::noinline]] static void tile(const Work& work, uint32_t token) {
    const Int16Block* inputs[T];
    uintptr_t to_next_tile[T];  // in bytes
    NF_UNROLL
    for (uint32_t t = 0; t < T; ++t) {
      inputs[t] = work.inputs(token + t);
      to_next_tile[t] = reinterpret_cast<uintptr_t>(work.inputs(min(token + T + t, work.tokens - 1))) -
                        reinterpret_cast<uintptr_t>(inputs[t]);
    }
    const uint32_t run = work.layout.run;
    ColumnTotals totals = work.totals + 2 * token;
    for (Panel slices = work.panel, end = slices + kPanelBlocks; slices != end;) {
      I32 sums[2 * T][R]{};
      if constexpr (Paired) {
        uint32_t pair_sums[2 * T]{};
        for (uint32_t block = 0; block < run; ++block) {
          NF_UNROLL
          for (uint32_t c = 0; c < 2 * T; ++c) pair_sums[c] -= inputs[c / 2][2 * block + c % 2].pair_sum;
          asm("");  // too short a loop to vectorise
        }
        NF_UNROLL
        for (uint32_t i = 0; i < 2 * T * R; ++i)
          sums[i / R][i % R] = as<I32>(pair_sums[i / R] - as<U32>(slices[run - 1][i % R].pair_sum));
      }
      uint32_t left = run;
      do {
        NF_UNROLL
        for (uint32_t t = 0; t < T; ++t)
          prefetch(reinterpret_cast<uintptr_t>(inputs[t]) + to_next_tile[t], 2 * sizeof(Int16Block));
        NF_UNROLL
        for (uint32_t k = 0; k < kBlockValues / 4; ++k) {
          Int16Block::is_paired(k) ? add_words<Paired>(*slices, inputs, k, sums)
                                   : add_words<false>(*slices, inputs, k, sums);
        }
        NF_UNROLL
        for (const Int16Block*& input : inputs) input = opaque_offset(input, 2 * sizeof(Int16Block));
        ++slices;
      } while (--left != 0);
      widen(sums, slices[-1], &Slice::scale, totals);
    }
  }

  // Columns 4k to 4k + 3 of the slices.
  template <bool Paired, uint32_t R, uint32_t T>
  NF_INLINE static void add_words(const Slice* slices, const Int16Block* const (&inputs)[T], uint32_t k,
                                  I32 (&sums)[2 * T][R]) {
    const auto held = [](I32 value) { return Isa::pin(value), value; };
    if constexpr (Paired) {
      I32 even[R];
      I32 odd[R];
      NF_UNROLL
      for (uint32_t r = 0; r < R; ++r)
        even[r] = held(slices[r].weights[2 * k]), odd[r] = held(slices[r].weights[2 * k + 1]);
      NF_UNROLL
      for (uint32_t c = 0; c < 2 * T; ++c) {
        const auto x_even = as<I16>(held(Isa::input_word(inputs[c / 2][c % 2].values[0], k)));
        const auto x_odd = as<I16>(held(Isa::input_word(inputs[c / 2][c % 2].values[1], k)));
        NF_UNROLL
        for (uint32_t r = 0; r < R; ++r) {
          sums[c][r] =
              held(Isa::dot_int16(sums[c][r], as<I32>(as<I16>(even[r]) + x_odd), as<I32>(as<I16>(odd[r]) + x_even)));
        }
      }
    } else {
      NF_UNROLL
      for (uint32_t odd = 0; odd < 2; ++odd) {
        I32 weights[R];
        NF_UNROLL
        for (uint32_t r = 0; r < R; ++r) weights[r] = held(slices[r].weights[2 * k + odd]);
        NF_UNROLL
        for (uint32_t c = 0; c < 2 * T; ++c) {
          const auto x = Isa::input_word(inputs[c / 2][c % 2].values[odd], k);
          NF_UNROLL
          for (uint32_t r = 0; r < R; ++r) sums[c][r] = held(Isa::dot_int16(sums[c][r], weights[r], x));
        }
      }
    }
  }

  // totals += sums * scale. The totals stay in memory, since the sums fill the registers.
  template <uint32_t C, uint32_t R>
  NF_INLINE static void widen(const I32 (&sums)[C][R], const Slice* slices, I32 Slice::*scale, ColumnTotals totals) {
    asm volatile("" : "+r"(totals));
    NF_UNROLL
    for (uint32_t r = 0; r < R; ++r) {
      const I32 factor = slices[r].*scale;
      NF_UNROLL
      for (uint32_t c = 0; c < C; ++c) totals[c][r].add(sums[c][r], factor);
    }
  }

  // A group's offset multiplies the sum of its inputs. That is a small product of its own, with a column for each
  // group.
  template <uint32_t R, uint32_t T>
  [[gnu::flatten, gnu::noinline]] static void add_offsets(const Work& work, uint32_t token) {
    const uint32_t groups = work.layout.offset_groups;
    const uint32_t first_sum = groups == 1 ? 2 : 0;
    const Int16Block* inputs[T];
    NF_UNROLL
    for (uint32_t t = 0; t < T; ++t) inputs[t] = work.inputs(token + t);
    I32 sums[2 * T][R]{};
    for (uint32_t step = 0; step < kPanelBlocks * groups; ++step) {
      const uint32_t block = step >> (groups - 1);
      const uint32_t group = step & (groups - 1);
      NF_UNROLL
      for (uint32_t i = 0; i < 2 * T * R; ++i) {
        const Int16Block& input = inputs[i / R / 2][2 * block + i / R % 2];
        I32& sum = sums[i / R][i % R];
        sum = Isa::dot_int16(sum, work.panel[block][i % R].offset_factors[group],
                             Isa::input_word(input.split_sums + first_sum + group, 0));
        Isa::pin(sum);
      }
    }
    widen(sums, work.panel[0], &Slice::offset_scale, work.totals + 2 * token);
  }

  // An outlier belongs to the high limb, and meets one weight of each row, which is read back from the panel.
  NF_INLINE static void add_outliers(const Work& work, uint32_t row_vectors) {
    const uint32_t begin = work.first_block * kBlockValues;
    for (uint32_t token = 0; token < work.tokens; ++token) {
      for (Cursor& cursor = work.cursors[token]; cursor.outlier_index < begin + kPanelBlocks * kBlockValues;
           cursor.outlier_index = (++cursor.outlier)->index) {
        const Outlier* outlier = cursor.outlier;
        const uint32_t at = outlier->index % kBlockValues;
        for (uint32_t r = 0; r < row_vectors; ++r) {
          const Slice& slice = work.panel[(outlier->index - begin) / kBlockValues][r];
          I32 weight =
              (Isa::from_panel(slice.weights[at / 4 * 2 + at % 2]) << (at % 4 < 2 ? 16 : 0) >> 16) * slice.scale;
          if (work.layout.offset_groups != 0) {
            const I32 factors = Isa::from_panel(slice.offset_factors[at * work.layout.offset_groups / kBlockValues]);
            weight += (factors & 0xFFFF) * slice.offset_scale;
          }
          work.totals[2 * token + 1][r].add_each(weight, outlier->value);
        }
      }
    }
  }
};

}  // namespace nf::simd
