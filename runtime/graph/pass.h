// runtime/graph/pass.h: a batch of tokens on its way through the model, and the operations that the graph is written in.
//
// Every result is checked against its range. When a token fails, it and the later ones leave the batch and the earlier
// ones go on, so the error that remains is that of the earliest position, whatever the batch size.
#pragma once

#include "runtime/sequence/kv_cache.h"
#include "runtime/model/model.h"
#include "runtime/graph/steps.h"
#include "simd/product/multiplier.h"
#include "tokenizer/token.h"

namespace nf {

struct Projection {
  const Weights& weights;
  Vectors out;
  Step step;
  const uint32_t* choices = nullptr;  // which matrix of a stack makes each result; by default each in turn
  bool lossless = false;              // in every mode
};

// A norm's weights, in Q24.
struct Norm {
  const int64_t* weight;
  const int64_t* bias;  // may be null
  uint32_t size;
};

class Pass {
 public:
  // What a task may use. It takes whole cache lines, so that workers share none.
  struct alignas(Arena::kAlignment) Worker {
    uint8_t* scratch;
    int64_t* values;        // room for the results of one task's product
    uint32_t failed_token;  // the earliest failure that this worker has seen, or UINT32_MAX
    Step failed_step;

    void fail(uint32_t token, Step step) {
      if (token < failed_token || (token == failed_token && step < failed_step))
        failed_token = token, failed_step = step;
    }
  };

  // A token in the pass.
  struct Row {
    uint32_t position;
    Token id;
    bool is_output;
    const KvCache* cache;
    int32_t* logits;
    int lift = 0;  // for now, its results have this many bits beyond Q24
  };

  struct Setup {
    const Config& config;
    const Kernels& kernels;
    Executor executor;
    Observer observer;
    bool eight_bit;
    uint32_t batch;
    Span<const Extent> inputs;  // as in Multiplier::plan
    uint64_t scratch_bytes;     // the most that the graph's own tasks need
  };
  void plan(const Setup& setup, Arena& arena);

  void start(Precision precision);
  uint32_t room() const { return static_cast<uint32_t>(rows_.size()) - tokens_; }
  void add(const Row& row) { rows_[tokens_++] = row; }
  void enter_layer(int32_t layer) { layer_ = layer; }
  void listen(StageListener listener) { listener_ = listener; }
  void begin(Stage stage) const {
    if (listener_.callback != nullptr) listener_.callback(listener_.user, stage);
  }
  // Drops the other tokens, and calls move(from, to) for each that changes places.
  template <class Move>
  void keep_outputs(Move move) {
    uint32_t kept = 0;
    for (uint32_t token = 0; token < tokens_; ++token) {
      if (!rows_[token].is_output) continue;
      if (kept != token) move(token, kept);
      rows_[kept++] = rows_[token];
    }
    tokens_ = kept;
  }
  const Row& row(uint32_t token) const { return rows_[token]; }
  void set_lift(uint32_t token, int lift) { rows_[token].lift = lift; }
  uint32_t tokens() const { return tokens_; }
  Precision precision() const { return precision_; }
  bool observed() const { return observer_.callback != nullptr; }
  const Status& status() const { return status_; }
  const Kernels& kernels() const { return *kernels_; }
  uint32_t worker_count() const { return executor_.workers; }
  uint64_t eight_bit_products() const { return eight_bit_products_; }

  // Calls body(index, worker) for each task, in parallel.
  template <class Body>
  void for_tasks(uint32_t count, Body body) {
    if (tokens_ == 0) return;
    settle(executor_.for_each(count, [&](uint32_t index, uint32_t worker) { body(index, workers_[worker]); }));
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

  void decode(const Matrix& matrix, RowRange rows, int64_t* out) const;
  // Two norms may be in use at once, in slots 0 and 1.
  Norm decode_norm(const Weights& weights, uint32_t slot = 0) const;
  void normalise(const Norm& norm, const int64_t* x, int64_t* out, int lift = 0) const;

  // out = weight x + bias, for each projection of the same input.
  void project(Stage stage, Vectors x, Span<const Projection> projections);
  void project(Stage stage, Vectors x, const Projection& projection) { project(stage, x, {&projection, 1}); }
  // For projections of equal shapes: then(result, rows, worker) follows while those results are in the cache.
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

  // These three write to the rows' `logits`. This is the lossless product of x and the head, rounded once to Q20.
  void project_logits(Vectors x, const Weights& head);
  // With x cut to 16 bits. False if that would not be quicker, or came too near the end of the range.
  bool project_rough_logits(Vectors x, const Model& model);
  // For one token, as in Forward::refine. False if that cannot be proved.
  static constexpr uint32_t kMaxTopLogits = 160;
  bool refine_logits(Vectors x, const Model& model, uint32_t count);

 private:
  uint32_t group_count() const { return static_cast<uint32_t>(groups_.size()); }
  bool check(Worker& worker, Step step, uint32_t token, int64_t* values, RowRange range) const;
  void observe_lifted(Step step, uint32_t token, int64_t* values, RowRange range) const;
  void multiply_head(const Weights& head, RowRange rows, Worker& worker) const;
  void settle(const Status& executed);
  void prepare(Stage then, Vectors x, Span<const Projection> projections, Precision precision);
  void project_rows(size_t which, const Projection& projection, const Group& group, RowRange rows,
                    Worker& worker) const;

  const Config* config_ = nullptr;
  const Kernels* kernels_ = nullptr;
  Executor executor_;
  Observer observer_;
  StageListener listener_;
  Multiplier multiplier_;
  Grouping grouping_;
  Group everything_{};        // the one group of a product with no stack
  Span<const Group> groups_;  // of the product that was last prepared
  Span<Worker> workers_;
  Span<uint8_t> scratch_;
  size_t scratch_bytes_ = 0;  // for each worker
  Span<int64_t> norms_;

  Span<Row> rows_;
  uint32_t tokens_ = 0;
  Precision precision_{};
  int32_t layer_ = -1;
  Status status_;
  uint64_t eight_bit_products_ = 0;
};

}  // namespace nf
