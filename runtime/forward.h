// runtime/forward.h: the one forward pass, with its buffers and KV cache.
#pragma once

#include "runtime/pass.h"
#include "tokenizer/token.h"

namespace nf {

class Forward {
 public:
  struct Setup {
    const Model& model;
    const Kernels& kernels;
    Executor executor;
    Observer observer;
    CacheCodes cache_codes;
    bool eight_bit;  // whether any batch will be
    uint32_t capacity;
    uint32_t batch;
  };
  void plan(const Setup& setup, Arena& arena);

  struct Batch {
    Span<const Token> tokens;  // at most the planned batch
    uint32_t position;         // of the first; the cache holds those before it
    Precision precision;
    uint32_t outputs;  // how many tokens, at the end, need the vector that enters the head
  };
  // Adds the batch to the cache. After a range error, the outputs before the failing position are still good.
  Status run(const Batch& batch);
  // The vector that enters the head, for one of the last run's outputs.
  const int64_t* head_input(uint32_t position) const { return normed_[position - outputs_from_]; }

  // A row of logits for each of `count` head inputs: one of any origin, or consecutive ones from `head_input`.
  Status logits(const int64_t* head_inputs, uint32_t position, uint32_t count, int32_t* rows);
  // See Pass::project_top_logits. `exact` says whether it took every logit after all.
  Status top_logits(const int64_t* head_input, uint32_t position, uint32_t count, int32_t* row, bool& exact);
  Status logit(const int64_t* head_input, uint32_t position, Token token, int32_t& value);

  void listen(StageListener listener) { pass_.listen(listener); }
  uint64_t eight_bit_products() const { return pass_.eight_bit_products(); }
  uint64_t cache_bytes() const { return cache_bytes_; }
  Span<const KvHead> cache() const { return cache_; }
  CacheCodes cache_codes() const { return cache_codes_; }

 private:
  using Worker = Pass::Worker;

  Vectors head_vectors(const int64_t* inputs) const {
    return {const_cast<int64_t*>(inputs), normed_.width, normed_.stride};
  }
  void embed(Span<const Token> tokens);
  void normalise(const Weights& weights, Step step);
  void cache_keys_and_values(uint32_t layer);
  bool position_heads(const Norm& norm, Step norm_step, Step step, bool windowed, uint32_t token, Vectors heads,
                      Worker& worker) const;
  void drop_first(uint32_t tokens);
  void attend(uint32_t layer);
  void feed_forward(const Layer& layer);
  void add_branch(const Weights& output_norm, Step norm_step, Step step);

  const Model* model_ = nullptr;
  Pass pass_;
  CacheCodes cache_codes_{};
  uint32_t most_queries_ = 0;  // in one attention task
  Span<KvHead> cache_;         // [layer][KV head]
  uint64_t cache_bytes_ = 0;
  uint32_t outputs_from_ = 0;

  Vectors residual_, normed_, query_, key_, value_, attended_, gate_, up_, branch_;
  Vectors angles_[2];  // cosines and then sines, for the layers without and with a window
};

}  // namespace nf
