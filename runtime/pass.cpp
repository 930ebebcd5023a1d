// runtime/pass.cpp: checks, norms and products on a batch.
#include "runtime/pass.h"

namespace nf {
namespace {

constexpr uint32_t kNoToken = UINT32_MAX;

}  // namespace

void Pass::plan(const Setup& setup, Arena& arena) {
  const Config& config = setup.config;
  config_ = &config;
  kernels_ = &setup.kernels;
  executor_ = setup.executor;
  observer_ = setup.observer;
  if (observed() || executor_.parallel_for == nullptr || executor_.workers <= 1) executor_ = {.poll = executor_.poll};

  const uint32_t most_width = max(max(config.width, config.hidden), config.heads * config.value_size);
  const uint64_t for_products = multiplier_.plan(*kernels_, setup.eight_bit, setup.batch, most_width, arena);
  const uint64_t task_values =
      round_up(uint64_t{multiplier_.most_task_rows()} * setup.batch, Arena::kAlignment / sizeof(int64_t));
  const uint64_t for_biases = multiplier_.most_task_rows() * sizeof(int64_t);
  const uint64_t scratch_bytes = round_up(max(max(for_products, for_biases), setup.scratch_bytes), Arena::kAlignment);
  scratch_bytes_ = static_cast<size_t>(scratch_bytes);
  scratch_ = arena.take<uint8_t>(scratch_bytes * executor_.workers);
  const Span<int64_t> values = arena.take<int64_t>(task_values * executor_.workers);
  norms_ = arena.take<int64_t>(2 * uint64_t{max(config.width, 2 * config.key_size)});
  workers_ = arena.take<Worker>(executor_.workers);
  for (size_t i = 0; i < workers_.size(); ++i) {
    workers_[i] = {&scratch_[i * scratch_bytes_], &values[i * static_cast<size_t>(task_values)], kNoToken, {}};
  }
}

void Pass::start(uint32_t position, uint32_t tokens, Precision precision) {
  position_ = position;
  tokens_ = tokens;
  precision_ = precision;
  layer_ = -1;
  status_ = {};
}

void Pass::drop_first(uint32_t tokens) {
  position_ += tokens;
  tokens_ -= min(tokens, tokens_);
}

bool Pass::check(Worker& worker, Step step, uint32_t token, const int64_t* values, RowRange range) const {
  const int bits = step == Step::kLogits ? 31 : kActivationBits;
  if (kernels_->magnitudes(values, range.count) >> bits == 0) {
    observe(step, token, values, range);
    return true;
  }
  if (token < worker.failed_token || (token == worker.failed_token && step < worker.failed_step)) {
    worker.failed_token = token;
    worker.failed_step = step;
  }
  return false;
}

void Pass::observe(Step step, uint32_t token, const int64_t* values, RowRange range) const {
  if (observed())
    observer_.callback(observer_.user, {step, layer_, position_ + token, range.first, {values, range.count}});
}

void Pass::settle(const Status& executed) {
  Step step{};
  const uint32_t before = tokens_;
  for (Worker& worker : workers_) {
    if (worker.failed_token == kNoToken) continue;
    if (worker.failed_token < tokens_ || (worker.failed_token == tokens_ && worker.failed_step < step)) {
      tokens_ = worker.failed_token;
      step = worker.failed_step;
    }
    worker.failed_token = kNoToken;
  }
  if (tokens_ != before) {
    const char* what = layer_ < 0 ? "a value is out of range at position {a}, in step {name}"
                                  : "a value is out of range at position {a}, in layer {layer}, step {name}";
    status_ = {Code::kOutOfRange, what, kStepNames[static_cast<size_t>(step)], {}, layer_, position_ + tokens_};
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

void Pass::normalise(const Norm& norm, const int64_t* x, int64_t* out) const {
  kernels_->normalise(x, norm.weight, config_->epsilon, config_->architecture->centred_norms, out, norm.size);
  if (norm.bias != nullptr) kernels_->add(out, norm.bias, norm.size);
}

void Pass::prepare(Stage then, Vectors x, Span<const Projection> projections, Precision precision) {
  begin(Stage::kInputs);
  const Matrix* matrices[Multiplier::kMostMatrices];
  for (size_t i = 0; i < projections.size(); ++i) matrices[i] = &projections[i].weights.weight;
  settle(multiplier_.prepare(x, tokens_, {matrices, projections.size()}, precision, executor_, scratch_.data(),
                             scratch_bytes_));
  if (then != Stage::kHead) eight_bit_products_ += uint64_t{tokens_} * multiplier_.eight_bit_matrices();
  begin(then);
}

void Pass::project(Stage stage, Vectors x, Span<const Projection> projections) {
  prepare(stage, x, projections, precision_);
  uint32_t count = 0;
  for (const Projection& projection : projections) count += multiplier_.task_count(projection.weights.weight);
  for_tasks(count, [&](uint32_t task, Worker& worker) {
    size_t which = 0;
    for (; task >= multiplier_.task_count(projections[which].weights.weight); ++which) {
      task -= multiplier_.task_count(projections[which].weights.weight);
    }
    project_rows(which, projections[which], multiplier_.task_rows(projections[which].weights.weight, task), worker);
  });
}

void Pass::project_rows(size_t which, const Projection& projection, RowRange rows, Worker& worker) const {
  multiplier_.multiply(which, rows, kFractionBits, projection.out[0] + rows.first, projection.out.stride,
                       worker.scratch);
  auto* bias = reinterpret_cast<int64_t*>(worker.scratch);
  if (projection.weights.bias) decode(projection.weights.bias, rows, bias);
  for (uint32_t token = 0; token < tokens_; ++token) {
    int64_t* out = projection.out[token] + rows.first;
    if (projection.weights.bias) kernels_->add(out, bias, rows.count);
    check(worker, projection.step, token, out, rows);
  }
}

}  // namespace nf
