// runtime/graph/pass_memory.cpp: the room that a pass takes, which is the most that any of its branches needs.
#include "runtime/graph/pass.h"

namespace nf {
namespace {

void widen(PassNeeds::Stack& stack, const PassNeeds::Stack& other) {
  stack = {max(stack.matrices, other.matrices), max(stack.per_token, other.per_token), max(stack.width, other.width)};
}

// Returns the bytes of the branch's buffers.
uint64_t add_needs(const Config& config, const LayerSpec& spec, const Branch& branch, PassNeeds& most) {
  Arena measured;
  PassNeeds needs{most.options, {measured, most.options.batch}};
  branch.plan(config, spec, needs);
  most.input_width = max(most.input_width, needs.input_width);
  widen(most.head_stack, needs.head_stack);
  widen(most.expert_stack, needs.expert_stack);
  most.norm_values = max(most.norm_values, needs.norm_values);
  most.scratch_bytes = max(most.scratch_bytes, needs.scratch_bytes);
  return measured.needed();
}

}  // namespace

// Vectors lie an odd number of cache lines apart, so that a product's results for many tokens do not crowd into one set
// of the CPU's cache.
Vectors Buffers::take(uint32_t width, uint32_t per_token) {
  const uint32_t stride = batch_ > 1 && width != 0 ? round_up(width, 8U) | 8 : width;
  return {take_array<int64_t>(uint64_t{batch_} * per_token * stride), width, stride, per_token};
}

void Pass::plan(const Model& model, const ContextOptions& options, Arena& arena) {
  const Config& config = model.config;
  *this = {};
  model_ = &model;
  options_ = options;
  executor_ = options.executor;
  if (observed() || executor_.parallel_for == nullptr || executor_.workers <= 1) executor_ = {.poll = executor_.poll};

  PassNeeds needs{.options = options_, .buffers = {arena, options.batch}, .norm_values = 2 * config.width};
  uint64_t branch_bytes = 0;
  for (uint32_t layer = 0; layer < config.layers; ++layer) {
    const LayerSpec spec = config.describe(layer);
    branch_bytes = max(branch_bytes, add_needs(config, spec, spec.mixer->branch, needs));
    branch_bytes = max(branch_bytes, add_needs(config, spec, *spec.feed_forward, needs));
    if (config.has(kLayerEmbeddings)) branch_bytes = max(branch_bytes, add_needs(config, spec, *spec.epilogue, needs));
  }
  if (config.has(kDenseLayers)) needs.input_width = max(needs.input_width, config.dense_size);
  residual = needs.buffers.take(config.width);
  normed = config.has(kNormedSums) ? residual : needs.buffers.take(config.width);
  branch = needs.buffers.take(config.width);
  if (config.has(kLayerEmbeddings)) embedded = needs.buffers.take(config.layer_embedding_size != 0 ? config.width : 0);
  for (size_t rope = 0; rope < Config::kRopes; ++rope) angles[rope] = needs.buffers.take(2 * config.ropes[rope].size);
  branch_memory_ = arena.take<uint8_t>(branch_bytes);
  norms_ = arena.take<int64_t>(needs.norm_values);
  rows_ = arena.take<Row>(options.batch);
  plan_workers(needs, arena);
}

void Pass::plan_workers(const PassNeeds& needs, Arena& arena) {
  const uint64_t batch = options_.batch;
  const PassNeeds::Stack& heads = needs.head_stack;
  const PassNeeds::Stack& experts = needs.expert_stack;
  grouping_.plan(max(heads.matrices, experts.matrices), batch * max(heads.per_token, experts.per_token), arena);
  const Extent inputs[] = {{batch, config().width},
                           {batch, needs.input_width},
                           {batch * heads.per_token, heads.width},
                           {batch * experts.per_token, experts.width}};
  const uint64_t for_products = multiplier_.plan(kernels(), options_.mode != Mode::kLossless, inputs, arena);
  // An outlier costs a narrow product much of its time, and after two they gain an encoder little accuracy.
  if (config().is_encoder()) multiplier_.limit_outliers(2);
  const uint64_t for_biases = multiplier_.max_task_rows() * sizeof(int64_t);
  const uint64_t scratch_bytes = round_up(max(max(for_products, for_biases), needs.scratch_bytes), Arena::kAlignment);
  scratch_bytes_ = static_cast<size_t>(scratch_bytes);
  scratch_ = arena.take<uint8_t>(scratch_bytes * executor_.workers);

  const uint64_t task_logits = round_up(multiplier_.max_task_rows() * batch, Arena::kAlignment / sizeof(int64_t));
  const Span<int64_t> logits = arena.take<int64_t>(task_logits * executor_.workers);
  workers_ = arena.take<Worker>(executor_.workers);
  for (size_t i = 0; i < workers_.size(); ++i) {
    workers_[i] = {&scratch_[i * scratch_bytes_], &logits[i * static_cast<size_t>(task_logits)], UINT32_MAX, {}};
  }
}

}  // namespace nf
