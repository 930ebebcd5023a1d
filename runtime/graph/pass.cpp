// runtime/graph/pass.cpp: checks, norms and products on a batch.
#include "runtime/graph/pass.h"

namespace nf {
namespace {

constexpr uint32_t kNoFailure = UINT32_MAX;

}  // namespace

void Pass::plan(const Setup& setup, Arena& arena) {
  const Config& config = setup.config;
  config_ = &config;
  kernels_ = &setup.kernels;
  executor_ = setup.executor;
  observer_ = setup.observer;
  if (observed() || executor_.parallel_for == nullptr || executor_.workers <= 1) executor_ = {.poll = executor_.poll};

  rows_ = arena.take<Row>(setup.batch);
  const uint32_t latent_heads = config.has_latent() ? config.heads : 0;
  grouping_.plan(max(latent_heads, config.experts.count),
                 uint64_t{setup.batch} * max(latent_heads, config.experts.used), arena);
  const uint64_t for_products = multiplier_.plan(*kernels_, setup.eight_bit, setup.inputs, arena);
  const uint64_t task_values =
      round_up(uint64_t{multiplier_.max_task_rows()} * setup.batch, Arena::kAlignment / sizeof(int64_t));
  const uint64_t for_biases = multiplier_.max_task_rows() * sizeof(int64_t);
  const uint64_t scratch_bytes = round_up(max(max(for_products, for_biases), setup.scratch_bytes), Arena::kAlignment);
  scratch_bytes_ = static_cast<size_t>(scratch_bytes);
  scratch_ = arena.take<uint8_t>(scratch_bytes * executor_.workers);
  const Span<int64_t> values = arena.take<int64_t>(task_values * executor_.workers);
  const uint32_t widest_latent = max(config.latent.size, config.latent.query_size);
  norms_ = arena.take<int64_t>(2 * uint64_t{max(max(config.width, widest_latent), 2 * config.key_size)});
  workers_ = arena.take<Worker>(executor_.workers);
  for (size_t i = 0; i < workers_.size(); ++i) {
    workers_[i] = {&scratch_[i * scratch_bytes_], &values[i * static_cast<size_t>(task_values)], kNoFailure, {}};
  }
}

void Pass::start(Precision precision) {
  tokens_ = 0;
  precision_ = precision;
  layer_ = -1;
  status_ = {};
}

bool Pass::check(Worker& worker, Step step, const Vectors& vectors, uint32_t index, RowRange range) const {
  int64_t* const values = vectors[index] + range.first;
  if (vectors.per_token == 1) return check(worker, step, index, values, range);
  return check(worker, step, index / vectors.per_token, values,
               {index % vectors.per_token * vectors.width + range.first, range.count});
}

bool Pass::check(Worker& worker, Step step, uint32_t token, int64_t* values, RowRange range) const {
  const int bits = step == Step::kLogits ? 31 : kActivationBits;
  bool in_range = kernels_->magnitudes(values, range.count) >> bits == 0;
  if (in_range && observed() && rows_[token].lift != 0) {
    observe_lifted(step, token, values, range);
    in_range = kernels_->magnitudes(values, range.count) >> bits == 0;
  } else if (in_range) {
    observe(step, token, values, range);
  }
  if (!in_range) worker.fail(token, step);
  return in_range;
}

// An observer sees Q24 all the same. The values that it leaves alone keep their further bits.
void Pass::observe_lifted(Step step, uint32_t token, int64_t* values, RowRange range) const {
  constexpr uint32_t kPiece = 16;
  const int lift = rows_[token].lift;
  for (uint32_t done = 0; done < range.count; done += kPiece) {
    const uint32_t count = min(kPiece, range.count - done);
    int64_t piece[kPiece]{};
    for (uint32_t i = 0; i < count; ++i) piece[i] = round_shift(values[done + i], lift);
    observe(step, token, piece, {range.first + done, count});
    for (uint32_t i = 0; i < count; ++i) {
      if (piece[i] != round_shift(values[done + i], lift)) values[done + i] = piece[i] << lift;
    }
  }
}

void Pass::observe(Step step, uint32_t token, int64_t* values, RowRange range) const {
  if (observed())
    observer_.callback(observer_.user, {step, layer_, rows_[token].position, range.first, {values, range.count}});
}

void Pass::settle(const Status& executed) {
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
  }
  if (!executed.ok()) {
    status_ = executed;
    tokens_ = 0;
  }
}

void Pass::decode(const Matrix& matrix, RowRange rows, int64_t* out) const {
  const size_t count = size_t{rows.count} * matrix.columns;
  if (matrix.type == TensorType::kF32) {
    kernels_->decode_floats(matrix.row(rows.first), out, count);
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

void Pass::normalise(const Norm& norm, const int64_t* x, int64_t* out, int lift) const {
  const Dyadic epsilon{config_->epsilon.mantissa, config_->epsilon.exponent + 2 * lift};
  kernels_->normalise(x, norm.weight, epsilon, config_->architecture->layer_norms, out, norm.size);
  if (norm.bias != nullptr) kernels_->add(out, norm.bias, norm.size);
}

void Pass::prepare(Stage then, Vectors x, Span<const Projection> projections, Precision precision) {
  begin(Stage::kInputs);
  const Matrix* matrices[Multiplier::kMaxMatrices];
  for (size_t i = 0; i < projections.size(); ++i) matrices[i] = &projections[i].weights.weight;
  const Projection& first = projections[0];
  settle(multiplier_.prepare(x, tokens_ * x.per_token, {matrices, projections.size()},
                             first.lossless ? Precision::kLossless : precision, executor_, scratch_.data(),
                             scratch_bytes_));
  const uint32_t results = tokens_ * first.out.per_token;
  everything_ = {0, results, nullptr};
  groups_ = {&everything_, 1};
  if (kExpertsBuilt && first.weights.stacked > 1 && results != 0) {
    groups_ = grouping_.sort(first.weights.stacked, results, first.choices);
    multiplier_.set_groups(group_count(), results, executor_);
  }
  if (then != Stage::kHead) eight_bit_products_ += uint64_t{results} * multiplier_.eight_bit_matrices();
  begin(then);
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
  multiplier_.multiply(which, group, {group.matrix * weights.pitch + rows.first, rows.count}, kFractionBits,
                       out[0] + rows.first, out.stride, worker.scratch);
  auto* bias = reinterpret_cast<int64_t*>(worker.scratch);
  if (weights.bias) decode(weights.bias, rows, bias);
  for (uint32_t i = 0; i < group.count; ++i) {
    if (weights.bias) kernels_->add(out[group.result(i)] + rows.first, bias, rows.count);
    check(worker, projection.step, out, group.result(i), rows);
  }
}

}  // namespace nf
