// runtime/graph/pass.h: a batch of tokens on its way through the model, and the operations that layers are written in.
//
// Every result is checked against its range. When a token fails, it and the later ones leave the batch and the earlier
// ones go on, so the error that remains is that of the earliest position, whatever the batch size. In an encoder
// the earlier ones would need the later, so the pass ends at its first failure.
#pragma once

#include "runtime/graph/options.h"
#include "runtime/model/model.h"
#include "simd/product/multiplier.h"
#include "tokenizer/token.h"

namespace nf {

// Hands out a vector of Q24 values for each token of a batch. Like its arena, it may only be measuring.
class Buffers {
 public:
  Buffers(Arena& arena, uint32_t batch) : arena_(arena), batch_(batch) {}

  // [token][per_token][width]
  Vectors take(uint32_t width, uint32_t per_token = 1);
  // [token][width], with no gaps, so that `split` can make a vector of each head.
  Vectors take_packed(uint32_t width) { return {take_array<int64_t>(uint64_t{batch_} * width), width, width}; }
  template <class T>
  T* take_array(uint64_t count) {
    return arena_.take<T>(count).data();
  }
  uint32_t batch() const { return batch_; }

 private:
  Arena& arena_;
  uint32_t batch_;
};

// What a branch asks of a pass. Planning asks each branch of each layer, and provides the largest of each.
struct PassNeeds {
  // The inputs of a product whose matrices are a stack.
  struct Stack {
    uint32_t matrices = 0;
    uint32_t per_token = 0;  // vectors
    uint32_t width = 0;
  };

  const ContextOptions& options;
  Buffers buffers;           // only measures: a branch takes from it what it will take from Pass::branch_memory
  uint32_t input_width = 0;  // of the widest input of a plain product
  Stack head_stack{}, expert_stack{};
  uint32_t norm_values = 0;    // the weights and biases of the norms that are in use at once
  uint64_t scratch_bytes = 0;  // of one worker
};

// out = weight x + bias
struct Projection {
  const Weights& weights;
  Vectors out;
  Step step;
  const uint32_t* choices = nullptr;  // which matrix of a stack makes each result; by default each in turn
  bool lossless = false;              // in every mode
};

// A norm's weights, in Q24.
struct Norm {
  const int64_t* weight;  // [size], or null if the model has no such norm
  const int64_t* bias;    // [size], or null
  uint32_t size;
};

class Pass {
 public:
  // What a task may use. It takes whole cache lines, so that workers share none.
  struct alignas(Arena::kAlignment) Worker {
    uint8_t* scratch;
    int64_t* logits;        // [token][row of one task], in Q20
    uint32_t failed_token;  // the earliest failure that this worker has seen, or UINT32_MAX
    Step failed_step;

    void fail(uint32_t token, Step step) {
      if (token < failed_token || (token == failed_token && step < failed_step))
        failed_token = token, failed_step = step;
    }
  };

  // A token in the pass. Each names its own memory and position, so a pass may carry many sequences.
  struct Row {
    uint32_t position;
    Token id;
    bool is_output;      // it goes on to the head
    const Past* past;    // its sequence's
    int32_t* logits;     // [vocabulary], in Q20; may be null
    int extra_bits = 0;  // of fraction beyond Q24, from a branch's activation as far as its post-norm
  };

  void plan(const Model& model, const ContextOptions& options, Arena& arena);

  // ---- Filling it ----
  void start(Precision precision);
  uint32_t room() const { return options_.batch - tokens_; }
  void add(const Row& row) { rows_[tokens_++] = row; }

  // ---- Where it is ----
  const Model& model() const { return *model_; }
  const Config& config() const { return model_->config; }
  const ContextOptions& options() const { return options_; }
  const Kernels& kernels() const { return *options_.kernels; }
  Precision precision() const { return precision_; }
  uint32_t tokens() const { return tokens_; }
  Row& row(uint32_t token) const { return rows_[token]; }
  const Status& status() const { return status_; }
  bool observed() const { return options_.observed(); }
  bool is_fast_encoder() const { return options_.is_fast_encoder(config()); }
  uint32_t worker_count() const { return executor_.workers; }
  // How many times a vector rounded to 8 bits has met a matrix, since `start`.
  uint64_t eight_bit_products() const { return eight_bit_products_; }
  uint32_t layer() const { return static_cast<uint32_t>(layer_); }
  void enter_layer(int32_t layer) { layer_ = layer; }
  void listen(StageListener listener) { listener_ = listener; }
  void mark_stage(Stage stage) const {
    if (kObserversBuilt && listener_.callback != nullptr) listener_.callback(listener_.user, stage);
  }

  // ---- Its vectors, in Q24 ----
  Vectors residual;                // [token][width]
  Vectors normed;                  // [token][width]: a branch's input, and at the end the head's
  Vectors branch;                  // [token][width]: a branch's output
  Vectors embedded;                // [token][width]: the stream before the first layer, if layers read it
  Vectors angles[Config::kRopes];  // [token][cosines, then sines], in Q30
  // For a branch's own buffers. Every branch reuses the same bytes.
  Arena branch_memory() const { return {branch_memory_.data(), branch_memory_.size()}; }

  // In the last layer that remembers anything, a token that is no output is needed only for that. This drops such
  // tokens, and closes the gaps in the pass's vectors and in those that the caller still needs.
  void drop_finished_tokens(Span<const Vectors> needed);

  // ---- Operations ----
  // Calls body(index, worker) for each task, in parallel.
  template <class Body>
  void for_tasks(uint32_t count, Body body) {
    if (tokens_ == 0) return;
    collect_failures(
        executor_.for_each(count, [&](uint32_t index, uint32_t worker) { body(index, workers_[worker]); }));
  }
  template <class Body>
  void for_tokens(Body body) {
    for_tasks(tokens_, body);
  }

  // Whether a vector, or part of it, is in range. If not, the task must leave its token alone from then on.
  bool check(Worker& worker, Step step, const Vectors& vectors, uint32_t index, RowRange range) const;
  bool check(Worker& worker, Step step, const Vectors& vectors, uint32_t index) const {
    return check(worker, step, vectors, index, {0, vectors.width});
  }
  void observe(Step step, uint32_t token, int64_t* values, RowRange range) const;

  // Rows of weights, to Q24.
  void decode(const Matrix& matrix, RowRange rows, int64_t* out) const;
  // Two norms of one size may be in use at once, in slots 0 and 1.
  Norm decode_norm(const Weights& weights, uint32_t slot = 0) const;
  // One vector, which has `extra_bits` of fraction beyond Q24. `out` may be x.
  void normalise(const Norm& norm, const int64_t* x, int64_t* out, int extra_bits = 0) const;
  // Normalises each token's vector, scales it, and checks its range.
  void normalise(const Weights& weights, Vectors x, Vectors out, Step step, Dyadic factor = {});
  // x *= factor, which has a mantissa of 31 bits and is below 2^10, or is 0 for none. A vector that is out of range
  // stays so.
  void scale(int64_t* x, Dyadic factor, uint32_t size) const;
  // x *= weight, saturated.
  void multiply(int64_t* x, int64_t weight, uint32_t size) const;
  // Normalises a token's `branch` in place, which ends its extra bits. Returns whether it is in range.
  bool normalise_branch(const Norm& norm, uint32_t token, Worker& worker, Step step) const;
  // residual += branch, through the post-norm if there is one.
  void add_branch(const Weights& post_norm, Step norm_step, Step step);
  // residual = norm(residual + branch)
  void add_and_normalise(const Weights& weights, Step sum_step, Step step);

  // Each projection of the same input.
  void project(Stage stage, Vectors x, Span<const Projection> projections);
  void project(Stage stage, Vectors x, const Projection& projection) { project(stage, x, {&projection, 1}); }
  // For projections of equal shapes: then(result, rows, worker) follows while those results are in the CPU's cache.
  template <class Then>
  void project_then(Stage stage, Vectors x, Span<const Projection> projections, Then then) {
    prepare(stage, x, projections, precision_);
    const Matrix& shape = projections[0].weights.weight;
    const uint32_t per_token = projections[0].out.per_token;
    const uint32_t tasks = multiplier_.task_count(shape);
    for_tasks(tasks * group_count(), [&](uint32_t task, Worker& worker) {
      const Group& group = groups_[task / tasks];
      const RowRange rows = multiplier_.task_rows(shape, task % tasks);
      for (size_t which = 0; which < projections.size(); ++which)
        project_rows(which, projections[which], group, rows, worker);
      for (uint32_t i = 0; i < group.count && group.result(i) / per_token < worker.failed_token; ++i)
        then(group.result(i), rows, worker);
    });
  }

 private:
  friend class Head;

  void plan_workers(const PassNeeds& needs, Arena& arena);
  uint32_t group_count() const { return static_cast<uint32_t>(groups_.size()); }
  bool check(Worker& worker, Step step, uint32_t token, int64_t* values, RowRange range) const;
  void observe_in_q24(Step step, uint32_t token, int64_t* values, RowRange range) const;
  void collect_failures(const Status& executed);
  void prepare(Stage next_stage, Vectors x, Span<const Projection> projections, Precision precision);
  void project_rows(size_t which, const Projection& projection, const Group& group, RowRange rows,
                    Worker& worker) const;

  const Model* model_ = nullptr;
  ContextOptions options_;
  Executor executor_;  // the options' own, or only its poll where one thread must do
  StageListener listener_;
  Multiplier multiplier_;
  Grouping grouping_;
  Group everything_{};        // the one group of a product with no stack
  Span<const Group> groups_;  // of the product that was last prepared
  Span<Worker> workers_;
  Span<uint8_t> scratch_;  // [worker][scratch_bytes_]
  size_t scratch_bytes_ = 0;
  Span<int64_t> norms_;  // [slot][weights, then biases], in Q24
  Span<uint8_t> branch_memory_;

  Span<Row> rows_;  // [batch]
  uint32_t tokens_ = 0;
  Precision precision_{};
  int32_t layer_ = -1;
  Status status_;
  uint64_t eight_bit_products_ = 0;
};

}  // namespace nf
