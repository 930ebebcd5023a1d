// gguf/blocks/descriptor.h: what a tensor type's descriptor is made of.
//
// A descriptor's `decode(rows, emit)` turns one block into integer codes and scales, and calls emit(Group) for each
// group of weights in order. It is written once for any number of rows at a time. It reads through a `Rows` type, whose
// `Word` is a uint32_t for one row (gguf/one_row.h) or a vector with a row in each lane (simd/product/rows.h). A word
// holds four consecutive bytes, lowest first, so each mask and shift works on four codes of every row. Bytes that are
// read with `codes` may lie in another order, so they allow only operations that treat all bytes and rows alike.
#pragma once

#include "fixedpoint/ieee.h"
#include "fixedpoint/name_list.h"
#include "gguf/blocks/quad.h"
#include "gguf/tensor_type.h"

namespace nf::blocks {

// Consecutive weights that share a scale. Weight i is scale * (byte i of codes - the type's kZero) + offset, in Q24
// and the type's kExtraBits.
template <class Rows, int Values>
struct Group {
  typename Rows::Word codes[Values / 4];
  typename Rows::Scale scale;
  typename Rows::Scale offset;
};

// Where a block has an F16 scale or offset (ggml's d and dmin), and the most that the rest of the block multiplies it
// by.
struct Half {
  uint32_t at = 0;  // in bytes
  uint32_t max_factor = 0;
  bool scattered = false;  // over the top four bits of four 16-bit fields, lowest first

  // The bits of a scattered one, from its two words.
  template <class Word>
  NF_INLINE static Word gather(Word first, Word second) {
    return (first >> 12 & 0xF) | (first >> 24 & 0xF0) | (second >> 4 & 0xF00) | (second >> 16 & 0xF000);
  }
  NF_INLINE void store(uint8_t* block, uint16_t bits) const {
    if (!scattered) return store_le(block + at, bits);
    for (uint8_t *top = block + at + 1, *end = top + 8; top != end; top += 2, bits >>= 4)
      *top = static_cast<uint8_t>((*top & 15) | bits << 4);
  }
};

// The base of each descriptor: `Values` weights in `Size` bytes. A quantised type adds kName, kCodeBits, kScale and
// decode.
template <TensorType Id, uint32_t Values, uint32_t Size>
struct Block {
  static constexpr TensorType kId = Id;
  static constexpr uint32_t kValues = Values;
  static constexpr uint32_t kBytes = Size;
  static constexpr bool kIsFloat = Values == 1;
  static constexpr int kGroup = 32;     // weights that share a scale
  static constexpr int kZero = 0;       // the zero point: the unsigned code that stands for 0
  static constexpr int kExtraBits = 0;  // fraction bits that its weights have beyond Q24
  static constexpr Half kOffset{};      // a max_factor of 0 means that the type has no offset
};

template <class Rows, class Word = typename Rows::Word, class Scale = typename Rows::Scale>
NF_INLINE Group<Rows, 16> group(const Quad<Word>& q, Scale scale, Scale offset = Scale{}) {
  return {{q.words[0], q.words[1], q.words[2], q.words[3]}, scale, offset};
}

template <class Rows, class Word = typename Rows::Word, class Scale = typename Rows::Scale>
NF_INLINE Group<Rows, 32> group(const Quad<Word>& a, const Quad<Word>& b, Scale scale, Scale offset = Scale{}) {
  return {
      {a.words[0], a.words[1], a.words[2], a.words[3], b.words[0], b.words[1], b.words[2], b.words[3]}, scale, offset};
}

// Thirty-two bytes of codes, which vectors read with fewer loads than two quads.
template <class Rows, class Word = typename Rows::Word>
NF_INLINE QuadPair<Word> code_pair(const Rows& rows, uint32_t at) {
  if constexpr (sizeof(Word) > sizeof(uint32_t)) {
    return rows.code_pair(at);
  } else {
    return {{rows.codes(at), rows.codes(at + 16)}};
  }
}

// Sets bit 4 of byte i to bit first + i of `bits`.
template <class Rows, class Word = typename Rows::Word>
NF_INLINE Quad<Word> with_fifth_bits(const Quad<Word>& q, Word bits, uint32_t first) {
  const auto word = [&](uint32_t i) { return Rows::add_fifth_bits(q, i, bits, first); };
  return {{word(0), word(1), word(2), word(3)}};
}

// Calls use(codes, j) with codes 16 j to 16 j + 15, of the 256 two-bit ones that start at byte `at`.
template <class Rows, class Use>
NF_INLINE void for_two_bit_groups(const Rows& rows, uint32_t at, Use use) {
  for (uint32_t half = 0; half < 2; ++half) {
    auto packed = code_pair(rows, at + 32 * half);
#pragma GCC unroll 8
    for (uint32_t j = 0; j < 8; ++j) use(field<2>(packed.quads[j % 2], j / 2 * 2), 8 * half + j);
  }
}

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
  static constexpr uint64_t kIdBits = (... | (uint64_t{1} << static_cast<uint32_t>(Types::kId)));
};

}  // namespace nf::blocks
