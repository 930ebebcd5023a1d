// simd/product/products.h: matrix products, written once for every vector instruction set and tensor type.
//
// A few tokens are bound by memory, so they meet each slice of weights as soon as that is unpacked. A batch is bound by
// multiplies, so it unpacks a few rows into a panel and then runs all its tokens against them.
#pragma once

#include "simd/kernels.h"
#include "simd/product/float_gemv.h"
#include "simd/product/gemv.h"
#include "simd/product/split_limbs.h"

namespace nf::simd {

template <class Isa>
class Products {
  using I32 = typename Isa::I32;
  using I64 = typename Isa::I64;
  static constexpr uint32_t kRows = kLanes<I32>;

  // The bytes of the next panel that have not been asked for yet.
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
            form == Form::kLongs && product.tokens == 1 && FloatStream<Isa, Type>::fits(product.matrix);
        along_rows             ? stream_floats<Type>(product)
        : form == Form::kLongs ? run<Type, FloatSlice<Isa>, 1>(product)
                               : run<Type, FloatSlice<Isa>, 2>(product);
      } else if (form != Form::kBytes) {
        if constexpr (Isa::kSplitsLimbs) {
          run<Type, SplitSlice<Isa, Type::kGroup, correction<Type>(true)>, 2>(product);
        } else {
          using Streamed = WordStream<Isa, Type::kGroup, correction<Type>(Type::kZero == 128)>;
          run<Type, WordSlice<Isa, Type::kGroup, correction<Type>(true)>, 2, Streamed>(product);
        }
      } else {
        constexpr uint32_t kChain = min<uint32_t>(Isa::int8_steps(Type::kCodeBits), Type::kGroup / 4);
        // Signed codes are centred where they must be, or where a panel pays for it once.
        constexpr bool kCentred = Isa::kSignedCodes ? Type::kCodeBits == 8 : Isa::centres_accumulators(Type::kCodeBits);
        using Tiled = ByteSlice<Isa, Type::kGroup, correction<Type>(kCentred || Isa::kSignedCodes), kChain>;
        run<Type, Tiled, 1, ByteStream<Isa, Type::kGroup, correction<Type>(kCentred), kChain>>(product);
      }
    });
  }

 private:
  template <class Type>
  static constexpr Correction correction(bool centred) {
    return Type::kOffset.reach != 0 ? Correction::kOffset : centred ? Correction::kNone : Correction::kZeroPoint;
  }

  template <class Type>
  static constexpr int kZeroBits = bit_width(Type::kZero) - 1;

  // Two rough vectors take one turn, in the code that is there for the two limbs of one.
  NF_INLINE static uint32_t turns(const Product& product) {
    return product.inputs->form == Form::kWords ? (product.tokens + 1) / 2 : product.tokens;
  }

  template <class Type, class Slice, uint32_t Limbs, class Streamed = Slice>
  static void run(const Product& product) {
    constexpr uint32_t kMostStreamed = Type::kIsFloat ? 1 : Isa::kStreamColumns / Limbs;
    const uint32_t count = turns(product);
    const uint32_t tile = count <= kMostStreamed ? kRows : Slice::kRowVectors * kRows;
    for (uint32_t next = 0; next < product.matrix.rows; next += tile) {
      const uint32_t row = min(next, product.matrix.rows - tile);  // a last, short tile goes over some rows again
      if (count == 1) {
        constexpr uint32_t kRoughLimbs = Isa::kApproximateHead && !Type::kIsFloat ? 1 : Limbs;
        const bool lone = product.tokens == 1 && product.inputs->form == Form::kWords;
        (lone ? stream<Type, Streamed, kRoughLimbs, 1> : stream<Type, Streamed, Limbs, 1>)(product, row);
      } else if (count > kMostStreamed) {
        fill_panel<Type, Slice>(product, row);
        use_panel<Slice, Limbs>(product, row, kZeroBits<Type>);
      } else if constexpr (kMostStreamed > 1) {
        constexpr uint32_t kFewer = max(kMostStreamed / 2, 2U);  // only two sizes have code of their own
        (count > kFewer ? stream<Type, Slice, Limbs, kMostStreamed> : stream<Type, Slice, Limbs, kFewer>)(product, row);
      }
    }
  }

  template <class Type>
  [[gnu::flatten, gnu::noinline]] static void stream_floats(const Product& product) {
    using Stream = FloatStream<Isa, Type>;
    const Matrix& matrix = product.matrix;
    const auto* x = reinterpret_cast<const int32_t*>(product.inputs->column<LongBlock>(product.input(0)));
    int64_t* out = product.out + product.result(0) * product.stride;
    for (uint32_t next = 0; next < matrix.rows; next += Stream::kRows) {
      const uint32_t row = min(next, matrix.rows - Stream::kRows);
      int64_t sums[Stream::kRows];
      Stream::multiply(matrix.row(row), matrix.row_bytes, x, sums);
      for (uint32_t i = 0; i < Stream::kRows; ++i) out[row + i] = round_shift(sums[i], product.shift);
    }
  }

  // Calls use(slice, at) along a vector of rows, and meanwhile fetches rows that will be wanted next.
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

  // With fewer than `Tokens`, the last one fills the other places.
  template <class Type, class Slice, uint32_t Limbs, uint32_t Tokens>
  [[gnu::flatten, gnu::noinline]] static void stream(const Product& product, uint32_t row) {
    const typename Slice::Block* columns[Tokens * Limbs];
    const Spill* spills[Tokens];
    uint32_t next_spill = UINT32_MAX;
    NF_UNROLL
    for (uint32_t t = 0; t < Tokens; ++t) {
      const uint32_t input = product.input(min(t, turns(product) - 1));
      NF_UNROLL
      for (uint32_t limb = 0; limb < Limbs; ++limb) {
        columns[t * Limbs + limb] = product.inputs->column<typename Slice::Block>(input * Limbs + limb);
      }
      spills[t] = product.inputs->tokens[input].spills;
      next_spill = min(next_spill, spills[t]->index);
    }
    Totals<Isa> totals[Tokens * Limbs][1]{};
    Totals<Isa> spilled[Tokens]{};
    unpack<Type, Slice>(product.matrix, row, [&](const Slice& slice, uint32_t at) {
      if constexpr (Slice::kHasSpills) {
        if (next_spill < at + Slice::kValues) [[unlikely]] {
          Slice in_memory = slice;
          const Slice* copied = displaced(&in_memory, 0);
          next_spill = UINT32_MAX;
          for (uint32_t t = 0; t < Tokens; ++t) {
            for (; spills[t]->index < at + Slice::kValues; ++spills[t]) {
              spilled[t].add_each(copied->weight(spills[t]->index - at, kZeroBits<Type>), spills[t]->value);
            }
            next_spill = min(next_spill, spills[t]->index);
          }
        }
      }
      Slice::multiply(&slice, columns, at, kZeroBits<Type>, totals);
    });
    NF_UNROLL
    for (uint32_t t = 0; t < Tokens; ++t) {
      const Totals<Isa>& top = totals[t * Limbs + Limbs - 1][0];
      if (t < turns(product))
        write<Limbs>(product, t, row, totals[t * Limbs][0],
                     {top.first + spilled[t].first, top.second + spilled[t].second});
    }
  }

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
    for_runs<Slice::kMostColumns / Limbs>(turns(product), [&]<class Count>(Count, uint32_t token) {
      upcoming.next = tile<Slice, Limbs, Count::kValue>(product, row, token, zero_bits, upcoming);
    });
  }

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
      if constexpr (Slice::kHasSpills) {
        for (const Spill* spill = product.inputs->tokens[product.input(token + t)].spills; spill->index < width;
             ++spill) {
          slices = panel + spill->index / Slice::kValues * kDepth;
          NF_UNROLL
          for (uint32_t r = 0; r < kDepth; ++r) {
            top[r].add_each(slices[r].weight(spill->index % Slice::kValues, zero_bits), spill->value);
          }
        }
      }
      NF_UNROLL
      for (uint32_t r = 0; r < kDepth; ++r)
        write<Limbs>(product, token + t, row + r * kRows, totals[t * Limbs][r], top[r]);
    }
    return upcoming.next;
  }

  // Rounding down the low limb's total drops only bits that cannot reach the result, so this still rounds once.
  template <uint32_t Limbs>
  NF_INLINE static void write(const Product& product, uint32_t token, uint32_t row, Totals<Isa> low, Totals<Isa> high) {
    const auto put = [&](uint32_t which, int exponent, I64 first, I64 second) {
      int64_t* out = product.out + product.result(which) * product.stride + row;
      store(out, round_shift(first, product.shift - exponent));
      store(out + kRows / 2, round_shift(second, product.shift - exponent));
    };
    const auto put_column = [&](uint32_t which, const Totals<Isa>& total) {
      put(which, product.inputs->tokens[product.input(which)].exponent, as<I64>(total.first), as<I64>(total.second));
    };
    if constexpr (Limbs == 1) {
      put_column(token, high);
    } else if (product.inputs->form == Form::kWords) {
      put_column(2 * token, low);
      if (2 * token + 1 < product.tokens) put_column(2 * token + 1, high);
    } else {
      put(token, kLimbBits, as<I64>(high.first) + (as<I64>(low.first) >> kLimbBits),
          as<I64>(high.second) + (as<I64>(low.second) >> kLimbBits));
    }
  }
};

}  // namespace nf::simd
