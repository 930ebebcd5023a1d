// runtime/graph/head.cpp: logits, either all of them or just the few that a sampler can pick.
//
// The few come from a rough pass with a 16-bit input, which reads the same weights with half the work. A row's error is
// at most its largest weight times the sum of the input's rounding errors, so only the rows that could reach the top
// need the exact product.
#include "fixedpoint/elementary.h"
#include "runtime/graph/pass.h"

namespace nf {
namespace {

constexpr int kLogitShift = 2 * kFractionBits - kLogitFractionBits;
constexpr int kRoughBits = 30;  // a rough logit and its margin stay below this, so the exact one is in range
constexpr uint32_t kMinTokensForAnyKernels = 2;  // with so many, multiplies bind even the widest

// cap * tanh(logit / cap)
void cap_logits(Dyadic cap, int64_t* logits, uint32_t n) {
  constexpr int kToQ24 = kFractionBits - kLogitFractionBits;
  const Dyadic factor = to_factor(cap);
  const Dyadic inverse = reciprocal(factor.mantissa);
  for (uint32_t i = 0; i < n; ++i) {
    logits[i] = tanh(multiply_saturating(logits[i], inverse.mantissa, factor.exponent - inverse.exponent - kToQ24));
    logits[i] = multiply_saturating(logits[i], factor.mantissa, kToQ24 - factor.exponent);
  }
}

// Fills `best` with the indexes of the largest logits, from the largest down.
void find_largest(const Kernels& kernels, Span<const int32_t> logits, Span<uint32_t> best) {
  size_t count = 0;
  for (size_t at = 0; at < logits.size(); ++at) {
    if (count == best.size()) {
      at += kernels.find(&logits[at], logits[best.back()] + 1, logits.size() - at);
      if (at == logits.size()) return;
      --count;
    }
    size_t place = count++;
    for (; place > 0 && logits[best[place - 1]] < logits[at]; --place) best[place] = best[place - 1];
    best[place] = static_cast<uint32_t>(at);
  }
}

}  // namespace

// Leaves the rows' logits for each token in the worker's values.
void Pass::multiply_head(const Weights& head, RowRange rows, Worker& worker) const {
  multiplier_.multiply(0, rows, kLogitShift, worker.values, rows.count, worker.scratch);
  if (head.bias) {
    auto* bias = reinterpret_cast<int64_t*>(worker.scratch);
    decode(head.bias, rows, bias);
    for (int64_t& value : Span(bias, rows.count)) value = round_shift(value, kFractionBits - kLogitFractionBits);
    for (size_t token = 0; token < tokens_; ++token)
      kernels_->add(worker.values + token * rows.count, bias, rows.count);
  }
  if (config_->logit_cap.mantissa != 0) cap_logits(config_->logit_cap, worker.values, tokens_ * rows.count);
}

void Pass::project_logits(Vectors x, const Weights& head) {
  const Projection projection{head, {}, Step::kLogits};
  prepare(Stage::kHead, x, {&projection, 1}, Precision::kLossless);
  for_tasks(multiplier_.task_count(head.weight), [&](uint32_t task, Worker& worker) {
    const RowRange rows = multiplier_.task_rows(head.weight, task);
    multiply_head(head, rows, worker);
    for (uint32_t token = 0; token < tokens_; ++token) {
      int64_t* values = worker.values + size_t{token} * rows.count;
      if (!check(worker, Step::kLogits, token, values, rows)) return;
      kernels_->narrow(values, rows_[token].logits + rows.first, rows.count);
    }
  });
  begin(Stage::kOutside);
}

bool Pass::project_rough_logits(Vectors x, const Model& model) {
  const Weights& head = model.head;
  const bool pays = kernels_->approximate_head || tokens_ >= kMinTokensForAnyKernels;
  if (!pays || model.head_bounds.empty() || config_->logit_cap.mantissa != 0 || observed()) return false;
  if (kernels_->form_for(head.weight, Precision::kApproximate) != Form::kInt16) return false;
  const uint32_t tokens = tokens_;
  const Projection projection{head, {}, Step::kLogits};
  prepare(Stage::kHead, x, {&projection, 1}, Precision::kApproximate);
  for_tasks(multiplier_.task_count(head.weight), [&](uint32_t task, Worker& worker) {
    const RowRange rows = multiplier_.task_rows(head.weight, task);
    multiply_head(head, rows, worker);
    if (kernels_->magnitudes(worker.values, size_t{tokens} * rows.count) >> kRoughBits != 0) worker.failed_token = 0;
    for (size_t token = 0; token < tokens; ++token) {
      kernels_->narrow(worker.values + token * rows.count, rows_[token].logits + rows.first, rows.count);
    }
  });
  begin(Stage::kOutside);
  if (status_.code != Code::kOutOfRange) return true;
  status_ = {};
  tokens_ = tokens;
  return false;
}

bool Pass::refine_logits(Vectors x, const Model& model, uint32_t count) {
  const Weights& head = model.head;
  int32_t* const logits = rows_[0].logits;
  if (count > kMaxTopLogits) return false;
  begin(Stage::kInputs);
  const int exponent = approximate_exponent(kernels_->magnitudes(x[0], x.width));
  int64_t error = 0;
  for (const int64_t value : Span(x[0], x.width)) error += abs(value - (approximate_code(value, exponent) << exponent));
  const auto margin = [error](uint64_t bound) {
    return multiply_saturating(static_cast<int64_t>(bound), error, kLogitShift) + 2;
  };
  const int64_t widest_margin = margin(head.weight.bound);
  if (widest_margin >> kRoughBits != 0) return false;

  // At least `count` logits reach the least exact one among the rough pass's best.
  const Projection projection{head, {}, Step::kLogits};
  prepare(Stage::kHead, x, {&projection, 1}, Precision::kLossless);
  if (!status_.ok()) return true;
  const auto rescore = [&](uint32_t row, uint32_t end, Worker& worker) {
    const uint32_t least = kernels_->row_tile / 2;
    const RowRange tile{min(row - row % least, end - least), least};
    multiply_head(head, tile, worker);
    kernels_->narrow(worker.values, logits + tile.first, tile.count);
    return tile.first + tile.count;
  };
  uint32_t best[kMaxTopLogits];
  find_largest(*kernels_, {logits, head.weight.rows}, {best, count});
  int32_t bar = INT32_MAX;
  for (const uint32_t row : Span(best, count)) {
    rescore(row, head.weight.rows, workers_[0]);
    bar = min(bar, logits[row]);
  }

  const auto lowest = static_cast<int32_t>(max<int64_t>(bar - widest_margin, INT32_MIN));
  for_tasks(multiplier_.task_count(head.weight), [&](uint32_t task, Worker& worker) {
    const RowRange rows = multiplier_.task_rows(head.weight, task);
    const uint32_t end = rows.first + rows.count;
    for (uint32_t row = rows.first;
         (row += static_cast<uint32_t>(kernels_->find(logits + row, lowest, end - row))) < end;) {
      row = logits[row] + margin(model.head_bounds[row]) >= bar ? rescore(row, end, worker) : row + 1;
    }
  });
  begin(Stage::kOutside);
  return true;
}

}  // namespace nf
