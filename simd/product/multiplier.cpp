// simd/product/multiplier.cpp: chooses the fastest form that is sure to be exact.
#include "simd/product/multiplier.h"

namespace nf {
namespace {

bool is_eight_bit(Form form) { return form == Form::kQ24Rounded || form == Form::kInt8; }

// The form to try when a bound fails. The Q24 ones hold anything.
Form fallback(Form form) {
  if (form == Form::kInt16) return Form::kInt16Limbs;
  if (form == Form::kInt32) return Form::kInt32Limbs;
  return is_eight_bit(form) ? Form::kQ24Rounded : Form::kQ24;
}

}  // namespace

uint64_t Multiplier::plan(const Kernels& kernels, bool eight_bit, Span<const Extent> inputs, Arena& arena) {
  *this = {};
  kernels_ = &kernels;
  for (size_t i = 0; i < kFormCount; ++i) {
    const auto form = static_cast<Form>(i);
    const bool readable = packs_inputs() || form == Form::kQ24 || form == Form::kQ24Rounded;
    if (readable && (eight_bit || !is_eight_bit(form)))
      forms_[i].plan(form, form == Form::kInt16 ? inputs.first(1) : inputs, arena);
  }
  uint32_t max_width = 0;
  for (const Extent& extent : inputs) max_width = max(max_width, extent.width);
  const uint64_t panel = uint64_t{kernels.panel_bytes_per_column} * round_up(max_width, kBlockValues);
  return max(inputs[0].vectors > 1 ? panel : 0, prepare_scratch(max_width) * sizeof(int32_t));
}

// Few enough to share out evenly and, on a slow core, to poll often; enough to hide the cost of starting a task.
uint32_t Multiplier::rows_per_task(uint32_t groups, uint32_t results, const Executor& executor) const {
  const Matrix& matrix = *matrices_[0];
  const uint32_t tokens = max(results / groups, 1U);
  if (!packs_inputs() && executor.poll.callback == nullptr) return kMaxPortableTaskRows;  // each task scans its inputs
  if (!packs_inputs()) return min(max((1U << 11) / matrix.columns / tokens, 1U), kMaxPortableTaskRows);
  const uint32_t even_share = matrix.rows * groups / (executor.workers * 12);
  const uint32_t worth_starting = (1U << 14) / matrix.columns / tokens;
  return min(round_up(max(max(even_share, worth_starting), 1U), kernels_->row_tile), kMaxTaskRows);
}

void Multiplier::set_groups(uint32_t groups, uint32_t results, const Executor& executor) {
  task_rows_ = rows_per_task(groups, results, executor);
  sharing_ = results / vectors_;
}

Status Multiplier::prepare(Vectors x, uint32_t vectors, Span<const Matrix* const> matrices, Precision precision,
                           const Executor& executor, uint8_t* scratch, size_t scratch_bytes) {
  vectors_ = vectors;
  sharing_ = 1;
  eight_bit_matrices_ = 0;
  copy(matrices.data(), matrices.size(), matrices_);
  task_rows_ = rows_per_task(1, vectors, executor);
  bool ready[kFormCount] = {};
  for (size_t which = 0; which < matrices.size(); ++which) {
    for (Form form = kernels_->form_for(*matrices[which], precision);; form = fallback(form)) {
      Operands& inputs = forms_[static_cast<size_t>(form)];
      inputs.width = inputs.stride = x.width;
      if (form == Form::kQ24) {
        inputs.blocks = x.data;
        inputs.stride = x.stride;
      } else if (!ready[static_cast<size_t>(form)]) {
        NF_TRY(executor.for_each(vectors, [&](uint32_t index, uint32_t worker) {
          kernels_->prepare(inputs, index, x[index], reinterpret_cast<int32_t*>(scratch + worker * scratch_bytes));
        }));
      }
      ready[static_cast<size_t>(form)] = true;
      chosen_[which] = &inputs;
      if (inputs.fit(*matrices[which], vectors)) break;
    }
    if (is_eight_bit(chosen_[which]->form)) ++eight_bit_matrices_;
  }
  return {};
}

}  // namespace nf
