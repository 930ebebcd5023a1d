// runtime/selftest/seeded_weights.cpp: draws floats directly, and blocks as random codes under scales of the right
// size.
#include "runtime/selftest/seeded_weights.h"

#include "gguf/blocks.h"

namespace nf {
namespace {

// SplitMix64.
struct Random {
  uint64_t state;

  uint64_t next() {
    uint64_t bits = state += 0x9E3779B97F4A7C15;
    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9;
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EB;
    return bits ^ bits >> 31;
  }
};

// What drawing needs of a type's descriptor.
struct Layout {
  FloatFormat format{};  // of a float type
  blocks::Half scale{};  // none in MXFP4, whose first byte is a power of two
  blocks::Half offset{};
  uint32_t steps = 0;  // of the scale, up to the largest weight of a spread
};

Layout layout_of(TensorType type) {
  Layout layout;
  blocks::Types::visit(type, [&layout]<class Type>(Type) {
    if constexpr (Type::kIsFloat) {
      layout.format = Type::kFormat;
    } else if constexpr (Type::kId != TensorType::kMXFP4) {
      layout = {.scale = Type::kScale, .offset = Type::kOffset, .steps = Type::kScale.max_factor >> Type::kExtraBits};
      if (Type::kId == TensorType::kQ1_0) layout.steps = 2;  // its one size is the usual one, not the largest
    }
  });
  return layout;
}

Dyadic sample(Random& random, Spread spread, Dyadic size, bool subnormals) {
  if (spread == Spread::kExact) return size;
  const uint64_t bits = random.next();
  const auto twelve_bits = [bits](int index) { return static_cast<int64_t>(bits >> (12 * index) & 4095); };
  const int exponent = size.exponent - (subnormals && bits >> 59 == 0 ? 8 + static_cast<int>(twelve_bits(3) % 16) : 0);
  // The sum of three uniform values has a standard deviation of half their range.
  if (spread == Spread::kNormal) {
    return {size.mantissa * (twelve_bits(0) + twelve_bits(1) + twelve_bits(2) - 6142), exponent - 11};
  }
  return {size.mantissa * (2048 + twelve_bits(0)) * (twelve_bits(1) % 2 * 2 - 1), exponent - 12};
}

// A value too large for the format becomes the largest finite one.
uint32_t finite_pattern(FloatFormat format, Dyadic value) {
  const uint64_t bits = format.encode(value);
  return static_cast<uint32_t>(format.is_finite(bits) ? bits : bits - 1);
}

void draw_block(Random& random, const Layout& layout, Dyadic size, bool subnormals, Span<uint8_t> block) {
  for (size_t at = 0; at < block.size(); at += 8) store_le(&block[at], random.next());
  const Dyadic peak = sample(random, Spread::kGains, {size.mantissa, size.exponent + 1}, subnormals);
  const auto share = [peak](int64_t divisor) { return Dyadic{peak.mantissa * 65536 / divisor, peak.exponent - 16}; };
  const auto store_half = [block](blocks::Half half, Dyadic value) {
    half.store(block.data(), static_cast<uint16_t>(finite_pattern(kFloat16, value)));
  };
  if (layout.scale.max_factor == 0) {
    block[0] = static_cast<uint8_t>(127 + share(12).integer_bits());
  } else if (layout.offset.max_factor == 0) {
    store_half(layout.scale, share(layout.steps));
  } else {
    // Codes from 0 span twice the peak, and the offset centres them. A bare offset is added; one with factors is
    // subtracted.
    store_half(layout.scale, share(layout.scale.max_factor / 2));
    store_half(layout.offset, share(layout.offset.max_factor == 1 ? -1 : int64_t{layout.offset.max_factor}));
  }
}

}  // namespace

void put_seeded_weights(gguf::Writer& writer, uint64_t seed, const Draw& draw, TensorType type,
                        const TensorShape& extent) {
  const uint32_t channels = extent.channels;
  const uint32_t length = max(extent.columns, 1U);
  const TypeInfo info = type_info(type);
  const Layout layout = layout_of(type);
  constexpr size_t kChunkBytes = 256;  // more than the largest block
  uint8_t chunk[kChunkBytes + 8];      // whole words are stored, so they may run past a block's end
  size_t used = 0;
  Random random{Random{seed}.next()};
  for (uint64_t row = 0; row < uint64_t{channels} * max(extent.matrices, 1U); ++row) {
    const auto channel = static_cast<uint32_t>(row % channels);
    const bool outlier = draw.outlier_period != 0 && channel % draw.outlier_period + 2 >= draw.outlier_period;
    const Dyadic size = outlier ? draw.outlier_size : draw.size;
    for (uint32_t done = 0; done < length; done += info.block_values, used += info.block_bytes) {
      if (used + info.block_bytes > kChunkBytes) {
        writer.put_data({chunk, used});
        used = 0;
      }
      if (info.quantised()) {
        draw_block(random, layout, size, draw.subnormals, {chunk + used, info.block_bytes});
      } else if (draw.spread == Spread::kRising) {
        store_le(chunk + used, finite_pattern(layout.format, {256 + int64_t{2048} * channel / channels, -8}));
      } else {
        store_le(chunk + used, finite_pattern(layout.format, sample(random, draw.spread, size, draw.subnormals)));
      }
    }
  }
  writer.put_data({chunk, used});
  writer.end_tensor();
}

}  // namespace nf
