// runtime/model/workload.cpp: adds up the matrices that a token meets.
#include "runtime/model/workload.h"

namespace nf {

Workload workload_of(const Model& model) {
  Workload work{.bytes = uint64_t{model.head.weight.rows} * model.head.weight.row_bytes};
  for (uint32_t layer = 0; layer < model.config.layers; ++layer) {
    model.for_slots(layer, [&work](const Slot& slot) {
      const Matrix& matrix = slot.weights->weight;
      const uint64_t matrices = slot.columns == 1 ? 0 : slot.used != 0 ? slot.used : slot.stacked;
      work.bytes += matrices * matrix.rows * matrix.row_bytes;
      work.multiplies += matrices * matrix.rows * matrix.columns;
    });
  }
  return work;
}

}  // namespace nf
