// gguf/one_row.h: lets the descriptors read a single block with plain integers, whatever the size of its scales.
#pragma once

#include "gguf/blocks/descriptor.h"

namespace nf::blocks {

// A finite float that is below 2^28, in Q24.
template <class Type>
NF_INLINE int64_t float_weight(const uint8_t* at) {
  const uint32_t bits = Type::kBytes == 2 ? load_le<uint16_t>(at) : load_le<uint32_t>(at);
  return Type::kFormat.decode(bits).to_fixed(kFractionBits);
}

struct OneRow {
  using Word = uint32_t;
  using Scale = int64_t;

  const uint8_t* block;

  Word word(uint32_t at) const { return load_le<Word>(block + at); }
  Quad<Word> quad(uint32_t at) const { return {{word(at), word(at + 4), word(at + 8), word(at + 12)}}; }

  // Sixteen bytes of codes. `as_codes` puts words that `quad` read in the same layout, which for one row they have.
  Quad<Word> codes(uint32_t at) const { return quad(at); }
  static Quad<Word> as_codes(const Quad<Word>& words) { return words; }

  // The F16 in the low half of a word, in Q24, which is exact.
  static Scale half(Word bits) { return kFloat16.decode(bits & 0xFFFF).to_fixed(kFractionBits); }
  static Scale power_of_two(Word exponent) { return Scale{1} << exponent; }
  static Scale times(Scale scale, Word signed_factor) { return scale * static_cast<int32_t>(signed_factor); }
  // Word k of the codes, with bit first + i of `bits` as bit 4 of code i.
  static Word add_fifth_bits(const Quad<Word>& codes, uint32_t k, Word bits, uint32_t first) {
    return codes.words[k] | ((bits >> (first + 4 * k) & 15) * 0x02040810 & 16 * kEachByte);
  }
  static Word look_up(const uint8_t (&table)[16], Word nibbles) {
    Word result = 0;
    for (int shift = 0; shift < 32; shift += 8) result |= Word{table[nibbles >> shift & 15]} << shift;
    return result;
  }
};

// The signed code of weight i.
template <class Type, class Row>
NF_INLINE int32_t code_of(const Group<Row, Type::kGroup>& group, int i) {
  return static_cast<int32_t>(group.codes[i / 4] >> (i % 4 * 8) & 255) - Type::kZero;
}

}  // namespace nf::blocks
