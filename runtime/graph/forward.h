// runtime/graph/forward.h: the one forward pass, with its scratch. It keeps nothing of a sequence, so many may use it.
#pragma once

#include "runtime/graph/head.h"

namespace nf {

class Forward {
 public:
  // Checks the options and takes memory. The model need only be planned; it must be loaded before the first token.
  Status plan(const Model& model, const ContextOptions& options, Arena& arena);
  // The same for passes of whole texts, each with a TextPast. The batch is at least the capacity.
  Status plan_for_texts(const Model& model, const ContextOptions& options, Arena& arena);
  const Model& model() const { return pass_.model(); }
  const ContextOptions& options() const { return pass_.options(); }

  // Some consecutive tokens of one sequence.
  struct Chunk {
    const Past* past;  // holds the positions before them, and gains theirs
    Span<const Token> tokens;
    uint32_t position;          // of the first
    uint32_t outputs;           // how many, at the end, need the vector that enters the head
    int32_t* logits = nullptr;  // [outputs][vocabulary], for Head::output_logits
  };
  // A pass takes one chunk, or those of several sequences. After a range error in a lone chunk, the outputs before the
  // failing position are still good.
  void start(Precision precision) { pass_.start(precision); }
  uint32_t room() const { return pass_.room(); }
  void add(const Chunk& chunk);
  Status run();

  // The vector that enters the head, [width] in Q24, for one of the last pass's outputs.
  const int64_t* head_input(uint32_t output) const { return pass_.normed[first_output_ + output]; }
  uint64_t eight_bit_products() const { return pass_.eight_bit_products(); }
  Head head() { return Head(pass_); }
  Pass& pass() { return pass_; }
  void listen(StageListener listener) { pass_.listen(listener); }

 private:
  Status plan_batch(const Model& model, const ContextOptions& options, uint32_t batch, Arena& arena);
  void embed();
  void run_normed_sums(const Layer& layer);

  Pass pass_;
  uint32_t first_output_ = 0;  // its row: 0, unless an observer keeps the earlier rows from being dropped
};

}  // namespace nf
