// runtime/multiplier.cpp: chooses the fastest form that is sure to be exact.
#include "runtime/multiplier.h"

namespace nf {
namespace {

bool is_eight_bit(Form form) { return form == Form::kPlainRounded || form == Form::kBytes; }

// The form to try when a bound fails. The plain ones hold anything.
Form roomier(Form form) {
  if (form == Form::kLongs) return Form::kLongLimbs;
  return is_eight_bit(form) ? Form::kPlainRounded : Form::kPlain;
}

}  // namespace

uint64_t Multiplier::plan(const Kernels& kernels, bool eight_bit, uint32_t batch, uint32_t most_width, Arena& arena) {
  *this = {};
  kernels_ = &kernels;
  for (size_t i = 0; i < kFormCount; ++i) {
    const auto form = static_cast<Form>(i);
    const bool readable = vectorised() || form == Form::kPlain || form == Form::kPlainRounded;
    if (readable && (eight_bit || !is_eight_bit(form))) forms_[i].plan(form, batch, most_width, arena);
  }
  const uint64_t panel = uint64_t{kernels.panel_bytes_per_column} * round_up(most_width, kBlockValues);
  return max(batch > 1 ? panel : 0, prepare_scratch(most_width) * sizeof(int32_t));
}

// Few enough to share out evenly and, on a slow core, to poll often; enough to hide the cost of starting a task.
uint32_t Multiplier::rows_per_task(const Matrix& matrix, uint32_t workers) const {
  if (!vectorised()) return min(max((1U << 11) / matrix.columns / max(tokens_, 1U), 1U), kMostPlainTaskRows);
  const uint32_t even_share = matrix.rows / (workers * 12);
  const uint32_t worth_starting = (1U << 14) / matrix.columns / max(tokens_, 1U);
  return min(round_up(max(max(even_share, worth_starting), 1U), kernels_->row_tile), kMostTaskRows);
}

Status Multiplier::prepare(Vectors x, uint32_t tokens, Span<const Matrix* const> matrices, Precision precision,
                           const Executor& executor, uint8_t* scratch, size_t scratch_bytes) {
  tokens_ = tokens;
  task_rows_ = rows_per_task(*matrices[0], executor.workers);
  bool ready[kFormCount] = {};
  for (size_t which = 0; which < matrices.size(); ++which) {
    matrices_[which] = matrices[which];
    for (Form form = kernels_->form_for(*matrices[which], precision);; form = roomier(form)) {
      Operands& inputs = forms_[static_cast<size_t>(form)];
      inputs.width = inputs.stride = x.width;
      if (form == Form::kPlain) {
        inputs.blocks = x.data;
        inputs.stride = x.stride;
      } else if (!ready[static_cast<size_t>(form)]) {
        NF_TRY(executor.for_each(tokens, [&](uint32_t token, uint32_t worker) {
          kernels_->prepare(inputs, token, x[token], reinterpret_cast<int32_t*>(scratch + worker * scratch_bytes));
        }));
      }
      ready[static_cast<size_t>(form)] = true;
      chosen_[which] = &inputs;
      if (inputs.fit(*matrices[which], tokens)) break;
    }
    if (is_eight_bit(chosen_[which]->form)) eight_bit_products_ += tokens;
  }
  return {};
}

}  // namespace nf
