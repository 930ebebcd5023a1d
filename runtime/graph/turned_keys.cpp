// runtime/graph/turned_keys.cpp: transposes each head's key matrix, exactly or not at all.
#include "runtime/graph/turned_keys.h"

namespace nf {
namespace {

constexpr uint32_t kFloatBytes = 4;

// Returns whether F32 holds every weight. Only one of 1 or more, in a block with an offset, can be too fine for it.
bool turn(const Matrix& from, uint8_t* to) {
  constexpr uint32_t kMaxBlockValues = 256;
  const TypeInfo type = type_info(from.type);
  bool exact = true;
  for (uint32_t first = 0; first < from.columns; first += kMaxBlockValues) {
    int64_t weights[kMaxBlockValues];
    const uint32_t count = min(from.columns - first, kMaxBlockValues);
    for (uint32_t row = 0; row < from.rows; ++row) {
      decode_weights(from.type, from.row(row) + type.bytes(first), {weights, count});
      for (uint32_t i = 0; i < count; ++i) {
        const uint64_t bits = kFloat32.encode({weights[i], -kFractionBits});
        exact = exact && kFloat32.decode(bits).to_fixed(kFractionBits) == weights[i];
        store_le(to + (size_t{first + i} * from.rows + row) * kFloatBytes, static_cast<uint32_t>(bits));
      }
    }
  }
  return exact;
}

}  // namespace

uint64_t turned_key_bytes(const Config& c) {
  return c.latent.expanding ? uint64_t{c.layers} * c.heads * c.latent.size * (c.key_size - c.rotated_size) * kFloatBytes
                            : 0;
}

Status turn_keys(Model& model, const Executor& executor) {
  constexpr uint32_t kHeadsAtOnce = 16;
  uint8_t* next = model.turned_keys.data();
  for (uint32_t index = 0; index < model.config.layers; ++index) {
    Weights& key = model.layers[index].key;
    const Matrix stored = key.weight;
    const size_t head_bytes = size_t{stored.rows} * stored.columns * kFloatBytes;
    for (uint32_t first = 0; first < key.stacked; first += kHeadsAtOnce) {
      bool too_fine[kHeadsAtOnce]{};
      NF_TRY(executor.for_each(min(key.stacked - first, kHeadsAtOnce), [&](uint32_t i, uint32_t /*worker*/) {
        too_fine[i] = !turn(stored.slice((first + i) * key.pitch, stored.rows), next + (first + i) * head_bytes);
      }));
      for (const bool refused : too_fine) {
        if (!refused) continue;
        return {
            .code = Code::kUnsupported,
            .what = "tensor blk.{layer}.attn_kv_b.weight has a weight of more than 24 bits: use a file with attn_k_b",
            .layer = static_cast<int32_t>(index)};
      }
    }
    key.weight = {next, TensorType::kF32, stored.columns, stored.rows, stored.rows * kFloatBytes, stored.bound};
    key.pitch = stored.columns;
    next += key.stacked * head_bytes;
  }
  return {};
}

}  // namespace nf
