// gguf/blocks/group16.h: the types that have a scale for every 16 weights.
#pragma once

#include "gguf/blocks/grid_types.h"

namespace nf::blocks {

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
    for_two_bit_groups(rows, 16, [&](const auto& codes, uint32_t j) NF_INLINE_LAMBDA {
      const auto both = byte_of(factors, j);
      emit(group<Rows>(codes, Rows::times(scale, both & 15), Rows::times(offset, both >> 4)));
    });
  }
};

struct Q3_K : Block<TensorType::kQ3_K, 256, 110> {
  static constexpr const char* kName = "Q3_K";
  static constexpr int kCodeBits = 3, kGroup = 16, kZero = 4;
  static constexpr Half kScale{108, 32 * 4};
  template <class Rows, class Emit>
  NF_INLINE static void decode(const Rows& rows, Emit&& emit) {
    const auto scale = Rows::half(rows.word(106) >> 16);
    const auto packed = rows.quad(92);  // the last 12 of these bytes hold 16 scales of 6 bits
    const auto four = [&](uint32_t i) NF_INLINE_LAMBDA {
      return (packed.words[1 + i % 2] >> (i / 2 * 4) & 15 * kEachByte) | (packed.words[3] >> (2 * i) & 3 * kEachByte)
                                                                             << 4;
    };
    const Quad<typename Rows::Word> factors{{four(0), four(1), four(2), four(3)}};
    auto third_bits = code_pair(rows, 0);
    for_two_bit_groups(rows, 32, [&](const auto& codes, uint32_t j) NF_INLINE_LAMBDA {
      emit(group<Rows>(codes | field<1, 2>(third_bits.quads[j % 2], j / 2),
                       Rows::times(scale, byte_of(factors, j) - 32)));
    });
  }
};

struct Q6_K : Block<TensorType::kQ6_K, 256, 210> {
  static constexpr const char* kName = "Q6_K";
  static constexpr int kCodeBits = 6, kGroup = 16, kZero = 32;
  static constexpr Half kScale{208, 128 * 32};
  template <class Rows, class Emit>
  NF_INLINE static void decode(const Rows& rows, Emit&& emit) {
    const auto scale = Rows::half(rows.word(206) >> 16);
    const auto factors = each(rows.quad(192), [](auto bytes) { return bytes ^ 128 * kEachByte; });  // plus 128
    for (uint32_t half = 0; half < 2; ++half) {
      QuadPair<typename Rows::Word> low[] = {code_pair(rows, 64 * half), code_pair(rows, 64 * half + 32)};
      auto high = code_pair(rows, 128 + 32 * half);
#pragma GCC unroll 8
      for (uint32_t j = 0; j < 8; ++j) {
        const auto codes = field<4>(low[j / 2 % 2].quads[j % 2], j / 4 * 4) | field<2, 4>(high.quads[j % 2], j / 2 * 2);
        emit(group<Rows>(codes, Rows::times(scale, byte_of(factors, 8 * half + j) - 128)));
      }
    }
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

using Group16Types = TypeList<Q2_K, Q3_K, Q6_K, TQ1_0, IQ1_M, IQ2_XS, IQ2_S>;

}  // namespace nf::blocks
