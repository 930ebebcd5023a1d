// gguf/blocks.h: one descriptor per tensor type, which turns a block's bytes into integer codes and scales.
//
// A descriptor is written once for any number of rows at a time. It reads the block through a `Rows` type, whose `Word`
// is a uint32_t for one row (gguf/one_row.h) or a vector with a row in each lane (simd/product/rows.h). A word holds
// four consecutive bytes, lowest first, so each mask and shift below works on four codes of every row. Bytes that are
// read with `codes` may lie in another order, so they allow only operations that treat all bytes and rows alike.
#pragma once

#include "fixedpoint/ieee.h"
#include "fixedpoint/name_list.h"
#include "gguf/tensor_type.h"

namespace nf::blocks {

// Sixteen consecutive bytes.
template <class Word>
struct Quad {
  Word words[4];
};

// Consecutive weights that share a scale. Weight i is scale * (byte i of codes - the type's kZero) + offset, in Q24.
template <class Rows, int Values>
struct Group {
  typename Rows::Word codes[Values / 4];
  typename Rows::Scale scale;
  typename Rows::Scale offset;
};

// The F16 at byte `at` of a block, and the most that the rest of the block multiplies it by.
struct Half {
  uint32_t at = 0;
  uint32_t reach = 0;
};

template <TensorType Id, uint32_t Values, uint32_t Size>
struct Block {
  static constexpr TensorType kId = Id;
  static constexpr uint32_t kValues = Values;
  static constexpr uint32_t kBytes = Size;
  static constexpr bool kIsFloat = Values == 1;
  static constexpr int kGroup = 32;
  static constexpr int kZero = 0;
  static constexpr Half kOffset{};  // a reach of 0 means that the type has no offset
};

inline constexpr uint32_t kEachByte = 0x01010101;

// `Count` bits of each byte, from bit `shift`, moved to bit `To`.
template <int Count, uint32_t To = 0, class Word>
NF_INLINE Quad<Word> field(const Quad<Word>& q, uint32_t shift) {
  constexpr uint32_t kMask = ((1U << Count) - 1) * kEachByte;
  const auto word = [&](int i) NF_INLINE_LAMBDA {
    return (shift >= To ? q.words[i] >> (shift - To) : q.words[i] << (To - shift)) & kMask << To;
  };
  return {{word(0), word(1), word(2), word(3)}};
}

template <class Word, class Function>
NF_INLINE Quad<Word> each(const Quad<Word>& q, Function function) {
  return {{function(q.words[0]), function(q.words[1]), function(q.words[2]), function(q.words[3])}};
}

template <class Word>
NF_INLINE Quad<Word> operator|(const Quad<Word>& a, const Quad<Word>& b) {
  return {{a.words[0] | b.words[0], a.words[1] | b.words[1], a.words[2] | b.words[2], a.words[3] | b.words[3]}};
}

template <class Word>
NF_INLINE Word byte_of(const Quad<Word>& q, uint32_t index) {
  return q.words[index / 4] >> (index % 4 * 8) & 255;
}

template <class Rows, class Word = typename Rows::Word, class Scale = typename Rows::Scale>
NF_INLINE Group<Rows, 16> group(const Quad<Word>& q, Scale scale, Scale offset = Scale{}) {
  return {{q.words[0], q.words[1], q.words[2], q.words[3]}, scale, offset};
}

template <class Rows, class Word = typename Rows::Word, class Scale = typename Rows::Scale>
NF_INLINE Group<Rows, 32> group(const Quad<Word>& a, const Quad<Word>& b, Scale scale, Scale offset = Scale{}) {
  return {
      {a.words[0], a.words[1], a.words[2], a.words[3], b.words[0], b.words[1], b.words[2], b.words[3]}, scale, offset};
}

// Sets bit 4 of byte i to bit first + i of `bits`.
template <class Rows, class Word = typename Rows::Word>
NF_INLINE Quad<Word> with_fifth_bits(const Quad<Word>& q, Word bits, uint32_t first) {
  const auto word = [&](uint32_t i) { return Rows::add_fifth_bits(q, i, bits, first); };
  return {{word(0), word(1), word(2), word(3)}};
}

// Two-bit codes 16 j to 16 j + 15 of the 256 that start at byte `at`, moved to bit `To`.
template <uint32_t To = 0, class Rows>
NF_INLINE auto two_bits(const Rows& rows, uint32_t at, uint32_t j) {
  return field<2, To>(rows.codes(at + j / 8 * 32 + j % 2 * 16), j / 2 % 4 * 2);
}

struct F32 : Block<TensorType::kF32, 1, 4> {
  static constexpr const char* kName = "F32";
  static constexpr FloatFormat kFormat = kFloat32;
};

struct F16 : Block<TensorType::kF16, 1, 2> {
  static constexpr const char* kName = "F16";
  static constexpr FloatFormat kFormat = kFloat16;
};

struct BF16 : Block<TensorType::kBF16, 1, 2> {
  static constexpr const char* kName = "BF16";
  static constexpr FloatFormat kFormat = kBfloat16;
};

struct Q8_0 : Block<TensorType::kQ8_0, 32, 34> {
  static constexpr const char* kName = "Q8_0";
  static constexpr int kCodeBits = 8, kZero = 128;
  static constexpr Half kScale{0, 128};
  template <class Rows, class Emit>
  NF_INLINE static void decode(const Rows& rows, Emit&& emit) {
    const auto add_zero = [](auto word) { return word ^ 128 * kEachByte; };
    emit(group<Rows>(each(rows.codes(2), add_zero), each(rows.codes(18), add_zero), Rows::half(rows.word(0))));
  }
};

// Q4_0, Q4_1, Q5_0 and Q5_1: a scale, perhaps an offset, perhaps 32 fifth bits, and 32 nibbles.
template <TensorType Id, int Bits, bool HasOffset>
struct Nibbles : Block<Id, 32, (HasOffset ? 4 : 2) + 4 * Bits> {
  static constexpr int kCodeBits = Bits, kZero = HasOffset ? 0 : 1 << (Bits - 1);
  static constexpr Half kScale{0, HasOffset ? (1 << Bits) - 1 : kZero}, kOffset{2, HasOffset ? 1 : 0};
  template <class Rows, class Emit>
  NF_INLINE static void decode(const Rows& rows, Emit&& emit) {
    const auto packed = rows.codes(Nibbles::kBytes - 16);
    auto low = field<4>(packed, 0);
    auto high = field<4>(packed, 4);
    auto halves = rows.word(0);
    if constexpr (Bits == 5) {
      const auto head = rows.quad(0);
      const auto bits = HasOffset ? head.words[1] : head.words[0] >> 16 | head.words[1] << 16;
      halves = head.words[0];
      low = with_fifth_bits<Rows>(low, bits, 0);
      high = with_fifth_bits<Rows>(high, bits, 16);
    }
    emit(group<Rows>(low, high, Rows::half(halves), HasOffset ? Rows::half(halves >> 16) : typename Rows::Scale{}));
  }
};
struct Q4_0 : Nibbles<TensorType::kQ4_0, 4, false> {
  static constexpr const char* kName = "Q4_0";
};
struct Q4_1 : Nibbles<TensorType::kQ4_1, 4, true> {
  static constexpr const char* kName = "Q4_1";
};
struct Q5_0 : Nibbles<TensorType::kQ5_0, 5, false> {
  static constexpr const char* kName = "Q5_0";
};
struct Q5_1 : Nibbles<TensorType::kQ5_1, 5, true> {
  static constexpr const char* kName = "Q5_1";
};

struct Q2_K : Block<TensorType::kQ2_K, 256, 84> {
  static constexpr const char* kName = "Q2_K";
  static constexpr int kCodeBits = 2, kGroup = 16;
  static constexpr Half kScale{80, 15 * 3}, kOffset{82, 15};
  template <class Rows, class Emit>
  NF_INLINE static void decode(const Rows& rows, Emit&& emit) {
    const auto halves = rows.word(80);
    const auto scale = Rows::half(halves);
    const auto offset = -Rows::half(halves >> 16);
    const auto factors = rows.quad(0);
    for (uint32_t j = 0; j < 16; ++j) {
      const auto both = byte_of(factors, j);
      emit(group<Rows>(two_bits(rows, 16, j), Rows::times(scale, both & 15), Rows::times(offset, both >> 4)));
    }
  }
};

struct Q3_K : Block<TensorType::kQ3_K, 256, 110> {
  static constexpr const char* kName = "Q3_K";
  static constexpr int kCodeBits = 3, kGroup = 16, kZero = 4;
  static constexpr Half kScale{108, 32 * 4};
  template <class Rows, class Emit>
  NF_INLINE static void decode(const Rows& rows, Emit&& emit) {
    const auto scale = Rows::half(rows.word(106) >> 16);
    const auto factors = rows.quad(92);  // the last 12 of these bytes hold 16 factors of 6 bits
    for (uint32_t j = 0; j < 16; ++j) {
      const auto low = byte_of(factors, 4 + j % 8) >> (j / 8 * 4) & 15;
      const auto high = byte_of(factors, 12 + j % 4) >> (j / 4 * 2) & 3;
      const auto codes = two_bits(rows, 32, j) | field<1, 2>(rows.codes(j % 2 * 16), j / 2);
      emit(group<Rows>(codes, Rows::times(scale, (low | high << 4) - 32)));
    }
  }
};

// Q4_K and Q5_K: two halves, 16 factors of 6 bits, perhaps 256 fifth bits, and 256 nibbles.
template <TensorType Id, int Bits>
struct SuperNibbles : Block<Id, 256, 16 + 32 * Bits> {
  static constexpr int kCodeBits = Bits;
  static constexpr Half kScale{0, 63 * ((1 << Bits) - 1)}, kOffset{2, 63};
  template <class Rows, class Emit>
  NF_INLINE static void decode(const Rows& rows, Emit&& emit) {
    const auto head = rows.quad(0);
    const auto scale = Rows::half(head.words[0]);
    const auto offset = -Rows::half(head.words[0] >> 16);
    const auto first_four = [](auto own) { return own & 63 * kEachByte; };
    const auto last_four = [](auto low, auto high) { return (low & 15 * kEachByte) | (high >> 2 & 48 * kEachByte); };
    const Quad<typename Rows::Word> factors{{first_four(head.words[1]), last_four(head.words[3], head.words[1]),
                                             first_four(head.words[2]), last_four(head.words[3] >> 4, head.words[2])}};
    for (uint32_t pair = 0; pair < 4; ++pair) {
      const uint32_t at = SuperNibbles::kBytes - 128 + 32 * pair;
      const auto first = rows.codes(at);
      const auto second = rows.codes(at + 16);
#pragma GCC unroll 2
      for (uint32_t nibble = 0; nibble < 2; ++nibble) {
        const uint32_t j = 2 * pair + nibble;
        auto low = field<4>(first, 4 * nibble);
        auto high = field<4>(second, 4 * nibble);
        if constexpr (Bits == 5) {
          low = low | field<1, 4>(rows.codes(16), j);
          high = high | field<1, 4>(rows.codes(32), j);
        }
        emit(group<Rows>(low, high, Rows::times(scale, byte_of(factors, j)),
                         Rows::times(offset, byte_of(factors, 8 + j))));
      }
    }
  }
};
struct Q4_K : SuperNibbles<TensorType::kQ4_K, 4> {
  static constexpr const char* kName = "Q4_K";
};
struct Q5_K : SuperNibbles<TensorType::kQ5_K, 5> {
  static constexpr const char* kName = "Q5_K";
};

struct Q6_K : Block<TensorType::kQ6_K, 256, 210> {
  static constexpr const char* kName = "Q6_K";
  static constexpr int kCodeBits = 6, kGroup = 16, kZero = 32;
  static constexpr Half kScale{208, 128 * 32};
  template <class Rows, class Emit>
  NF_INLINE static void decode(const Rows& rows, Emit&& emit) {
    using Words = Quad<typename Rows::Word>;
    const auto scale = Rows::half(rows.word(206) >> 16);
    const auto factors = rows.quad(192);
    for (uint32_t half = 0; half < 2; ++half) {
      const uint32_t at = 64 * half;
      const Words low[] = {rows.codes(at), rows.codes(at + 16), rows.codes(at + 32), rows.codes(at + 48)};
      const Words high[] = {rows.codes(128 + at / 2), rows.codes(144 + at / 2)};
#pragma GCC unroll 8
      for (uint32_t j = 0; j < 8; ++j) {
        const auto codes = field<4>(low[j % 4], j / 4 * 4) | field<2, 4>(high[j % 2], j / 2 * 2);
        emit(group<Rows>(codes,
                         Rows::times(scale, ((factors.words[2 * half + j / 4] >> (j % 4 * 8) & 255) ^ 128) - 128)));
      }
    }
  }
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
    // A scale below 2^-24 is applied to the codes instead, which rounds each weight once.
    const Word shift = min(whole - exponent, Word{} + 5);
    const Word each_byte = Word{} + kEachByte;
    const Word half = each_byte << shift >> 1 & 31 * kEachByte;
    const Word mask = (each_byte << (8 - shift)) - each_byte;
    const Word zero = each_byte * kZero;
    const auto rounded = [&](Word nibbles) {
      return ((Rows::look_up(kMxfp4Levels, nibbles) + half) >> shift & mask) + zero - (zero >> shift);
    };
    const auto packed = rows.quad(1);
    emit(group<Rows>(Rows::as_codes(each(field<4>(packed, 0), rounded)),
                     Rows::as_codes(each(field<4>(packed, 4), rounded)), Rows::power_of_two(whole - kUnitExponent)));
  }
};

struct TQ1_0 : Block<TensorType::kTQ1_0, 256, 54> {
  static constexpr const char* kName = "TQ1_0";
  static constexpr int kCodeBits = 2, kGroup = 16, kZero = 1;
  static constexpr Half kScale{52, 1};
  // Each byte is a fraction in base 3. Multiplying by `power`, of 3, brings the wanted digit to the front.
  template <class Word>
  NF_INLINE static Word digits(Word bytes, uint32_t power) {
    const auto alternate = [power](Word two)
                               NF_INLINE_LAMBDA { return ((two & 0x00FF00FF) * power & 0x00FF00FF) * 3 & 0x03000300; };
    return alternate(bytes) >> 8 | alternate(bytes >> 8);
  }
  template <class Rows, class Emit>
  NF_INLINE static void decode(const Rows& rows, Emit&& emit) {
    constexpr uint32_t kPowers[] = {1, 3, 9, 27, 81};
    const auto scale = Rows::half(rows.word(50) >> 16);
    for (uint32_t j = 0; j < 15; ++j) {
      const uint32_t power = kPowers[j < 10 ? j / 2 : j - 10];
      const auto packed = rows.codes(j < 10 ? j % 2 * 16 : 32);
      emit(group<Rows>(each(packed, [power](auto bytes) { return digits(bytes, power); }), scale));
    }
    const auto last = rows.word(48);
    emit(group<Rows>(Rows::as_codes({{digits(last, 1), digits(last, 3), digits(last, 9), digits(last, 27)}}), scale));
  }
};

struct TQ2_0 : Block<TensorType::kTQ2_0, 256, 66> {
  static constexpr const char* kName = "TQ2_0";
  static constexpr int kCodeBits = 2, kZero = 1;
  static constexpr Half kScale{64, 2};
  template <class Rows, class Emit>
  NF_INLINE static void decode(const Rows& rows, Emit&& emit) {
    const auto scale = Rows::half(rows.word(62) >> 16);
    for (uint32_t j = 0; j < 16; j += 2) emit(group<Rows>(two_bits(rows, 0, j), two_bits(rows, 0, j + 1), scale));
  }
};

// Firmware may define NF_TENSOR_TYPES as a string, such as "F16,Q4_0", to leave out the code of the other types. F32
// and Q8_0, which the self-test needs, always stay.
#ifdef NF_TENSOR_TYPES
template <class Type>
inline constexpr bool kIsBuilt = lists("F32,Q8_0," NF_TENSOR_TYPES, Type::kName);
#else
template <class Type>
inline constexpr bool kIsBuilt = true;
#endif

template <class... Types>
struct TypeList {
  // Calls visitor(Type{}) for the descriptor with this id, if this build has one.
  template <class Visitor>
  NF_INLINE static void visit(TensorType id, Visitor visitor) {
    static_cast<void>(((kIsBuilt<Types> && id == Types::kId && (visitor(Types{}), true)) || ...));
  }

  static constexpr TensorType kIds[] = {Types::kId...};
  static constexpr const char* kNames[] = {Types::kName...};
};

using Types = TypeList<F32, F16, BF16, Q8_0, Q4_0, Q4_1, Q5_0, Q5_1, Q2_K, Q3_K, Q4_K, Q5_K, Q6_K, IQ4_NL, IQ4_XS,
                       MXFP4, TQ1_0, TQ2_0>;

}  // namespace nf::blocks
