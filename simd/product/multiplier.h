// simd/product/multiplier.h: puts a batch of vectors in the forms that some matrices need, and cuts their products into
// tasks.
#pragma once

#include "fixedpoint/executor.h"
#include "simd/kernels.h"
#include "simd/product/grouping.h"

namespace nf {

// Q24 vectors, `per_token` of them for each token of a batch: one, or one for each head or chosen expert.
struct Vectors {
  int64_t* data = nullptr;  // [tokens * per_token][stride], of which the first `width` are used
  uint32_t width = 0;
  uint32_t stride = 0;
  uint32_t per_token = 1;

  int64_t* operator[](uint32_t index) const { return data + size_t{index} * stride; }
  // Values `first` to `first + count` of each vector.
  Vectors part(uint32_t first, uint32_t count) const { return {data + first, count, stride, per_token}; }
  // Each vector as `pieces` shorter ones, such as heads. Needs stride == width.
  Vectors split(uint32_t pieces) const { return {data, width / pieces, width / pieces, pieces}; }
};

// Some rows of one matrix: a task.
struct RowRange {
  uint32_t first;
  uint32_t count;
};

// Multiplies one batch of inputs by a few matrices, such as Q, K and V. Call `prepare` once, and then `multiply` for
// each task, on any thread.
class Multiplier {
 public:
  static constexpr size_t kMaxMatrices = 3;

  // Takes room for inputs of any of these shapes. The first is the head's input, the only one that may be
  // approximate. Returns the scratch, in bytes, that each worker needs.
  uint64_t plan(const Kernels& kernels, bool eight_bit, Span<const Extent> inputs, Arena& arena);

  // After `plan`. The 8-bit rule then takes no more than this many outliers from a vector, which changes its results.
  void limit_outliers(uint32_t most) {
    for (Operands& inputs : forms_) inputs.most_outliers = most;
  }

  // Writes `x` in the fastest form that is exact for each matrix. It must not change until the last product. `scratch`
  // is [workers][scratch_bytes].
  Status prepare(Vectors x, uint32_t vectors, Span<const Matrix* const> matrices, Precision precision,
                 const Executor& executor, uint8_t* scratch, size_t scratch_bytes);
  // After `prepare`, for stacked matrices such as MoE experts: `groups` of them make `results` results in all.
  void set_groups(uint32_t groups, uint32_t results, const Executor& executor);

  uint32_t task_count(const Matrix& matrix) const { return max(matrix.rows / task_rows_, 1U); }
  RowRange task_rows(const Matrix& matrix, uint32_t task) const {
    const uint32_t first = task * task_rows_;
    return {first, task + 1 == task_count(matrix) ? matrix.rows - first : task_rows_};
  }
  // The last task also takes the rows that are left over.
  uint32_t max_task_rows() const { return 2 * (packs_inputs() ? kMaxTaskRows : kMaxPortableTaskRows); }

  // Multiplies some rows of matrix number `which`. The result for the first of them goes to `out`.
  void multiply(size_t which, RowRange rows, int shift, int64_t* out, size_t stride, void* scratch) const {
    multiply(which, {0, vectors_, nullptr}, rows, shift, out, stride, scratch);
  }
  // The same for one group's results. In a stack, the rows count from the top of its first matrix.
  void multiply(size_t which, const Group& group, RowRange rows, int shift, int64_t* out, size_t stride,
                void* scratch) const;

  // How many of the prepared matrices get 8-bit inputs.
  uint32_t eight_bit_matrices() const { return eight_bit_matrices_; }

 private:
  static constexpr uint32_t kMaxTaskRows = 128;
  static constexpr uint32_t kMaxPortableTaskRows = 64;

  bool packs_inputs() const { return kHasVectorKernels && kernels_->packs_inputs; }
  uint32_t rows_per_task(uint32_t groups, uint32_t results, const Executor& executor) const;
  void redo_unfit_results(const Product& product, const Operands& q24) const;

  const Kernels* kernels_ = nullptr;
  Operands forms_[kFormCount];
  const Matrix* matrices_[kMaxMatrices]{};
  const Operands* chosen_[kMaxMatrices]{};
  const Operands* q24_[kMaxMatrices]{};  // the same in Q24, if a few results may not fit the chosen form; else null
  uint32_t vectors_ = 0;
  uint32_t sharing_ = 1;
  bool winograd_ = false;
  uint32_t task_rows_ = 1;
  uint32_t eight_bit_matrices_ = 0;
};

}  // namespace nf
