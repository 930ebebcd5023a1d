// runtime/graph/delta_head.h: one head's state in the gated delta rule, kept so that its last tokens can be taken back.
#pragma once

#include "runtime/model/layer.h"
#include "simd/kernels.h"

namespace nf {

// S = decay * S;  S += beta * key * (value - S^T key)^T;  out = S^T query
//
// S is codes with one shift: code << shift is in Q48. Each step rounds each code once, and chooses the shift so that
// the largest keeps about 29 bits.
//
// A step cannot be undone. So the state is overwritten only up to Past::settled, and the updates of later positions go
// to a log. Those positions run on a copy, and run again from the log once they are settled.
class DeltaHead {
 public:
  static constexpr int kStateBits = 48;
  static constexpr int kCodeBits = 30;  // a code is within ±2^30
  static constexpr int kMaxShift = kActivationBits - kFractionBits + kStateBits - kCodeBits;
  static constexpr int kKeyBits = 28;  // of fraction, in keys and queries, whose length is at most 1
  static constexpr int kDecayBits = 30;

  struct Input {
    const int64_t* key;
    const int64_t* value;  // Q24
    int64_t decay;         // from 0 to 1
    Dyadic beta;           // above 0 and at most 1, with a mantissa of 31 bits
    const int64_t* query;
    const int64_t* next_key;  // the same pass over the state finds its S^T key; any key, if no token follows
  };

  // What one token does to the codes; see DeltaStep.
  struct Update {
    int32_t decay;
    int dropped;
    int shift;  // of the new codes
  };

  static uint64_t live_bytes(uint32_t size);
  static uint64_t saved_bytes(uint32_t size) { return (1 + uint64_t{size} * size) * sizeof(int32_t); }
  static uint64_t scratch_bytes(uint32_t size) { return uint64_t{size} * size * sizeof(int32_t); }
  static bool in_range(uint32_t size, const uint8_t* saved);
  // As in Recurrence.
  static void load(uint32_t size, const uint8_t* saved, uint32_t position, uint8_t* live);
  static void save(const Kernels& kernels, uint32_t size, uint8_t* live, uint32_t position, FunctionRef<Bytes> out);

  // The scratch may be null if no position from `settled` on is to run.
  DeltaHead(const Kernels& kernels, uint32_t size, uint8_t* live, uint32_t settled, uint8_t* scratch);

  // Gets ready for the token at `position`, which has this key.
  void start(uint32_t position, const int64_t* key);
  // Takes the next token, and writes S^T query. Returns false, and changes nothing, if the state would leave its range.
  bool advance(const Input& input, int64_t* out);
  // Of fraction beyond Q24, in the last `out`.
  int extra_bits() const { return kStateBits + kKeyBits - shift_ - kFractionBits; }

 private:
  void replay(uint32_t position, const int64_t* next_key);
  Update find_update(const Input& input, int64_t* change) const;
  void apply(Update update, const int64_t* key, const int64_t* change, const int64_t* query, int64_t* out,
             const int64_t* next_key);
  void run_kernel(const DeltaStep& step);

  const Kernels& kernels_;
  uint32_t size_;
  uint8_t* live_;
  uint32_t settled_;
  int64_t* scratch_;
  // The state before `position_`: the live one, or its copy.
  uint32_t position_;
  const int64_t* codes_;
  int shift_;
  uint32_t magnitudes_ = 0;                  // the bitwise OR of each |code|
  int64_t recalled_[DeltaStep::kMaxSize]{};  // codes^T key, for the key at `position_`
};

}  // namespace nf
