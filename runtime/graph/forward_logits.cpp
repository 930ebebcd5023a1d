// runtime/graph/forward_logits.cpp: which tokens enter a pass, and which of them go on through the head.
#include "runtime/graph/forward.h"

namespace nf {

void Forward::add(const Batch& batch) {
  const auto unwanted = static_cast<uint32_t>(batch.tokens.size()) - batch.outputs;
  first_output_ = pass_.observed() ? unwanted : 0;
  for (uint32_t i = 0; i < batch.tokens.size(); ++i) {
    const bool kept = i >= unwanted && batch.logits != nullptr;
    int32_t* logits = kept ? batch.logits + size_t{i - unwanted} * config().vocabulary : nullptr;
    pass_.add({batch.position + i, batch.tokens[i], i >= unwanted, &batch.cache, logits});
  }
}

Status Forward::output_logits(bool& rough) { return run_head(head_input(0), rough); }

Status Forward::logits(const int64_t* head_inputs, uint32_t position, uint32_t count, int32_t* rows, bool& rough) {
  start_head(position, count, rows);
  return run_head(head_inputs, rough);
}

Status Forward::refine(const int64_t* head_input, uint32_t position, uint32_t count, int32_t* row, bool& rough) {
  start_head(position, 1, row);
  rough = pass_.refine_logits(head_vectors(head_input), *model_, count);
  return rough ? pass_.status() : run_head(head_input, rough);
}

Status Forward::logit(const int64_t* head_input, uint32_t position, Token token, int32_t& value) {
  const Weights& head = model_->head;
  const auto row = static_cast<uint32_t>(token);
  start_head(position, 1, &value);
  pass_.project_logits(head_vectors(head_input),
                       {head.weight.slice(row, 1), head.bias ? head.bias.slice(row, 1) : Matrix{}});
  return pass_.status();
}

void Forward::start_head(uint32_t position, uint32_t count, int32_t* rows) {
  pass_.start(Precision::kLossless);
  for (uint32_t i = 0; i < count; ++i)
    pass_.add({position + i, 0, true, nullptr, rows + size_t{i} * config().vocabulary});
}

Status Forward::run_head(const int64_t* inputs, bool& rough) {
  rough = kHasVectorKernels && rough && pass_.project_rough_logits(head_vectors(inputs), *model_);
  if (!rough) pass_.project_logits(head_vectors(inputs), model_->head);
  return pass_.status();
}

}  // namespace nf
