// runtime/graph/delta_head.h: one head's state in the gated delta rule, kept so that its last tokens can be taken back.
#pragma once

#include "runtime/model/layer.h"
#include "simd/kernels.h"

namespace nf {

// A step cannot be undone. So the state is overwritten only up to Past::settled, and the inputs of later positions go
// to a log. Those positions run on a copy, and run again from the log once they are settled.
class DeltaHead {
 public:
  // What a token does to the state; see DeltaStep.
  struct Input {
    const int64_t* key;
    const int64_t* value;
    int64_t decay;
    Dyadic beta;
  };

  static uint64_t live_bytes(uint32_t size);
  static uint64_t saved_bytes(uint32_t size) { return (1 + uint64_t{size} * size) * sizeof(int32_t); }
  static uint64_t scratch_bytes(uint32_t size) { return uint64_t{size} * size * sizeof(int32_t); }
  static bool in_range(uint32_t size, const uint8_t* saved);
  // As in Recurrence.
  static void load(uint32_t size, const uint8_t* saved, uint32_t position, uint8_t* live);
  static void save(const Kernels& kernels, uint32_t size, uint8_t* live, uint32_t position, FunctionRef<Bytes> out);

  // Ready for the token at `position`. The scratch may be null if no position from `settled` on is to run.
  DeltaHead(const Kernels& kernels, uint32_t size, uint8_t* live, uint32_t position, uint32_t settled,
            uint8_t* scratch);

  // Takes the next token, and writes S^T query. Returns false, and changes nothing, if the state would leave its range.
  bool advance(const Input& input, const int64_t* query, int64_t* out);
  // Of fraction beyond Q24, in the last `out`.
  int extra_bits() const { return DeltaStep::kStateBits + DeltaStep::kKeyBits - shift_ - kFractionBits; }

 private:
  bool step(const Input& input, const int64_t* query, int64_t* out);

  const Kernels& kernels_;
  uint32_t size_;
  uint8_t* live_;
  uint32_t settled_;
  int32_t* scratch_;
  // The state before `position_`: the live one, or its copy.
  uint32_t position_;
  const int32_t* codes_;
  int shift_;
};

}  // namespace nf
