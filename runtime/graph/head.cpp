// runtime/graph/head.cpp: the exact and the approximate product with the vocabulary's matrix.
#include "runtime/graph/head.h"

#include "fixedpoint/elementary.h"

namespace nf {
namespace {

constexpr int kLogitShift = 2 * kFractionBits - kLogitFractionBits;
// An approximate logit and its error stay below this, so the exact one is in range.
constexpr int kApproximateBits = 30;
// With so many tokens, every kernel set is bound by its multiplies and not by memory.
constexpr uint32_t kTokensBoundByMultiplies = 2;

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

}  // namespace

Status Head::logits(const int64_t* inputs, uint32_t position, uint32_t count, int32_t* rows, bool& approximate) {
  start(position, count, rows);
  return run(inputs, approximate);
}

Status Head::refine(const int64_t* input, uint32_t position, uint32_t count, TokenMask among, int32_t* row,
                    bool& approximate) {
  start(position, 1, row);
  approximate = rescore_top(input, count, among);
  return approximate ? pass_.status() : run(input, approximate);
}

Status Head::logit(const int64_t* input, uint32_t position, Token token, int32_t& value) {
  const Weights& head = model_.head;
  const auto row = static_cast<uint32_t>(token);
  start(position, 1, &value);
  project_exact(input, {head.weight.slice(row, 1), head.bias ? head.bias.slice(row, 1) : Matrix{}});
  return pass_.status();
}

// Makes a pass of the head alone.
void Head::start(uint32_t position, uint32_t count, int32_t* rows) {
  pass_.start(Precision::kLossless);
  for (uint32_t i = 0; i < count; ++i)
    pass_.add({position + i, 0, true, nullptr, rows + size_t{i} * model_.config.vocabulary});
}

Status Head::run(const int64_t* inputs, bool& approximate) {
  approximate = kHasVectorKernels && approximate && project_approximate(inputs);
  if (!approximate) project_exact(inputs, model_.head);
  return pass_.status();
}

void Head::prepare(const int64_t* inputs, const Weights& head, Precision precision) {
  const Projection projection{head, {}, Step::kLogits};
  const Vectors x{const_cast<int64_t*>(inputs), pass_.normed.width, pass_.normed.stride};
  pass_.prepare(Stage::kHead, x, {&projection, 1}, precision);
}

// Leaves these rows' logits, for each token, with the worker.
void Head::multiply(const Weights& head, RowRange rows, Worker& worker) const {
  pass_.multiplier_.multiply(0, rows, kLogitShift, worker.logits, rows.count, worker.scratch);
  if (head.bias) {
    auto* bias = reinterpret_cast<int64_t*>(worker.scratch);
    pass_.decode(head.bias, rows, bias);
    for (int64_t& value : Span(bias, rows.count)) value = round_shift(value, kFractionBits - kLogitFractionBits);
    for (size_t token = 0; token < pass_.tokens(); ++token)
      pass_.kernels().add(worker.logits + token * rows.count, bias, rows.count);
  }
  const Dyadic cap = model_.config.logit_cap;
  if (cap.mantissa != 0) cap_logits(cap, worker.logits, pass_.tokens() * rows.count);
}

// The lossless product, rounded once to Q20.
void Head::project_exact(const int64_t* inputs, const Weights& head) {
  prepare(inputs, head, Precision::kLossless);
  const Multiplier& multiplier = pass_.multiplier_;
  pass_.for_tasks(multiplier.task_count(head.weight), [&](uint32_t task, Worker& worker) {
    const RowRange rows = multiplier.task_rows(head.weight, task);
    multiply(head, rows, worker);
    for (uint32_t token = 0; token < pass_.tokens(); ++token) {
      int64_t* logits = worker.logits + size_t{token} * rows.count;
      if (!pass_.check(worker, Step::kLogits, token, logits, rows)) return;
      pass_.kernels().narrow(logits, pass_.row(token).logits + rows.first, rows.count);
    }
  });
  pass_.mark_stage(Stage::kOutside);
}

// False if it would not be quicker, or came too near the end of the range.
bool Head::project_approximate(const int64_t* inputs) {
  const Weights& head = model_.head;
  const Kernels& kernels = pass_.kernels();
  const uint32_t tokens = pass_.tokens();
  const bool quicker = kernels.approximate_head || tokens >= kTokensBoundByMultiplies;
  if (!quicker || model_.head_bounds.empty() || model_.config.logit_cap.mantissa != 0 || pass_.observed()) return false;
  if (kernels.form_for(head.weight, Precision::kApproximate) != Form::kInt16) return false;

  prepare(inputs, head, Precision::kApproximate);
  const Multiplier& multiplier = pass_.multiplier_;
  pass_.for_tasks(multiplier.task_count(head.weight), [&](uint32_t task, Worker& worker) {
    const RowRange rows = multiplier.task_rows(head.weight, task);
    multiply(head, rows, worker);
    if (kernels.magnitudes(worker.logits, size_t{tokens} * rows.count) >> kApproximateBits != 0)
      worker.failed_token = 0;
    for (uint32_t token = 0; token < tokens; ++token) {
      kernels.narrow(worker.logits + size_t{token} * rows.count, pass_.row(token).logits + rows.first, rows.count);
    }
  });
  pass_.mark_stage(Stage::kOutside);
  if (pass_.status_.code != Code::kOutOfRange) return true;
  pass_.status_ = {};  // only the exact product can tell whether this is an error
  pass_.tokens_ = tokens;
  return false;
}

// False if the error's bound is too wide to prove anything.
bool Head::rescore_top(const int64_t* input, uint32_t count, TokenMask among) {
  const Weights& head = model_.head;
  const Kernels& kernels = pass_.kernels();
  const Span<const int64_t> x(input, model_.config.width);
  int32_t* const logits = pass_.row(0).logits;
  if (count > kMaxTopLogits) return false;
  pass_.mark_stage(Stage::kInputs);
  const int exponent = approximate_exponent(kernels.magnitudes(x.data(), x.size()));
  int64_t input_error = 0;
  for (const int64_t value : x) input_error += abs(value - (approximate_code(value, exponent) << exponent));
  const auto error_bound = [input_error](uint64_t largest_weight) {
    return multiply_saturating(static_cast<int64_t>(largest_weight), input_error, kLogitShift) + 2;
  };
  const int64_t widest_error = error_bound(head.weight.bound);
  if (widest_error >> kApproximateBits != 0) return false;

  prepare(input, head, Precision::kLossless);
  if (!pass_.status().ok()) return true;
  // Makes a tile of rows around this one exact, and returns the row after the tile.
  const auto rescore = [&](uint32_t row, uint32_t end, Worker& worker) {
    const uint32_t size = kernels.row_tile / 2;
    const RowRange tile{min(row - row % size, end - size), size};
    multiply(head, tile, worker);
    kernels.narrow(worker.logits, logits + tile.first, tile.count);
    return tile.first + tile.count;
  };

  // At least `count` exact logits reach the threshold, so a row that cannot reach it is not among the top.
  Token best[kMaxTopLogits];
  const size_t found =
      find_largest(kernels, {logits, head.weight.rows}, among, count, [&best](size_t i) -> Token& { return best[i]; });
  int64_t threshold = INT32_MAX;
  for (const Token row : Span(best, found))
    threshold = min(threshold, logits[row] - error_bound(model_.head_bounds[static_cast<size_t>(row)]));

  const auto lowest = static_cast<int32_t>(max<int64_t>(threshold - widest_error, INT32_MIN));
  const Multiplier& multiplier = pass_.multiplier_;
  pass_.for_tasks(multiplier.task_count(head.weight), [&](uint32_t task, Worker& worker) {
    const RowRange rows = multiplier.task_rows(head.weight, task);
    const uint32_t end = rows.first + rows.count;
    for (uint32_t row = rows.first;
         (row += static_cast<uint32_t>(kernels.find(logits + row, lowest, end - row))) < end;) {
      const bool may_reach = among.has(row) && logits[row] + error_bound(model_.head_bounds[row]) >= threshold;
      row = may_reach ? rescore(row, end, worker) : static_cast<uint32_t>(among.next(row + 1, end));
    }
  });
  pass_.mark_stage(Stage::kOutside);
  return true;
}

}  // namespace nf
