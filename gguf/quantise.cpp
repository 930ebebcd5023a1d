// gguf/quantise.cpp: the float conversions and the two block quantisers.
#include "gguf/quantise.h"

#include "gguf/blocks/scaled.h"

namespace nf {
namespace {

constexpr uint32_t kSign = 0x80000000;
constexpr size_t kBlockValues = 32;

// Rounds to nearest, with ties to even.
constexpr uint32_t drop_bits(uint32_t bits, int count) {
  return (bits + (1U << (count - 1)) - 1 + (bits >> count & 1)) >> count;
}

// Between a normal F16 and an F32 only the exponent's bias and the fraction's length change.
constexpr int kExtraBits = kFloat32.fraction_bits - kFloat16.fraction_bits;
constexpr uint32_t kExtraBias = uint32_t{kFloat32.bias() - kFloat16.bias()} << kFloat32.fraction_bits;
constexpr uint32_t kSmallestNormalHalf = 1 << kFloat16.fraction_bits;

uint32_t widen_half(uint32_t half) {
  const uint32_t size = half & 0x7FFF;
  const uint32_t sign = half << 16 & kSign;
  if (size < kSmallestNormalHalf) return sign | static_cast<uint32_t>(kFloat32.encode(kFloat16.decode(size)));
  return sign | ((size << kExtraBits) + kExtraBias);
}

uint32_t narrow_to_half(uint32_t bits) {
  const uint32_t size = bits & ~kSign;
  const uint32_t sign = (bits & kSign) >> 16;
  if (size < widen_half(kSmallestNormalHalf))
    return sign | static_cast<uint32_t>(kFloat16.encode(kFloat32.decode(size)));
  return sign | drop_bits(size - kExtraBias, kExtraBits);
}

uint32_t largest_size(Span<const uint32_t> floats) {
  int32_t largest = 0;  // signed, since older vector units only compare those
  for (const uint32_t bits : floats) largest = max(largest, static_cast<int32_t>(bits & ~kSign));
  return static_cast<uint32_t>(largest);
}

// Divides F32 values by a positive F16, with one multiplication each.
class Divider {
 public:
  explicit Divider(uint32_t half) {
    const Dyadic scale = kFloat16.decode(half);
    // 38 bits, rounded up, which cannot move a quotient of 24 bits by 11 across a half.
    const int bits = 38 + bit_width(static_cast<uint64_t>(scale.mantissa));
    reciprocal_ = divide_up(uint64_t{1} << bits, static_cast<uint64_t>(scale.mantissa));
    shift_ = static_cast<uint32_t>(bits + scale.exponent + kFloat32.bias() + kFloat32.fraction_bits - 1);
  }

  // The nearest integer, which must be below 2^30.
  int32_t operator()(uint32_t bits) const {
    const uint64_t mantissa = (bits & 0x7FFFFF) | 0x800000;  // a subnormal gives 0 either way
    const auto doubled = static_cast<int32_t>(mantissa * reciprocal_ >> min(shift_ - (bits >> 23 & 0xFF), 63U));
    const int32_t sign = static_cast<int32_t>(bits) >> 31;
    return ((doubled + 1) >> 1 ^ sign) - sign;
  }

 private:
  uint64_t reciprocal_;
  uint32_t shift_;
};

// The positive F16 that gives an F32 of this size the code `Code`. It may be an infinity.
template <int Code>
uint32_t scale_for(uint32_t size) {
  const Dyadic value = kFloat32.decode(size);
  const int64_t scaled = value.mantissa << 7;
  const int64_t quotient = scaled / Code | (scaled % Code != 0 ? 1 : 0);
  const auto half = max(static_cast<uint32_t>(kFloat16.encode({quotient, value.exponent - 7})), 1U);
  // A subnormal is coarse, and the nearest one may be so small that the code would not fit.
  return half < kSmallestNormalHalf && Divider(half)(size) > Code ? half + 1 : half;
}

bool quantise_q8_0(Span<const uint32_t> floats, uint8_t* block) {
  const uint32_t largest = largest_size(floats);
  const uint32_t scale = scale_for<127>(largest);
  if (!kFloat16.is_finite(scale)) return false;
  store_le(block, static_cast<uint16_t>(largest == 0 ? 0 : scale));
  const Divider code_of(scale);
  for (size_t i = 0; i < kBlockValues; ++i) block[2 + i] = static_cast<uint8_t>(code_of(floats[i]));
  return true;
}

// The codes run from -8 to 7, so the scale's sign is the one that gives the largest weight -8.
bool quantise_q4_0(Span<const uint32_t> floats, uint8_t* block) {
  const uint32_t largest = largest_size(floats);
  const uint32_t scale = scale_for<8>(largest);
  if (!kFloat16.is_finite(scale)) return false;
  const uint32_t* extreme = floats.begin();
  while ((*extreme & ~kSign) != largest) ++extreme;
  const uint32_t sign = ~*extreme & kSign;
  store_le(block, static_cast<uint16_t>(largest == 0 ? 0 : scale | sign >> 16));
  const Divider code_of(scale);
  const auto nibble = [&](size_t i) { return min(code_of(floats[i] ^ sign), 7) + 8; };
  for (size_t i = 0; i < kBlockValues / 2; ++i) block[2 + i] = static_cast<uint8_t>(nibble(i) | nibble(i + 16) << 4);
  return true;
}

template <class Type, class Quantiser>
bool each_block(Span<const uint32_t> floats, uint8_t* out, Quantiser quantiser) {
  for (size_t at = 0; at < floats.size(); at += kBlockValues, out += Type::kBytes) {
    if (!quantiser(floats.slice(at, kBlockValues), out)) return false;
  }
  return true;
}

template <class Bits, class Narrow>
bool each_float(FloatFormat format, Span<const uint32_t> floats, uint8_t* out, Narrow narrow) {
  for (size_t i = 0; i < floats.size(); ++i) store_le(out + i * sizeof(Bits), static_cast<Bits>(narrow(floats[i])));
  return narrow(largest_size(floats)) < format.infinity();
}

}  // namespace

void widen_weights(TensorType type, const uint8_t* blocks, Span<uint32_t> floats) {
  if (type == TensorType::kF32) {
    for (size_t i = 0; i < floats.size(); ++i) floats[i] = load_le<uint32_t>(blocks + 4 * i);
  } else if (type == TensorType::kBF16) {
    for (size_t i = 0; i < floats.size(); ++i) floats[i] = uint32_t{load_le<uint16_t>(blocks + 2 * i)} << 16;
  } else if (type == TensorType::kF16) {
    for (size_t i = 0; i < floats.size(); ++i) floats[i] = widen_half(load_le<uint16_t>(blocks + 2 * i));
  } else {
    const TypeInfo info = type_info(type);
    const int exponent = -kFractionBits - extra_weight_bits(type);
    int64_t weights[256];
    for (uint32_t* next = floats.begin(); next != floats.end(); blocks += info.block_bytes) {
      const Span<int64_t> block(weights, info.block_values);
      decode_exact_weights(type, blocks, block);
      for (const int64_t weight : block) *next++ = static_cast<uint32_t>(kFloat32.encode({weight, exponent}));
    }
  }
}

bool quantise(TensorType type, Span<const uint32_t> floats, uint8_t* blocks) {
  switch (type) {
    case TensorType::kF32:
      return each_float<uint32_t>(kFloat32, floats, blocks, [](uint32_t bits) { return bits; });
    case TensorType::kF16:
      return each_float<uint16_t>(kFloat16, floats, blocks, [](uint32_t bits) { return narrow_to_half(bits); });
    case TensorType::kBF16:
      return each_float<uint16_t>(kBfloat16, floats, blocks, [](uint32_t bits) { return drop_bits(bits, 16); });
    case TensorType::kQ8_0:
      return each_block<blocks::Q8_0>(floats, blocks, quantise_q8_0);
    case TensorType::kQ4_0:
      return each_block<blocks::Q4_0>(floats, blocks, quantise_q4_0);
    default:
      return false;
  }
}

}  // namespace nf
