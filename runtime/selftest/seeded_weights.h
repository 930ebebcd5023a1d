// runtime/selftest/seeded_weights.h: random tensors of a chosen magnitude, in any tensor type.
#pragma once

#include "gguf/writer.h"

namespace nf {

enum class Spread : uint8_t {
  kNormal,  // roughly normal: mean 0, and a standard deviation of about `size`
  kGains,   // from a half to one and a half times `size`, of either sign
  kRising,  // from 1 towards 9, channel by channel
  kExact,   // `size` itself
};

// The distribution of a tensor's values. A channel is a row of a matrix, or one value of a vector.
struct Draw {
  Spread spread = Spread::kNormal;
  Dyadic size{1, 0};  // this and `outlier_size` have mantissas below 2^31
  // The last two channels in each `outlier_period` have `outlier_size` instead; 0 means none.
  uint32_t outlier_period = 0;
  Dyadic outlier_size{};
  bool subnormals = false;  // one scale or weight in 32 is made 2^8 to 2^23 times smaller
};

// A dimension that the tensor lacks is 0.
struct TensorShape {
  uint32_t columns = 0;
  uint32_t channels = 0;
  uint32_t matrices = 0;  // one for each expert or head, all with the same outliers
};

// Puts the values, and ends the tensor. Only kNormal suits a block type.
void put_seeded_weights(gguf::Writer& writer, uint64_t seed, const Draw& draw, TensorType type,
                        const TensorShape& extent);

}  // namespace nf
