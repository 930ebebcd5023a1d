// gguf/tensor_type.cpp: what the descriptors say about a type, and about a run of its blocks.
#include "gguf/tensor_type.h"

#include "fixedpoint/round.h"
#include "gguf/blocks.h"
#include "gguf/one_row.h"

namespace nf {
namespace {

constexpr uint64_t kUnbounded = UINT64_MAX / 2;

#ifdef NF_TENSOR_TYPES
static_assert(!any_name(NF_TENSOR_TYPES,
                        [](Text name) {
                          for (const char* known : blocks::Types::kNames) {
                            if (name == known) return false;
                          }
                          return true;
                        }),
              "NF_TENSOR_TYPES lists a name that is not in blocks::Types");
#endif

struct OtherType {
  uint8_t id;
  char name[11];
};

// Types that do not run, so that a refusal can name them.
constexpr OtherType kOtherTypes[] = {
    {4, "Q4_2"},        {5, "Q4_3"},        {9, "Q8_1"},        {15, "Q8_K"},     {24, "I8"},       {25, "I16"},
    {26, "I32"},        {27, "I64"},        {28, "F64"},        {31, "Q4_0_4_4"}, {32, "Q4_0_4_8"}, {33, "Q4_0_8_8"},
    {36, "IQ4_NL_4_4"}, {37, "IQ4_NL_4_8"}, {38, "IQ4_NL_8_8"}, {40, "NVFP4"},
};

// Without their signs, floats are in the order of their bit patterns, and infinities and NaNs come last.
template <class Bits, size_t Stride, bool Scattered = false>
uint64_t largest_float(FloatFormat format, Bytes blocks, size_t at) {
  Bits largest = 0;
  for (; at < blocks.size(); at += Stride) {
    const uint8_t* first = &blocks[at];
    const uint32_t bits =
        Scattered ? blocks::Half::gather(load_le<uint32_t>(first), load_le<uint32_t>(first + 4)) : load_le<Bits>(first);
    largest = max(largest, static_cast<Bits>(bits << 1));
  }
  const Dyadic value = format.decode(largest >> 1);
  if (!format.is_finite(largest >> 1) || value.integer_bits() + kFractionBits > kWeightBits) return kUnbounded;
  return magnitude(value.to_fixed(kFractionBits));
}

template <class Type>
uint64_t bound_of(Bytes data) {
  if constexpr (Type::kIsFloat) {
    if (Type::kBytes == 2) return largest_float<uint16_t, 2>(Type::kFormat, data, 0);
    return largest_float<uint32_t, 4>(Type::kFormat, data, 0);
  } else if constexpr (Type::kId == TensorType::kMXFP4) {
    uint32_t exponent = Type::kUnitExponent;
    for (size_t at = 0; at < data.size(); at += Type::kBytes) exponent = max<uint32_t>(exponent, data[at]);
    return uint64_t{12} << min<uint32_t>(exponent - Type::kUnitExponent, kWeightBits);
  } else {
    const auto largest_term = [data](blocks::Half half) {
      const uint64_t largest =
          half.max_factor == 0 ? 0
                               : largest_float<uint16_t, Type::kBytes, Type::kScale.scattered>(kFloat16, data, half.at);
      return largest == kUnbounded ? kUnbounded : largest * half.max_factor;
    };
    return largest_term(Type::kScale) + largest_term(Type::kOffset);
  }
}

}  // namespace

TypeInfo type_info(TensorType type) {
  TypeInfo info;
  blocks::Types::visit(type, [&info]<class Type>(Type) { info = {Type::kName, Type::kValues, Type::kBytes}; });
  if (info.runs()) return info;
  for (size_t i = 0; i < Span(blocks::Types::kIds).size(); ++i) {
    if (blocks::Types::kIds[i] == type) info.name = blocks::Types::kNames[i];  // left out of this build
  }
  for (const OtherType& other : kOtherTypes) {
    if (TensorType{other.id} == type) info.name = other.name;
  }
  return info;
}

int extra_weight_bits(TensorType type) {
  int bits = 0;
  blocks::Types::visit(type, [&bits]<class Type>(Type) { bits = Type::kExtraBits; });
  return bits;
}

void decode_exact_weights(TensorType type, const uint8_t* blocks, Span<int64_t> out) {
  blocks::Types::visit(type, [&]<class Type>(Type) {
    for (int64_t* next = out.begin(); next != out.end(); blocks += Type::kBytes) {
      if constexpr (Type::kIsFloat) {
        *next++ = blocks::float_weight<Type>(blocks);
      } else {
        Type::decode(blocks::OneRow{blocks}, [&next](const auto& group) {
          for (int i = 0; i < Type::kGroup; ++i) *next++ = group.scale * blocks::code_of<Type>(group, i) + group.offset;
        });
      }
    }
  });
}

void decode_weights(TensorType type, const uint8_t* blocks, Span<int64_t> out) {
  decode_exact_weights(type, blocks, out);
  if (const int bits = extra_weight_bits(type); bits != 0) {
    for (int64_t& weight : out) weight = round_shift(weight, bits);
  }
}

uint64_t weight_bound(TensorType type, Bytes blocks) {
  uint64_t bound = kUnbounded;
  blocks::Types::visit(type, [&]<class Type>(Type) { bound = bound_of<Type>(blocks); });
  return bound;
}

}  // namespace nf
