// gguf/blocks/scaled.h: the types whose groups of 32 weights have a scale and no offset.
#pragma once

#include "gguf/blocks/grid_types.h"

namespace nf::blocks {

struct Q8_0 : Block<TensorType::kQ8_0, 32, 34> {
  static constexpr const char* kName = "Q8_0";
  static constexpr int kCodeBits = 8, kZero = 128;
  static constexpr Half kScale{0, 128};
  template <class Rows, class Emit>
  NF_INLINE static void decode(const Rows& rows, Emit&& emit) {
    const auto add_zero = [](auto word) { return word ^ 128 * kEachByte; };
    auto codes = code_pair(rows, 2);
    emit(group<Rows>(each(codes.quads[0], add_zero), each(codes.quads[1], add_zero), Rows::half(rows.word(0))));
  }
};

struct Q4_0 : Nibbles<TensorType::kQ4_0, 4, false> {
  static constexpr const char* kName = "Q4_0";
};
struct Q5_0 : Nibbles<TensorType::kQ5_0, 5, false> {
  static constexpr const char* kName = "Q5_0";
};

// Sixteen bytes of nibbles, looked up in a table of codes.
template <class Rows, class Word = typename Rows::Word>
NF_INLINE Group<Rows, 32> table_group(const Quad<Word>& packed, const uint8_t (&table)[16],
                                      typename Rows::Scale scale) {
  const auto look_up = [&table](Word nibbles) { return Rows::look_up(table, nibbles); };
  return group<Rows>(each(field<4>(packed, 0), look_up), each(field<4>(packed, 4), look_up), scale);
}

// The levels of IQ4_NL and IQ4_XS, plus 128.
constexpr uint8_t kNonLinear[16] = {1, 24, 45, 63, 79, 93, 106, 118, 129, 141, 153, 166, 181, 197, 217, 241};

struct IQ4_NL : Block<TensorType::kIQ4_NL, 32, 18> {
  static constexpr const char* kName = "IQ4_NL";
  static constexpr int kCodeBits = 8, kZero = 128;
  static constexpr Half kScale{0, 127};
  template <class Rows, class Emit>
  NF_INLINE static void decode(const Rows& rows, Emit&& emit) {
    emit(table_group<Rows>(rows.codes(2), kNonLinear, Rows::half(rows.word(0))));
  }
};

struct IQ4_XS : Block<TensorType::kIQ4_XS, 256, 136> {
  static constexpr const char* kName = "IQ4_XS";
  static constexpr int kCodeBits = 8, kZero = 128;
  static constexpr Half kScale{0, 32 * 127};
  template <class Rows, class Emit>
  NF_INLINE static void decode(const Rows& rows, Emit&& emit) {
    const auto head = rows.quad(0);
    const auto scale = Rows::half(head.words[0]);
    for (uint32_t j = 0; j < 8; ++j) {
      const auto factor = (head.words[1] >> (4 * j) & 15) | (head.words[0] >> (16 + 2 * j) & 3) << 4;
      emit(table_group<Rows>(rows.codes(8 + 16 * j), kNonLinear, Rows::times(scale, factor - 32)));
    }
  }
};

// Twice each E2M1 value, plus 32.
constexpr uint8_t kMxfp4Levels[16] = {32, 33, 34, 35, 36, 38, 40, 44, 32, 31, 30, 29, 28, 26, 24, 20};

struct MXFP4 : Block<TensorType::kMXFP4, 32, 17> {
  static constexpr const char* kName = "MXFP4";
  static constexpr int kCodeBits = 6, kZero = 32;
  static constexpr uint32_t kUnitExponent = 104;  // the scale byte that stands for 2^-24
  template <class Rows, class Emit>
  NF_INLINE static void decode(const Rows& rows, Emit&& emit) {
    using Word = typename Rows::Word;
    const Word exponent = rows.word(0) & 255;
    const Word whole = max(exponent, Word{} + kUnitExponent);
    const auto levels = table_group<Rows>(rows.codes(1), kMxfp4Levels, Rows::power_of_two(whole - kUnitExponent));
    if constexpr (sizeof(Word) > sizeof(uint32_t)) {
      if (!Rows::any(whole - exponent)) [[likely]]
        return emit(levels);
    }
    // A scale below 2^-24 is applied to the codes instead, which rounds each weight once.
    const Word shift = min(whole - exponent, Word{} + 5);
    const Word each_byte = Word{} + kEachByte;
    // Only right shifts, since on SSE Clang makes a float conversion of a left one.
    const Word half = each_byte * 16 >> (5 - shift) & 31 * kEachByte;
    const Word mask = (each_byte * 128 >> shift) * 2 - each_byte;
    const Word zero = each_byte * kZero;
    const auto rounded = [&](Word nibbles) {
      return ((Rows::look_up(kMxfp4Levels, nibbles) + half) >> shift & mask) + zero - (zero >> shift);
    };
    const auto packed = rows.quad(1);
    emit(group<Rows>(Rows::as_codes(each(field<4>(packed, 0), rounded)),
                     Rows::as_codes(each(field<4>(packed, 4), rounded)), levels.scale));
  }
};

struct TQ2_0 : Block<TensorType::kTQ2_0, 256, 66> {
  static constexpr const char* kName = "TQ2_0";
  static constexpr int kCodeBits = 2, kZero = 1;
  static constexpr Half kScale{64, 2};
  template <class Rows, class Emit>
  NF_INLINE static void decode(const Rows& rows, Emit&& emit) {
    const auto scale = Rows::half(rows.word(62) >> 16);
    Quad<typename Rows::Word> first{};
    for_two_bit_groups(rows, 0, [&](const auto& codes, uint32_t j) NF_INLINE_LAMBDA {
      if (j % 2 == 1) emit(group<Rows>(first, codes, scale));
      first = codes;
    });
  }
};

// An F16 scale, and then 16 bytes of codes in plain order.
template <TensorType Id, uint32_t Bits>
struct PlainBits : Block<Id, 128 / Bits, 18> {
  static constexpr int kCodeBits = 2, kZero = 1;
  static constexpr Half kScale{0, Bits};
  template <class Rows, class Emit>
  NF_INLINE static void decode(const Rows& rows, Emit&& emit) {
    const auto scale = Rows::half(rows.word(0));
    const auto packed = rows.quad(2);
    for (uint32_t j = 0; j < 4; j += Bits) {
      const auto word = [&](uint32_t i) NF_INLINE_LAMBDA {
        const auto bits = packed.words[j + i * Bits / 8] >> (4 * Bits * i % 32);
        return Bits == 1 ? bits_to_bytes<1>(bits) : fields_to_bytes<2>(bits);
      };
      emit(group<Rows>(Rows::as_codes({{word(0), word(1), word(2), word(3)}}),
                       Rows::as_codes({{word(4), word(5), word(6), word(7)}}), scale));
    }
  }
};
struct Q1_0 : PlainBits<TensorType::kQ1_0, 1> {
  static constexpr const char* kName = "Q1_0";
};
struct Q2_0 : PlainBits<TensorType::kQ2_0, 2> {
  static constexpr const char* kName = "Q2_0";
};

using ScaledTypes =
    TypeList<Q8_0, Q4_0, Q5_0, IQ4_NL, IQ4_XS, MXFP4, TQ2_0, IQ1_S, IQ2_XXS, IQ3_XXS, IQ3_S, Q1_0, Q2_0>;

}  // namespace nf::blocks
