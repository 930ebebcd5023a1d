// simd/product/multiplier.cpp: chooses the fastest form that is sure to be exact.
#include "simd/product/multiplier.h"

namespace nf {
namespace {

bool is_eight_bit(Form form) { return form == Form::kQ24Rounded || form == Form::kInt8; }

}  // namespace

uint64_t Multiplier::plan(const Kernels& kernels, bool eight_bit, Span<const Extent> inputs, Arena& arena) {
  *this = {};
  kernels_ = &kernels;
  winograd_ = kHasVectorKernels && kernels.winograd_cpus != 0 && (kernels.winograd_cpus & detect_cpu()) != 0;
  uint32_t max_width = 0;
  uint64_t words = 0;
  for (const Extent& extent : inputs) {
    max_width = max(max_width, extent.width);
    words = max(words, extent.vectors * Operands::word_count(extent.width));
  }
  for (size_t i = 0; i < kFormCount; ++i) {
    const auto form = static_cast<Form>(i);
    const bool readable = packs_inputs() || form == Form::kQ24 || form == Form::kQ24Rounded;
    if (!readable || (!eight_bit && is_eight_bit(form))) continue;
    forms_[i].plan(form, form == Form::kInt16 ? inputs.first(1) : inputs, arena);
    if (!packs_inputs()) forms_[i].words = arena.take<int32_t>(words).data();
  }
  return max(kernels.panel_bytes(max_width, inputs[0].vectors), prepare_scratch(max_width) * sizeof(int32_t));
}

// Few enough to share out evenly and, on a slow core, to poll often; enough to hide the cost of starting a task.
uint32_t Multiplier::rows_per_task(uint32_t groups, uint32_t results, const Executor& executor) const {
  const Matrix& matrix = *matrices_[0];
  const uint32_t tokens = max(results / groups, 1U);
  if (!packs_inputs()) return min(max((1U << 14) / matrix.columns / tokens, 1U), kMaxPortableTaskRows);
  const uint32_t even_share = matrix.rows * groups / (executor.workers * 12);
  const uint32_t worth_starting = (1U << 14) / matrix.columns / tokens;
  const uint32_t rows = max(max(even_share, worth_starting), 1U);
  const uint32_t tile = kernels_->row_tile;  // a panel takes two at once if it can
  return min(round_up(rows, rows > tile ? 2 * tile : tile), kMaxTaskRows);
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
  const auto write = [&](Form form, const Operands*& written) {
    Operands& inputs = forms_[static_cast<size_t>(form)];
    written = &inputs;
    inputs.width = inputs.stride = x.width;
    if (form == Form::kQ24) inputs.blocks = x.data, inputs.stride = x.stride;
    if ((form == Form::kQ24 && inputs.words == nullptr) || ready[static_cast<size_t>(form)]) return Status{};
    ready[static_cast<size_t>(form)] = true;
    return executor.for_each(vectors, [&](uint32_t index, uint32_t worker) {
      kernels_->prepare(inputs, index, x[index], reinterpret_cast<int32_t*>(scratch + worker * scratch_bytes));
    });
  };
  for (size_t which = 0; which < matrices.size(); ++which) {
    const Matrix& matrix = *matrices[which];
    Form form = kernels_->form_for(matrix, precision);
    NF_TRY(write(form, chosen_[which]));
    if (is_eight_bit(form)) ++eight_bit_matrices_;
    const auto all_fit = [&] { return !kHasVectorKernels || chosen_[which]->all_fit(matrix.bound, vectors); };
    q24_[which] = nullptr;
    if (all_fit()) continue;
    if (form == Form::kInt16 || form == Form::kInt32) {
      NF_TRY(write(form == Form::kInt16 ? Form::kInt16Limbs : Form::kInt32Limbs, chosen_[which]));
    }
    if (!all_fit()) NF_TRY(write(is_eight_bit(form) ? Form::kQ24Rounded : Form::kQ24, q24_[which]));
  }
  return {};
}

void Multiplier::multiply(size_t which, const Group& group, RowRange rows, int shift, int64_t* out, size_t stride,
                          void* scratch) const {
  const Product product{matrices_[which]->slice(rows.first, rows.count),
                        chosen_[which],
                        group.count,
                        shift + extra_weight_bits(matrices_[which]->type),
                        out,
                        stride,
                        scratch,
                        group.results,
                        sharing_,
                        kHasVectorKernels && winograd_};
  kernels_->multiply(product);
  if (kHasVectorKernels && q24_[which] != nullptr) redo_unfit_results(product, *q24_[which]);
}

// A sum that overflows spoils only its own row and token. This finds those from the rows' own bounds, while the weights
// are still in the cache, and gives them to the portable kernel.
void Multiplier::redo_unfit_results(const Product& product, const Operands& q24) const {
  constexpr uint32_t kRowsAtOnce = 16;  // nearly all of which fit
  const auto bounded = [&](uint32_t first, uint32_t count) {
    Matrix rows = product.matrix.slice(first, count);
    rows.bound = weight_bound(rows.type, {rows.data, size_t{count} * rows.row_bytes});
    return rows;
  };
  for (uint32_t first = 0; first < product.matrix.rows; first += kRowsAtOnce) {
    const Matrix rows = bounded(first, min(product.matrix.rows - first, kRowsAtOnce));
    if (product.inputs->all_fit(rows.bound, vectors_)) continue;
    for (uint32_t index = first; index < first + rows.rows; ++index) {
      const Matrix row = bounded(index, 1);
      for (uint32_t token = 0; token < product.tokens; ++token) {
        if (product.inputs->fits(row.bound, product.input(token))) continue;
        const uint32_t result = product.result(token);
        kPortableKernels.multiply(
            {row, &q24, 1, product.shift, product.out + index, product.stride, nullptr, &result, product.sharing});
      }
    }
  }
}

}  // namespace nf
