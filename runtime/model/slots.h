// runtime/model/slots.h: the tensors that a model expects, with their names, shapes and places.
#pragma once

#include "runtime/model/model.h"

namespace nf {

// A tensor name less its ".weight" or ".bias". Only vectors have one column.
struct Slot {
  enum Has : uint8_t { kNothing = 0, kWeight = 1, kMaybeWeight = 2, kBias = 4, kMaybeBias = 8 };

  const char* name;
  Weights* weights;
  uint32_t rows;
  uint32_t columns;
  int has;
  uint32_t stacked = 1;
};

// Those of one layer, or of the rest of the model.
class Slots {
 public:
  static constexpr uint32_t kOutsideLayers = UINT32_MAX;

  Slots(Model& model, uint32_t layer);
  const Slot* begin() const { return slots_; }
  const Slot* end() const { return slots_ + count_; }

 private:
  void add(Span<const Slot> more);
  void add_global(Model& model);
  void add_heads(const Config& c, Layer& layer);
  void add_latent(const Config& c, Layer& layer);
  void add_common(const Config& c, Layer& layer, bool dense);
  void add_experts(const Config& c, Layer& layer);

  Slot slots_[kExpertsBuilt ? 23 : 15];
  size_t count_ = 0;
};

}  // namespace nf
