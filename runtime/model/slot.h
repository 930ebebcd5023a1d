// runtime/model/slot.h: a tensor that a model expects, with its name, shape and place.
#pragma once

#include "fixedpoint/function_ref.h"
#include "simd/product/matrix.h"

namespace nf {

// The tensors "<name>.weight" and "<name>.bias". Either may be absent.
struct Weights {
  Matrix weight;
  Matrix bias;
  // A stack has a matrix for each expert or head, `pitch` rows apart. `weight` is the first, with the bound of them
  // all.
  uint32_t stacked = 0;
  uint32_t pitch = 0;
};

struct Slot {
  // Which of the two tensors the file must have, or may have.
  enum Has : uint8_t {
    kNothing = 0,
    kWeight = 1,
    kMaybeWeight = 2,
    kBias = 4,
    kMaybeBias = 8,
    kLinear = kWeight | kMaybeBias,
    kBareName = 16,   // the weight's name does not end in ".weight"
    kUnbounded = 32,  // an F32 weight may hold any value, which its user checks
  };

  const char* name;  // without "blk.N." and ".weight"
  Weights* weights;
  uint32_t rows;
  uint32_t columns;  // 1 for a vector
  int has;
  const char* fused = nullptr;  // a tensor that may hold this one's rows, among those of the slots that name it too
  uint32_t stacked = 1;
  uint32_t used = 0;  // how many of a stack's matrices a token meets, if not all
};

using SlotVisitor = FunctionRef<const Slot&>;

// Those of a table that the model may have.
inline void visit_slots(Span<const Slot> table, SlotVisitor visit) {
  for (const Slot& slot : table) {
    if (slot.has != Slot::kNothing) visit(slot);
  }
}

}  // namespace nf
