// runtime/sequence/memory.h: all that a sequence's layers remember, under one contract: advance, go back and copy.
//
// - A layer with full attention keeps every position, so it goes back for free.
// - A window layer keeps the present page of positions and the one before. A page runs from one checkpoint to the next.
// - A recurrent layer keeps a state, which goes back for free only over the last few tokens: see Past::settled.
//
// To go back further, the last two kinds return to a checkpoint: the page before it, and the states at it. The sequence
// then runs its tokens from there again, which gives the same bits.
#pragma once

#include "runtime/graph/options.h"
#include "runtime/model/config.h"

namespace nf {

// The caller knows how many positions have run. A `position` here is never beyond them.
class SequenceMemory {
 public:
  void plan(const Config& config, const ContextOptions& options, uint32_t capacity, Arena& arena);
  const Past* past() const { return &past_; }

  // Where a pass that would end at `end` must end, so as not to lose a checkpoint.
  uint32_t pass_end(uint32_t begin, uint32_t end) const {
    if (!has_checkpoints()) return end;
    const uint32_t next = begin - begin % period_ + period_;
    return end <= next + Past::kMaxUnsettled ? end : next;
  }
  // Before each pass, whose `begin` is a result of go_back or the end of the last pass. Going back to `firm` or later
  // is likely, and stays free if it can.
  void begin_pass(uint32_t begin, uint32_t end, uint32_t firm) {
    if (has_checkpoints()) prepare(begin, end, firm);
  }

  // The latest position, up to this one, from which the layers can go on.
  uint32_t reach(uint32_t position) const { return is_live(position) ? position : reach_by_checkpoint(position); }
  // Goes there, and returns it. This is also what repairs the memory after a pass that failed.
  uint32_t go_back(uint32_t position) {
    return is_live(position) ? position : resume(*this, reach_by_checkpoint(position));
  }
  // From a memory of the same model and mode, which reaches that position. This one has run fewer, `held`, which agree.
  void copy_prefix(const SequenceMemory& from, uint32_t held, uint32_t position);

 private:
  friend class SavedState;

  struct Checkpoint {
    uint32_t number;  // 0 for a free slot
    KvHead* pages;    // [head]; only those of window layers are set, and none if the windows never slide
    uint8_t* states;  // each recurrent layer's, in its saved form
  };

  bool has_checkpoints() const { return (kWindowsBuilt || kRecurrenceBuilt) && period_ != 0; }
  bool has_states() const { return kRecurrenceBuilt && state_bytes_ != 0; }
  bool is_windowed(size_t head) const { return has_checkpoints() && windowed_[head]; }
  bool is_live(uint32_t position) const { return !has_checkpoints() || position >= past_.settled; }
  bool keeps(uint32_t number, uint32_t last) const;
  // Null if it is not held.
  const Checkpoint* find(uint32_t number) const;
  bool holds(uint32_t number) const { return number == 0 || find(number) != nullptr; }
  // A window layer's head from a multiple of 32 on, and the page that ends at a checkpoint.
  KvHead live_head(size_t head, uint32_t position) const;
  KvHead page_of(const Checkpoint& checkpoint, size_t head) const;
  void for_windowed_heads(FunctionRef<size_t> visit) const;
  // Calls visit(spec, live state, offset of its saved form) for each recurrent layer.
  void for_states(FunctionRef<const LayerSpec&, uint8_t*, size_t> visit) const;

  uint32_t plan_checkpoints(uint32_t capacity, Arena& arena);
  void prepare(uint32_t begin, uint32_t end, uint32_t firm);
  void pass_checkpoint(uint32_t position);
  void enter_page(uint32_t page);
  Checkpoint& claim(uint32_t number);
  void copy_positions(const KvHead& from, const KvHead& to, uint32_t count) const;
  void save_states(uint32_t position, FunctionRef<Bytes> out);
  void load_states(const uint8_t* saved, uint32_t position);
  uint32_t reach_by_checkpoint(uint32_t position) const;
  uint32_t resume(const SequenceMemory& from, uint32_t position);

  const Config* config_ = nullptr;
  const Kernels* kernels_ = nullptr;
  CacheCodes codes_{};
  Past past_;
  Span<KvHead> heads_;   // of each layer in turn
  Span<bool> windowed_;  // [head]
  Span<uint8_t> states_;
  uint64_t state_bytes_ = 0;  // of all the saved forms

  uint32_t period_ = 0;  // 0 for a model that needs no checkpoints
  uint32_t page_ = 0;    // also the number of the last checkpoint, which is always held
  bool slides_ = false;  // in a short context it takes less room to keep every page where it is
  Span<Checkpoint> checkpoints_;
};

}  // namespace nf
