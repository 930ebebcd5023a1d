// runtime/graph/forward.h: the one forward pass, with its buffers. forward.cpp is the graph, and the other
// forward_*.cpp files serve it.
#pragma once

#include "runtime/graph/pass.h"

namespace nf {

class Forward {
 public:
  struct Setup {
    const Model& model;
    const Kernels& kernels;
    Executor executor;
    Observer observer;
    CacheCodes cache_codes;
    bool eight_bit;     // whether any pass will be
    uint32_t capacity;  // the most positions that a query sees
    uint32_t batch;     // the most tokens in a pass
  };
  void plan(const Setup& setup, Arena& arena);

  // Some consecutive tokens of one sequence.
  struct Batch {
    const KvCache& cache;  // holds the positions before them, and gains theirs
    Span<const Token> tokens;
    uint32_t position;          // of the first
    uint32_t outputs;           // how many, at the end, need the vector that enters the head
    int32_t* logits = nullptr;  // where `output_logits` puts a row for each of those
  };
  // A pass takes one batch, or those of several sequences. After a range error in a lone batch, the outputs before the
  // failing position are still good.
  void start(Precision precision) { pass_.start(precision); }
  uint32_t room() const { return pass_.room(); }
  void add(const Batch& batch);
  Status run();
  // The vector that enters the head, for one of the last pass's outputs.
  const int64_t* head_input(uint32_t output) const { return normed_[first_output_ + output]; }

  // After a pass with no observer. The logits may be `rough`, if that is allowed and quicker.
  Status output_logits(bool& rough);
  // A row of logits for each of `count` head inputs: one of any origin, or consecutive ones from `head_input`.
  Status logits(const int64_t* head_inputs, uint32_t position, uint32_t count, int32_t* rows, bool& rough);
  // Makes the `count` largest of a rough row exact, with any that tie with them; the rest are then sure to be smaller.
  // If that cannot be proved, it computes them all, and the row is no longer `rough`.
  Status refine(const int64_t* head_input, uint32_t position, uint32_t count, int32_t* row, bool& rough);
  Status logit(const int64_t* head_input, uint32_t position, Token token, int32_t& value);

  void listen(StageListener listener) { pass_.listen(listener); }
  uint64_t eight_bit_products() const { return pass_.eight_bit_products(); }

 private:
  using Worker = Pass::Worker;

  // One way of weighing a layer's past. A head's query is `step` values after the one before.
  struct Pattern {
    struct Part {
      Vectors queries;
      uint32_t step;
      uint32_t keys;  // which of the layer's cached heads; kOwnKeys for the one that has the values
    };
    static constexpr uint32_t kOwnKeys = UINT32_MAX;

    Part first, second;  // the second has no queries if keys are in one part
    Dyadic scale;
    Vectors out;
    Step weights_step, step;
  };
  // Queries that share a KV head are numbered token by token, and a task takes a run of one sequence's.
  struct QueryRun {
    uint32_t first;
    uint32_t count;
  };
  // The vectors and steps of a feed-forward branch.
  struct Branch {
    Vectors gate, up, down;
    Step gate_step, up_step, activation_step, down_step;
  };

  const Config& config() const { return model_->config; }

  void embed();
  void normalise(const Weights& weights, Vectors x, Vectors out, Step step);
  void attention(uint32_t index);
  void latent_attention(uint32_t index);
  void blend_state_attention(uint32_t index);
  void feed_forward(const Weights& gate, const Weights& up, const Weights& down, const Branch& branch,
                    const uint32_t* choices = nullptr);
  void multiply_lifted(Vectors gate, Vectors up);
  void mixture_of_experts(const Layer& layer);
  void add_branch(const Weights& output_norm, Step norm_step, Step step);

  void cache_heads(uint32_t index);
  void cache_latent(uint32_t index);
  void cache_state(uint32_t index);
  void store(uint32_t token, uint32_t layer, uint32_t head, const int64_t* key, const int64_t* value = nullptr) const;
  bool normalise_heads(const Norm& norm, Step step, uint32_t token, Vectors heads, Worker& worker) const;
  bool rotate_heads(Step step, uint32_t layer, uint32_t token, Vectors heads, Worker& worker) const;
  void keep_outputs(uint32_t index);
  Span<const QueryRun> cut_queries();
  void attend(uint32_t layer, const Pattern& pattern);

  void start_head(uint32_t position, uint32_t count, int32_t* rows);
  Status run_head(const int64_t* inputs, bool& rough);
  Vectors head_vectors(const int64_t* inputs) const {
    return {const_cast<int64_t*>(inputs), normed_.width, normed_.stride};
  }

  const Model* model_ = nullptr;
  Pass pass_;
  CacheCodes cache_codes_{};
  uint32_t most_queries_ = 0;  // in a run
  uint32_t first_output_ = 0;
  Span<QueryRun> query_runs_;

  Vectors residual_, normed_, branch_;
  Vectors angles_[2];  // cosines and then sines, for the layers without and with a window
  Vectors query_, key_, value_, attended_;
  Vectors watched_weights_;  // of a run's queries, for an observer
  Vectors query_latent_, latent_, absorbed_, mixed_latent_;
  Vectors state_, state_attended_;
  Vectors gate_, up_;
  Vectors router_, expert_gate_, expert_up_, expert_down_;
  Span<int64_t> preferences_;
  Span<uint32_t> experts_;  // [token][rank]
  Span<Dyadic> expert_weights_;
};

}  // namespace nf
