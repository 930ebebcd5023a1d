// runtime/pass.h: a batch of tokens on its way through the model, and the operations that the graph is written in.
//
// Every result is checked against its range. When a token fails, it and the later ones leave the batch and the earlier
// ones go on, so the error that remains is that of the earliest position, whatever the batch size.
#pragma once

#include "runtime/model.h"
#include "runtime/multiplier.h"
#include "runtime/steps.h"

namespace nf {

struct Projection {
  const Weights& weights;
  Vectors out;
  Step step;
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
  };

  struct Setup {
    const Config& config;
    const Kernels& kernels;
    Executor executor;
    Observer observer;
    bool eight_bit;
    uint32_t batch;
    uint64_t scratch_bytes;  // the most that the graph's own tasks need
  };
  void plan(const Setup& setup, Arena& arena);

  void start(uint32_t position, uint32_t tokens, Precision precision);
  void enter_layer(int32_t layer) { layer_ = layer; }
  void listen(StageListener listener) { listener_ = listener; }
  void begin(Stage stage) const {
    if (listener_.callback != nullptr) listener_.callback(listener_.user, stage);
  }
  void drop_first(uint32_t tokens);
  uint32_t position() const { return position_; }  // of the first token
  uint32_t tokens() const { return tokens_; }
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

  // Whether the values are in range. If not, the task must leave that token alone from then on.
  bool check(Worker& worker, Step step, uint32_t token, const int64_t* values, RowRange range) const;
  void observe(Step step, uint32_t token, const int64_t* values, RowRange range) const;

  void decode(const Matrix& matrix, RowRange rows, int64_t* out) const;
  // Two norms may be in use at once, in slots 0 and 1.
  Norm decode_norm(const Weights& weights, uint32_t slot = 0) const;
  void normalise(const Norm& norm, const int64_t* x, int64_t* out) const;

  // out = weight x + bias, for each projection of the same input.
  void project(Stage stage, Vectors x, Span<const Projection> projections);
  // For projections with equal numbers of rows: then(token, rows, worker) follows while those results are in the cache.
  template <class Then>
  void project_then(Stage stage, Vectors x, Span<const Projection> projections, Then then) {
    prepare(stage, x, projections, precision_);
    const Matrix& shape = projections[0].weights.weight;
    for_tasks(multiplier_.task_count(shape), [&](uint32_t task, Worker& worker) {
      const RowRange rows = multiplier_.task_rows(shape, task);
      for (size_t which = 0; which < projections.size(); ++which) project_rows(which, projections[which], rows, worker);
      for (uint32_t token = 0; token < min(tokens_, worker.failed_token); ++token) then(token, rows, worker);
    });
  }
  // The lossless product of x and the head, rounded once to Q20. `logits` has a row for each token.
  void project_logits(Vectors x, const Weights& head, int32_t* logits);
  // For one token: the `count` largest logits and any that tie with them are exact, and the rest are only sure to be
  // smaller. False if that would not be quicker or cannot be proved; the pass must then be started again.
  static constexpr uint32_t kMostTopLogits = 160;
  bool project_top_logits(Vectors x, const Model& model, uint32_t count, int32_t* logits);

 private:
  void multiply_head(const Weights& head, RowRange rows, Worker& worker) const;
  void settle(const Status& executed);
  void prepare(Stage then, Vectors x, Span<const Projection> projections, Precision precision);
  void project_rows(size_t which, const Projection& projection, RowRange rows, Worker& worker) const;

  const Config* config_ = nullptr;
  const Kernels* kernels_ = nullptr;
  Executor executor_;
  Observer observer_;
  StageListener listener_;
  Multiplier multiplier_;
  Span<Worker> workers_;
  Span<uint8_t> scratch_;
  size_t scratch_bytes_ = 0;  // for each worker
  Span<int64_t> norms_;

  uint32_t position_ = 0;
  uint32_t tokens_ = 0;
  Precision precision_{};
  int32_t layer_ = -1;
  Status status_;
  uint64_t eight_bit_products_ = 0;
};

}  // namespace nf
