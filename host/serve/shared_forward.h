// host/serve/shared_forward.h: one model's forward pass, which grows to serve the sequences that are opened in it.
#pragma once

#include <utility>

#include "host/session.h"

namespace nf {

class SharedForward {
 public:
  // Checks the limits, and takes no memory yet.
  SharedForward(const nf_model& model, const ContextOptions& limits) : model_(model), limits_(limits) {
    Arena measured;
    check_api(Forward().plan(model.weights, limits_, measured));
  }
  SharedForward(const SharedForward&) = delete;
  SharedForward& operator=(const SharedForward&) = delete;

  // A pass keeps nothing between steps, so it can be planned again for a longer sequence. If this is to be the `only`
  // sequence, it may shrink too.
  Session open(uint32_t capacity, bool only) {
    if (!memory_ || forward_.options().capacity < capacity || only) {
      ContextOptions options = limits_;
      options.capacity = min(max(capacity, limits_.batch), limits_.capacity);
      Forward grown;
      memory_ = allocate_and_plan([&](Arena& arena) { return grown.plan(model_.weights, options, arena); });
      forward_ = grown;
    }
    return {model_, forward_, capacity};
  }
  // The memory that a sequence has touched once it holds this many tokens.
  uint64_t bytes_for(uint32_t tokens) {
    Arena measured;
    nf_context().plan(model_, forward_, max(tokens, 1U), measured);
    return measured.needed();
  }
  // Frees the pass, once no sequence is left in it. Returns whether it had any memory.
  bool release() { return std::exchange(memory_, nullptr) != nullptr; }

  const nf_model& model() const { return model_; }
  const ContextOptions& limits() const { return limits_; }

 private:
  const nf_model& model_;
  ContextOptions limits_;
  Forward forward_;
  Memory memory_;
};

}  // namespace nf
