// gguf/blocks/grid_types.h: the IQ1, IQ2 and IQ3 types, whose blocks hold indexes into a grid of short vectors.
//
// Each type's `read` sorts a block into the same fields. From there all go the same way: a grid entry and a sign make a
// 4-bit number for each weight, which a table of 16 levels turns into its code. That is most of the work of a product,
// so it is not inlined into each loop.
#pragma once

#include "gguf/blocks/grids.h"
#include "gguf/one_row.h"

namespace nf::blocks {

inline constexpr uint32_t kEachHalf = 0x00010001;
inline constexpr uint32_t kEvenBytes = 255 * kEachHalf;

// `Count` words of a block, from byte `at`.
template <class Rows, uint32_t Count>
struct Words {
  using Word = typename Rows::Word;
  Word words[Count];

  NF_INLINE Words(const Rows& rows, uint32_t at) {
    for (uint32_t next = 0; next < Count; next += 4) {
      const uint32_t first = min(next, Count - 4);
      const auto quad = rows.quad(at + 4 * first);
      for (uint32_t i = 0; i < 4; ++i) words[first + i] = quad.words[i];
    }
  }
  NF_INLINE Word operator[](uint32_t index) const { return words[index]; }
  // Field `index` of those with `Bits` bits that start at word `first`.
  template <uint32_t Bits>
  NF_INLINE Word bits(uint32_t first, uint32_t index) const {
    return words[first + index * Bits / 32] >> (index * Bits % 32) & ((1U << Bits) - 1);
  }
};

// A block of 256 weights, whose grid has vectors of `Length`.
template <class Word, uint32_t Length>
struct GridFields {
  Word indexes[128 / Length];  // one in each half: of vectors 0 and 2, then 1 and 3, then 4 and 6, and so on
  Word signs[8];               // a bit for each weight
  Word factors[16];            // a group's scale is the block's times 2 * factor + 1
  Word scale;                  // an F16

  // Four vectors from number 4 * four on. Byte i of `low` and of `high` make the index of vector i.
  NF_INLINE void set_indexes(uint32_t four, Word low, Word high = Word{}) {
    indexes[2 * four] = (low & kEvenBytes) | (high << 8 & ~kEvenBytes);
    indexes[2 * four + 1] = (low >> 8 & kEvenBytes) | (high & ~kEvenBytes);
  }
  // Each byte has 7 signs. The eighth makes the count of ones even.
  NF_INLINE void set_even_signs(uint32_t j, Word bytes) {
    Word parity = bytes ^ bytes << 4;
    parity ^= parity << 2;
    signs[j] = bytes | ((parity ^ parity << 1) & 128 * kEachByte);
  }
  // Four times 7 signs, and then a factor.
  NF_INLINE void set_signs_and_factor(uint32_t j, Word bits) {
    set_even_signs(j, (bits & 0x7F) | (bits << 1 & 0x7F00) | (bits << 2 & 0x7F0000) | (bits << 3 & 0x7F000000));
    factors[j] = bits >> 28;
  }
};

// From fields whose indexes have become grid entries. `levels` has the code of each rank, and from 8 on, of each rank
// whose sign is set.
template <class Rows, uint32_t Length, class Word = typename Rows::Word>
[[gnu::noinline]] void grid_codes(const GridFields<Word, Length>& fields, const uint8_t (&levels)[16],
                                  Quad<Word> (&codes)[16]) {
  const auto spread = [](Word entry) NF_INLINE_LAMBDA { return (entry & 0x0F0F) | (entry << 12 & 0x0F0F0000); };
  for (uint32_t j = 0; j < 8; ++j) {
    const Word* entries = fields.indexes + j * 16 / Length;
    const Word signs = fields.signs[j];
    QuadPair<Word> pair;
#pragma GCC unroll 8
    for (uint32_t i = 0; i < 8; ++i) {
      const uint32_t vector = i * 4 / Length;
      Word ranks = spread(entries[vector / 4 * 2 + vector % 2] >> (vector / 2 % 2 * 16));
      if constexpr (Length == 8) ranks = ranks >> (i % 2 * 2) & 3 * kEachByte;
      pair.quads[i / 4].words[i % 4] = Rows::look_up(levels, ranks | bits_to_bytes<3>(signs >> (4 * i)));
    }
    codes[2 * j] = pair.quads[0];
    codes[2 * j + 1] = pair.quads[1];
  }
}

// The base of each grid type, which adds read(rows, fields), grid() and levels().
template <class Type, TensorType Id, uint32_t Size, uint32_t Length>
struct GridBlock : Block<Id, 256, Size> {
  template <class Rows, class Emit, class Word = typename Rows::Word>
  NF_INLINE static void decode(const Rows& rows, Emit&& emit) {
    GridFields<Word, Length> fields;
    Quad<Word> codes[16];
    if constexpr (sizeof(Word) > sizeof(uint32_t)) {
      unpack(rows.row_per_lane(), fields, codes);
    } else {
      unpack(OneRow{rows.block}, fields, codes);
    }
    const auto scale = Rows::half(fields.scale);
#pragma GCC unroll 1
    for (uint32_t j = 0; j < 256 / Type::kGroup; ++j) {
      const auto own = Rows::times(scale, 2 * fields.factors[j] + 1);
      if constexpr (Type::kGroup == 32) {
        emit(group<Rows>(Rows::as_codes(codes[2 * j]), Rows::as_codes(codes[2 * j + 1]), own));
      } else {
        emit(group<Rows>(Rows::as_codes(codes[j]), own));
      }
    }
  }

 private:
  template <class Rows, class Word = typename Rows::Word>
  [[gnu::noinline]] static void unpack(Rows rows, GridFields<Word, Length>& fields, Quad<Word> (&codes)[16]) {
    Type::read(rows, fields);
    if constexpr (sizeof(Word) > sizeof(uint32_t)) {
      Rows::look_up_halves(Type::grid(), fields.indexes);
    } else {
      for (Word& pair : fields.indexes) pair = Type::grid()[pair & 0xFFFF] | Word{Type::grid()[pair >> 16]} << 16;
    }
    grid_codes<Rows>(fields, Type::levels(), codes);
  }
};

// 16 plus -8, 0 or 8, plus or minus 1. These are eighths.
constexpr uint8_t kIq1Levels[16] = {9, 17, 25, 16, 16, 16, 16, 16, 7, 15, 23, 16, 16, 16, 16, 16};

template <class Type, TensorType Id, uint32_t Size>
struct Iq1Block : GridBlock<Type, Id, Size, 8> {
  static constexpr int kCodeBits = 5, kZero = 16, kExtraBits = 3;
  NF_INLINE static constexpr auto& grid() { return kIq1Grid; }
  NF_INLINE static constexpr auto& levels() { return kIq1Levels; }
};

struct IQ1_S : Iq1Block<IQ1_S, TensorType::kIQ1_S, 50> {
  static constexpr const char* kName = "IQ1_S";
  static constexpr Half kScale{0, 15 * 9};
  template <class Rows, class Fields>
  NF_INLINE static void read(const Rows& rows, Fields& fields) {
    fields.scale = rows.word(0);
    const Words<Rows, 12> body(rows, 2);
    for (uint32_t j = 0; j < 8; ++j) {
      const auto rest = body.template bits<16>(8, j);  // four times 3 high bits of an index, a factor and a sign
      fields.set_indexes(j, body[j], fields_to_bytes<3>(rest));
      fields.factors[j] = rest >> 12 & 7;
      fields.signs[j] = 0 - (rest >> 15);
    }
  }
};

struct IQ1_M : Iq1Block<IQ1_M, TensorType::kIQ1_M, 56> {
  static constexpr const char* kName = "IQ1_M";
  static constexpr int kGroup = 16;
  static constexpr Half kScale{48, 15 * 9, true};
  template <class Rows, class Fields>
  NF_INLINE static void read(const Rows& rows, Fields& fields) {
    const Words<Rows, 14> body(rows, 0);
    fields.scale = Half::gather(body[12], body[13]);
    for (uint32_t j = 0; j < 8; ++j) {
      const auto rest = fields_to_bytes<4>(body.template bits<16>(8, j));  // 3 high bits of each index, and a sign
      fields.set_indexes(j, body[j], rest & 7 * kEachByte);
      fields.signs[j] = (rest >> 3 & kEachByte) * 255;
    }
    for (uint32_t j = 0; j < 16; ++j) fields.factors[j] = body.template bits<16>(12, j / 4) >> (j % 4 * 3) & 7;
  }
};

// 64 plus or minus 8, 25 or 43. These are eighths.
constexpr uint8_t kIq2Levels[16] = {72, 89, 107, 64, 64, 64, 64, 64, 56, 39, 21, 64, 64, 64, 64, 64};

template <class Type, TensorType Id, uint32_t Size>
struct Iq2Block : GridBlock<Type, Id, Size, 8> {
  static constexpr int kCodeBits = 7, kZero = 64, kExtraBits = 3;
  static constexpr Half kScale{0, 31 * 43};
  NF_INLINE static constexpr auto& levels() { return kIq2Levels; }
};

struct IQ2_XXS : Iq2Block<IQ2_XXS, TensorType::kIQ2_XXS, 66> {
  static constexpr const char* kName = "IQ2_XXS";
  NF_INLINE static constexpr auto& grid() { return kIq2XxsGrid; }
  template <class Rows, class Fields>
  NF_INLINE static void read(const Rows& rows, Fields& fields) {
    fields.scale = rows.word(0);
    const Words<Rows, 16> body(rows, 2);
    for (uint32_t j = 0; j < 8; ++j) {
      fields.set_indexes(j, body[2 * j]);
      fields.set_signs_and_factor(j, body[2 * j + 1]);
    }
  }
};

struct IQ2_XS : Iq2Block<IQ2_XS, TensorType::kIQ2_XS, 74> {
  static constexpr const char* kName = "IQ2_XS";
  static constexpr int kGroup = 16;
  NF_INLINE static constexpr auto& grid() { return kIq2XsGrid; }
  template <class Rows, class Fields>
  NF_INLINE static void read(const Rows& rows, Fields& fields) {
    fields.scale = rows.word(0);
    const Words<Rows, 18> body(rows, 2);
    for (uint32_t j = 0; j < 16; j += 2) {
      // Each vector has 16 bits: an index of 9, and 7 signs.
      const auto even = (body[j] & 0xFFFF) | body[j + 1] << 16;
      const auto odd = body[j] >> 16 | (body[j + 1] & 0xFFFF0000);
      fields.indexes[j] = even & 511 * kEachHalf;
      fields.indexes[j + 1] = odd & 511 * kEachHalf;
      fields.set_even_signs(j / 2, (even >> 9 & 0x7F * kEachHalf) | (odd >> 1 & 0x7F00 * kEachHalf));
    }
    for (uint32_t j = 0; j < 16; ++j) fields.factors[j] = body.template bits<4>(16, j);
  }
};

struct IQ2_S : Iq2Block<IQ2_S, TensorType::kIQ2_S, 82> {
  static constexpr const char* kName = "IQ2_S";
  static constexpr int kGroup = 16;
  NF_INLINE static constexpr auto& grid() { return kIq2SGrid; }
  template <class Rows, class Fields>
  NF_INLINE static void read(const Rows& rows, Fields& fields) {
    fields.scale = rows.word(0);
    const Words<Rows, 20> body(rows, 2);
    for (uint32_t j = 0; j < 8; ++j) {
      fields.set_indexes(j, body[j], fields_to_bytes<2>(body.template bits<8>(16, j)));
      fields.signs[j] = body[8 + j];
    }
    for (uint32_t j = 0; j < 16; ++j) fields.factors[j] = body.template bits<4>(18, j);
  }
};

// 32 plus or minus 2, 6, ... 26 or 31. These are halves.
constexpr uint8_t kIq3XxsLevels[16] = {34, 38, 42, 46, 50, 54, 58, 63, 30, 26, 22, 18, 14, 10, 6, 1};

struct IQ3_XXS : GridBlock<IQ3_XXS, TensorType::kIQ3_XXS, 98, 4> {
  static constexpr const char* kName = "IQ3_XXS";
  static constexpr int kCodeBits = 6, kZero = 32, kExtraBits = 1;
  static constexpr Half kScale{0, 31 * 31};
  NF_INLINE static constexpr auto& grid() { return kIq3XxsGrid; }
  NF_INLINE static constexpr auto& levels() { return kIq3XxsLevels; }
  template <class Rows, class Fields>
  NF_INLINE static void read(const Rows& rows, Fields& fields) {
    fields.scale = rows.word(0);
    const Words<Rows, 24> body(rows, 2);
    for (uint32_t i = 0; i < 16; ++i) fields.set_indexes(i, body[i]);
    for (uint32_t j = 0; j < 8; ++j) fields.set_signs_and_factor(j, body[16 + j]);
  }
};

// 16 plus or minus 1, 3, ... 15.
constexpr uint8_t kIq3SLevels[16] = {17, 19, 21, 23, 25, 27, 29, 31, 15, 13, 11, 9, 7, 5, 3, 1};

struct IQ3_S : GridBlock<IQ3_S, TensorType::kIQ3_S, 110, 4> {
  static constexpr const char* kName = "IQ3_S";
  static constexpr int kCodeBits = 5, kZero = 16;
  static constexpr Half kScale{0, 31 * 15};
  NF_INLINE static constexpr auto& grid() { return kIq3SGrid; }
  NF_INLINE static constexpr auto& levels() { return kIq3SLevels; }
  template <class Rows, class Fields>
  NF_INLINE static void read(const Rows& rows, Fields& fields) {
    fields.scale = rows.word(0);
    const Words<Rows, 27> body(rows, 2);
    for (uint32_t i = 0; i < 16; ++i) fields.set_indexes(i, body[i], bits_to_bytes<0>(body.template bits<4>(16, i)));
    for (uint32_t j = 0; j < 8; ++j) {
      fields.signs[j] = body[18 + j];
      fields.factors[j] = body.template bits<4>(26, j);
    }
  }
};

}  // namespace nf::blocks
