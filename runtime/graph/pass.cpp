// runtime/graph/pass.cpp: checks, norms and products on a batch.
#include "runtime/graph/pass.h"

namespace nf {
namespace {

constexpr uint32_t kNoFailure = UINT32_MAX;

}  // namespace

void Pass::start(Precision precision) {
  tokens_ = 0;
  precision_ = precision;
  layer_ = -1;
  status_ = {};
  eight_bit_products_ = 0;
}

void Pass::drop_finished_tokens(Span<const Vectors> needed) {
  if (layer() + 1 != config().caching_layers || observed()) return;
  uint32_t kept = 0;
  for (uint32_t token = 0; token < tokens_; ++token) {
    if (!rows_[token].is_output) continue;
    if (kept != token) {
      const auto move_up = [&](const Vectors& vectors) { copy(vectors[token], vectors.width, vectors[kept]); };
      move_up(residual);
      for (const Vectors& vectors : needed) move_up(vectors);
      if (config().has(kSharedCache)) move_up(embedded), move_up(angles[0]), move_up(angles[1]);
    }
    rows_[kept++] = rows_[token];
  }
  tokens_ = kept;
}

bool Pass::check(Worker& worker, Step step, const Vectors& vectors, uint32_t index, RowRange range) const {
  int64_t* const values = vectors[index] + range.first;
  if (vectors.per_token == 1) return check(worker, step, index, values, range);
  return check(worker, step, index / vectors.per_token, values,
               {index % vectors.per_token * vectors.width + range.first, range.count});
}

bool Pass::check(Worker& worker, Step step, uint32_t token, int64_t* values, RowRange range) const {
  const int bits = step == Step::kLogits ? 31 : kActivationBits;
  bool in_range = kernels().magnitudes(values, range.count) >> bits == 0;
  if (in_range && observed() && rows_[token].extra_bits != 0) {
    observe_in_q24(step, token, values, range);
    in_range = kernels().magnitudes(values, range.count) >> bits == 0;
  } else if (in_range) {
    observe(step, token, values, range);
  }
  if (!in_range) worker.fail(token, step);
  return in_range;
}

// An observer sees Q24 all the same. The values that it leaves alone keep their extra bits.
void Pass::observe_in_q24(Step step, uint32_t token, int64_t* values, RowRange range) const {
  constexpr uint32_t kPiece = 16;
  const int extra_bits = rows_[token].extra_bits;
  for (uint32_t done = 0; done < range.count; done += kPiece) {
    const uint32_t count = min(kPiece, range.count - done);
    int64_t piece[kPiece]{};
    for (uint32_t i = 0; i < count; ++i) piece[i] = round_shift(values[done + i], extra_bits);
    observe(step, token, piece, {range.first + done, count});
    for (uint32_t i = 0; i < count; ++i) {
      if (piece[i] != round_shift(values[done + i], extra_bits)) values[done + i] = piece[i] << extra_bits;
    }
  }
}

void Pass::observe(Step step, uint32_t token, int64_t* values, RowRange range) const {
  if (observed())
    options_.observer.callback(options_.observer.user,
                               {step, layer_, rows_[token].position, range.first, {values, range.count}});
}

// Cuts the batch at the earliest token that any worker saw fail.
void Pass::collect_failures(const Status& executed) {
  Step step{};
  const uint32_t before = tokens_;
  for (Worker& worker : workers_) {
    if (worker.failed_token == kNoFailure) continue;
    if (worker.failed_token < tokens_ || (worker.failed_token == tokens_ && worker.failed_step < step)) {
      tokens_ = worker.failed_token;
      step = worker.failed_step;
    }
    worker.failed_token = kNoFailure;
  }
  if (tokens_ != before) {
    const char* what = layer_ < 0 ? "a value is out of range at position {a}, in step {name}"
                                  : "a value is out of range at position {a}, in layer {layer}, step {name}";
    status_ = {Code::kOutOfRange, what, kStepNames[static_cast<size_t>(step)], {}, layer_, rows_[tokens_].position};
    if (config().is_encoder()) tokens_ = 0;
  }
  if (!executed.ok()) {
    status_ = executed;
    tokens_ = 0;
  }
}

void Pass::decode(const Matrix& matrix, RowRange rows, int64_t* out) const {
  const size_t count = size_t{rows.count} * matrix.columns;
  if (matrix.type == TensorType::kF32) {
    kernels().decode_floats(matrix.row(rows.first), out, count);
  } else {
    decode_weights(matrix.type, matrix.row(rows.first), {out, count});
  }
}

Norm Pass::decode_norm(const Weights& weights, uint32_t slot) const {
  if (!weights.weight) return {};
  const uint32_t size = weights.weight.rows;
  int64_t* weight = &norms_[size_t{slot} * 2 * size];
  decode(weights.weight, {0, size}, weight);
  if (weights.bias) decode(weights.bias, {0, size}, weight + size);
  return {weight, weights.bias ? weight + size : nullptr, size};
}

void Pass::normalise(const Norm& norm, const int64_t* x, int64_t* out, int extra_bits) const {
  const Dyadic epsilon{config().epsilon.mantissa, config().epsilon.exponent + 2 * extra_bits};
  kernels().normalise(x, norm.weight, epsilon, config().architecture->layer_norms, out, norm.size);
  if (norm.bias != nullptr) kernels().add(out, norm.bias, norm.size);
}

void Pass::normalise(const Weights& weights, Vectors x, Vectors out, Step step, Dyadic factor) {
  mark_stage(Stage::kNorms);
  const Norm norm = decode_norm(weights);
  for_tokens([&](uint32_t token, Worker& worker) {
    normalise(norm, x[token], out[token]);
    scale(out[token], factor, norm.size);
    check(worker, step, out, token);
  });
}

void Pass::scale(int64_t* x, Dyadic factor, uint32_t size) const {
  if (factor.mantissa != 0 && kernels().magnitudes(x, size) >> kActivationBits == 0) kernels().scale(x, factor, size);
}

void Pass::multiply(int64_t* x, int64_t weight, uint32_t size) const {
  constexpr uint32_t kPiece = 64;
  int64_t copies[kPiece];
  fill(copies, kPiece, weight);
  for (uint32_t at = 0; at < size; at += kPiece)
    kernels().multiply_each(x + at, copies, kFractionBits, min(kPiece, size - at));
}

bool Pass::normalise_branch(const Norm& norm, uint32_t token, Worker& worker, Step step) const {
  normalise(norm, branch[token], branch[token], rows_[token].extra_bits);
  rows_[token].extra_bits = 0;
  return check(worker, step, branch, token);
}

void Pass::add_branch(const Weights& post_norm, Step norm_step, Step step) {
  mark_stage(Stage::kResidual);
  const Norm norm = decode_norm(post_norm);
  for_tokens([&](uint32_t token, Worker& worker) {
    if (kPostNormsBuilt && norm.weight != nullptr && !normalise_branch(norm, token, worker, norm_step)) return;
    if (config().has(kKeyedScales)) scale(branch[token], config().branch_scale, branch.width);
    kernels().add(residual[token], branch[token], residual.width);
    check(worker, step, residual, token);
  });
}

void Pass::add_and_normalise(const Weights& weights, Step sum_step, Step step) {
  mark_stage(Stage::kNorms);
  const Norm norm = decode_norm(weights);
  for_tokens([&](uint32_t token, Worker& worker) {
    kernels().add(residual[token], branch[token], residual.width);
    if (!check(worker, sum_step, residual, token)) return;
    normalise(norm, residual[token], residual[token]);
    check(worker, step, residual, token);
  });
}

// Puts x in the form that the matrices' kernels take, and groups a stack's results by matrix.
void Pass::prepare(Stage next_stage, Vectors x, Span<const Projection> projections, Precision precision) {
  mark_stage(Stage::kInputs);
  const Matrix* matrices[Multiplier::kMaxMatrices];
  for (size_t i = 0; i < projections.size(); ++i) matrices[i] = &projections[i].weights.weight;
  const Projection& first = projections[0];
  collect_failures(multiplier_.prepare(x, tokens_ * x.per_token, {matrices, projections.size()},
                                       first.lossless ? Precision::kLossless : precision, executor_, scratch_.data(),
                                       scratch_bytes_));
  const uint32_t results = tokens_ * first.out.per_token;
  everything_ = {0, results, nullptr};
  groups_ = {&everything_, 1};
  if ((kExpertsBuilt || kMlaBuilt) && first.weights.stacked > 1 && results != 0) {
    groups_ = grouping_.sort(first.weights.stacked, results, first.choices);
    multiplier_.set_groups(group_count(), results, executor_);
  }
  if (next_stage != Stage::kHead) eight_bit_products_ += uint64_t{results} * multiplier_.eight_bit_matrices();
  mark_stage(next_stage);
}

void Pass::project(Stage stage, Vectors x, Span<const Projection> projections) {
  prepare(stage, x, projections, precision_);
  uint32_t count = 0;
  for (const Projection& projection : projections) count += multiplier_.task_count(projection.weights.weight);
  for_tasks(count * group_count(), [&](uint32_t task, Worker& worker) {
    const Group& group = groups_[task / count];
    task %= count;
    size_t which = 0;
    for (; task >= multiplier_.task_count(projections[which].weights.weight); ++which) {
      task -= multiplier_.task_count(projections[which].weights.weight);
    }
    project_rows(which, projections[which], group, multiplier_.task_rows(projections[which].weights.weight, task),
                 worker);
  });
}

void Pass::project_rows(size_t which, const Projection& projection, const Group& group, RowRange rows,
                        Worker& worker) const {
  const Weights& weights = projection.weights;
  const Vectors& out = projection.out;
  const RowRange in_stack{group.matrix * weights.pitch + rows.first, rows.count};
  multiplier_.multiply(which, group, in_stack, kFractionBits, out[0] + rows.first, out.stride, worker.scratch);
  auto* bias = reinterpret_cast<int64_t*>(worker.scratch);
  if (weights.bias) decode(weights.bias, in_stack, bias);
  // Where the results are consecutive, one sweep adds the bias and nearly always shows that all are in range.
  const bool sweeps = kHasVectorKernels && kernels().add_bias != nullptr && group.results == nullptr && !observed();
  if (sweeps) {
    const uint64_t magnitudes =
        kernels().add_bias(out[0] + rows.first, out.stride, group.count, weights.bias ? bias : nullptr, rows.count);
    if (magnitudes >> kActivationBits == 0) return;
  }
  for (uint32_t i = 0; i < group.count; ++i) {
    if (weights.bias && !sweeps) kernels().add(out[group.result(i)] + rows.first, bias, rows.count);
    check(worker, projection.step, out, group.result(i), rows);
  }
}

}  // namespace nf
