// runtime/graph/head.h: logits, either all of them or just the few that a sampler can pick.
//
// The few come from the approximate head: a product with a 15-bit input, which reads the same weights with half the
// work. A row's error is at most its largest weight times the sum of the input's rounding errors, so only the rows that
// could reach the top need the exact product.
#pragma once

#include "runtime/graph/pass.h"
#include "simd/largest.h"

namespace nf {

// An input is [width] in Q24, and a row of logits is [vocabulary] in Q20. `approximate` says whether the caller allows
// approximate logits, and then whether it got them.
class Head {
 public:
  static constexpr uint32_t kMaxTopLogits = 160;

  explicit Head(Pass& pass) : pass_(pass), model_(pass.model()) {}

  // For each output of the pass that has just run, with no observer.
  Status output_logits(bool& approximate) { return run(pass_.normed.data, approximate); }
  // For one input from anywhere, or for `count` consecutive ones from Forward::head_input.
  Status logits(const int64_t* inputs, uint32_t position, uint32_t count, int32_t* rows, bool& approximate);
  // Makes the `count` largest of an approximate row exact, `among` some tokens, with any that tie with them; the rest
  // of those are then sure to be smaller. If that cannot be proved, it computes them all.
  Status refine(const int64_t* input, uint32_t position, uint32_t count, TokenMask among, int32_t* row,
                bool& approximate);
  // One token's exact logit.
  Status logit(const int64_t* input, uint32_t position, Token token, int32_t& value);

 private:
  using Worker = Pass::Worker;

  void start(uint32_t position, uint32_t count, int32_t* rows);
  Status run(const int64_t* inputs, bool& approximate);
  void prepare(const int64_t* inputs, const Weights& head, Precision precision);
  void multiply(const Weights& head, RowRange rows, Worker& worker) const;
  void project_exact(const int64_t* inputs, const Weights& head);
  bool project_approximate(const int64_t* inputs);
  bool rescore_top(const int64_t* input, uint32_t count, TokenMask among);

  Pass& pass_;
  const Model& model_;
};

}  // namespace nf
