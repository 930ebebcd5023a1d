// simd/product/rows.h: the vector form of gguf/one_row.h. It lets a descriptor read the same block of several rows at
// once, where they lie in the file.
#pragma once

#include "gguf/blocks/descriptor.h"
#include "simd/elementwise.h"
#include "simd/transpose.h"

namespace nf::simd {

inline constexpr uint32_t kPrefetchLead = 4096;  // in bytes; hardware does not foresee reads that hop from row to row

// Scales always have a row in each lane. Codes may be transposed like them, or stay as loaded: see simd/transpose.h.
enum class CodeLayout : uint8_t { kRowPerLane, kAlongRows };

template <class Isa, CodeLayout Layout = CodeLayout::kRowPerLane>
struct Rows {
  using Word = typename Isa::U32;
  using Scale = typename Isa::I32;
  using Quad = blocks::Quad<Word>;
  static constexpr bool kAlong = Layout == CodeLayout::kAlongRows;
  static constexpr bool kOnePart = sizeof(Word) == 16;

  const uint8_t* block;  // in the first row
  size_t stride;         // bytes from row to row

  // With only four rows, each has a register for its address, which all its loads share.
  NF_INLINE const uint8_t* row(size_t lane) const {
    return lane == 0 ? block : opaque_offset(block, row_of_lane<Isa>(lane) * stride);
  }
  NF_INLINE Quad along(uint32_t at) const {
    if constexpr (kOnePart) {
      return {{load<Word>(row(0) + at), load<Word>(row(1) + at), load<Word>(row(2) + at), load<Word>(row(3) + at)}};
    } else {
      return load_rows<Isa>(block + at, stride);
    }
  }

  NF_INLINE Rows<Isa> row_per_lane() const { return {block, stride}; }
  NF_INLINE Quad quad(uint32_t at) const { return transpose<Isa>(along(at)); }
  NF_INLINE Quad codes(uint32_t at) const { return kAlong ? along(at) : quad(at); }
  NF_INLINE blocks::QuadPair<Word> code_pair(uint32_t at) const {
    if constexpr (kOnePart) {
      return {{codes(at), codes(at + 16)}};
    } else {
      const blocks::QuadPair<Word> pair = load_row_pairs<Isa>(block + at, stride);
      return kAlong ? pair : blocks::QuadPair<Word>{{transpose<Isa>(pair.quads[0]), transpose<Isa>(pair.quads[1])}};
    }
  }
  NF_INLINE static Quad as_codes(const Quad& words) { return kAlong ? transpose<Isa>(words) : words; }
  // Wide vectors read the 16 bytes that start or end with the word, whichever stay inside the block.
  NF_INLINE Word word(uint32_t at) const {
    if constexpr (kOnePart) {
      const auto own = [&](size_t lane) NF_INLINE_LAMBDA { return load<uint32_t>(row(lane) + at); };
      return Word{own(0), own(1), own(2), own(3)};
    } else {
      return at < 12 ? quad(at).words[0] : quad(at - 12).words[3];
    }
  }

  NF_INLINE static bool any(Word bits) { return Isa::any(as<Scale>(bits)); }
  NF_INLINE static Scale half(Word bits) { return Isa::half(bits); }
  NF_INLINE static Scale power_of_two(Word exponent) { return as<Scale>(Isa::shift_up(broadcast<Word>(1), exponent)); }
  NF_INLINE static Scale times(Scale scale, Word signed_factor) { return scale * as<Scale>(signed_factor); }
  NF_INLINE static Word look_up(const uint8_t (&table)[16], Word nibbles) { return Isa::look_up(table, nibbles); }
  template <size_t Size, size_t Count>
  NF_INLINE static void look_up_halves(const uint16_t (&grid)[Size], Word (&words)[Count]) {
    Isa::look_up_halves(grid, words);
  }
  NF_INLINE static Word add_fifth_bits(const Quad& codes, uint32_t k, Word bits, uint32_t first) {
    const Word place = lane_indexes<Word>() & 3;
    const Word row = kAlong ? Word{} + k : place;                // among the four that share 128 bits
    const Word bit = (kAlong ? place : Word{} + k) * 4 + first;  // of this word's first code
    const Word masks = bit % 8 == 0 ? broadcast<Word>(0x08040201) : broadcast<Word>(0x80402010);
    return Isa::add_fifth_bits(codes.words[k], bits, (row * 4 + bit / 8) * blocks::kEachByte, masks);
  }

  // Eight float weights of each row, in Q24.
  template <class Type>
  NF_INLINE void floats(Scale (&out)[8]) const {
    NF_UNROLL
    for (uint32_t i = 0; i < 2 * Type::kBytes; ++i) {
      to_fixed<Type>(quad(i / 4 * 16).words[i % 4], &out[size_t{i} * 4 / Type::kBytes]);
    }
  }

  // The one or two floats of each word, in Q24.
  template <class Type>
  NF_INLINE static void to_fixed(Word word, Scale* out) {
    if constexpr (Type::kBytes == 4) {
      *out = float_to_fixed<Isa>(as<Scale>(word));
    } else {
      two_floats<Type>(word, out);
    }
  }

  // F16 or BF16. Most of the work is done in 16-bit lanes: a signed mantissa at the top of each, and how far to shift
  // it down.
  template <class Type>
  NF_INLINE static void two_floats(Word word, Scale* out) {
    using U16 = typename VectorOf<uint16_t, sizeof(Word)>::Type;
    const U16 bits = as<U16>(word);
    U16 mantissa;
    U16 shift;
    if constexpr (Type::kId == TensorType::kF16) {
      const U16 exponent = max(bits & 0x7C00, U16{} + 0x400) - 0x400;
      mantissa = ((bits & 0x7FFF) - exponent) << 4;
      shift = 20 - (exponent >> 10);
    } else {
      mantissa = (bits << 7 & 0x3F80) | 0x4000;
      shift = (132 * 128 - (bits & 0x7F80)) >> 7;  // one bit short, which is kept for rounding
    }
    const Word mantissas = Isa::with_sign16(as<Word>(mantissa), word);
    out[0] = Isa::shift_down(as<Scale>(mantissas << 16), as<Word>(shift) & 0xFFFF);
    out[1] = Isa::shift_down(as<Scale>(mantissas & 0xFFFF0000), as<Word>(shift) >> 16);
    if constexpr (Type::kId == TensorType::kBF16) out[0] = round_shift(out[0], 1), out[1] = round_shift(out[1], 1);
  }
};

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
  NF_INLINE static Scale power_of_two(Word exponent) { return {Rows<Isa>::power_of_two(exponent), broadcast<I32>(1)}; }
  NF_INLINE static Scale times(Scale scale, Word signed_factor) { return {scale.base, as<I32>(signed_factor)}; }
};

}  // namespace nf::simd
