// gguf/blocks/affine.h: the types whose groups of 32 weights have a scale and an offset (ggml's "min").
#pragma once

#include "gguf/blocks/descriptor.h"

namespace nf::blocks {

struct Q4_1 : Nibbles<TensorType::kQ4_1, 4, true> {
  static constexpr const char* kName = "Q4_1";
};
struct Q5_1 : Nibbles<TensorType::kQ5_1, 5, true> {
  static constexpr const char* kName = "Q5_1";
};

// Q4_K and Q5_K: F16 d and dmin, 8 scales and 8 mins of 6 bits, perhaps 256 fifth bits, and 256 nibbles.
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
    auto fifth_bits = Bits == 5 ? code_pair(rows, 16) : QuadPair<typename Rows::Word>{};
#ifdef __aarch64__
#pragma GCC unroll 4  // picking a factor by a variable costs a third of the instructions
#endif
    for (uint32_t pair = 0; pair < 4; ++pair) {
      auto packed = code_pair(rows, SuperNibbles::kBytes - 128 + 32 * pair);
#pragma GCC unroll 2
      for (uint32_t nibble = 0; nibble < 2; ++nibble) {
        const uint32_t j = 2 * pair + nibble;
        auto low = field<4>(packed.quads[0], 4 * nibble);
        auto high = field<4>(packed.quads[1], 4 * nibble);
        if constexpr (Bits == 5) {
          low = low | field<1, 4>(fifth_bits.quads[0], j);
          high = high | field<1, 4>(fifth_bits.quads[1], j);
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

using AffineTypes = TypeList<Q4_1, Q5_1, Q4_K, Q5_K>;

}  // namespace nf::blocks
