// gates/bench/slow_matrices.cpp: asks of each row what simd/product/multiplier.cpp asks in a pass.
#include "gates/bench/slow_matrices.h"

namespace nf {
namespace {

constexpr uint64_t kPortableSlowdown = 20;

uint64_t count_slow_rows(const Weights& weights, const Kernels& kernels, Precision precision) {
  const Matrix& matrix = weights.weight;
  const Form form = kernels.form_for(matrix, precision);
  if (form == Form::kQ24 || form == Form::kQ24Rounded) return 0;  // a tiny matrix, or the portable set
  // An 8-bit input always has this bound. A lossless one of usual size has less than any weight can meet.
  OperandInfo usual{form == Form::kInt8 ? eight_bit_l1_bound(matrix.columns) : 1, nullptr, 0};
  const Operands inputs{.form = form, .tokens = &usual};
  if (inputs.fits(matrix.bound, 0)) return 0;
  uint64_t count = 0;
  for (uint32_t index = 0; index < weights.stacked; ++index) {
    for (uint32_t row = 0; row < matrix.rows; ++row) {
      const Bytes bytes{matrix.row(index * weights.pitch + row), matrix.row_bytes};
      count += inputs.fits(weight_bound(matrix.type, bytes), 0) ? 0U : 1U;
    }
  }
  return count;
}

}  // namespace

std::string SlowMatrix::describe() const {
  return std::to_string(slow_rows).append(" of ").append(std::to_string(rows)) +
         " rows have weights too large for the vector kernels";
}

std::vector<SlowMatrix> slow_matrices(const Model& model, const ContextOptions& options) {
  std::vector<SlowMatrix> found;
  const auto check = [&](const std::string& name, Weights weights, Precision precision) {
    weights.stacked = max(weights.stacked, 1U);
    const uint64_t rows = uint64_t{weights.weight.rows} * weights.stacked;
    const uint64_t slow_rows = count_slow_rows(weights, *options.kernels, precision);
    if (slow_rows * kPortableSlowdown >= rows) found.push_back({name + ".weight", slow_rows, rows});
  };
  const Precision precision = options.mode == Mode::kLossless ? Precision::kLossless : Precision::kEightBit;
  for (uint32_t layer = 0; layer < model.config.layers; ++layer) {
    const std::string prefix = std::string("blk.").append(std::to_string(layer)).append(".");
    model.for_slots(layer, [&](const Slot& slot) {
      if (slot.columns != 1 && slot.weights->weight) check(prefix + slot.name, *slot.weights, precision);
    });
  }
  check(model.tied_head ? "token_embd" : "output", model.head, Precision::kLossless);
  return found;
}

}  // namespace nf
