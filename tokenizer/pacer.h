// tokenizer/pacer.h: counts work, to call a Poll often enough for a watchdog and seldom enough to cost nothing.
#pragma once

#include "fixedpoint/basics.h"
#include "fixedpoint/executor.h"

namespace nf::tokenizer {

// Loops report their work with `spend`. A unit is one byte of text in one loop: at most about 40 instructions of a
// small 32-bit core.
class Pacer {
 public:
  static constexpr size_t kLookUp = 8;  // the cost of a hash lookup, beside that of its key's bytes

  explicit Pacer(Poll poll) : poll_(poll) {}

  // False once the poll has cancelled, and from then on.
  NF_INLINE bool spend(size_t units) {
    if (units >= left_) return poll();
    left_ -= units;
    return true;
  }
  bool cancelled() const { return !status_.ok(); }
  const Status& status() const { return status_; }

 private:
  static constexpr size_t kInterval = 1024;

  [[gnu::noinline]] bool poll() {
    if (status_.ok()) status_ = poll_.check();
    left_ = status_.ok() ? kInterval : 0;
    return status_.ok();
  }

  Poll poll_;
  size_t left_ = 0;
  Status status_;
};

// Fills the span, unless it is cancelled.
template <class T>
bool fill_paced(Span<T> values, T value, Pacer& pacer) {
  constexpr size_t kStep = 256;
  for (size_t at = 0; at < values.size() && pacer.spend(kStep * sizeof(T) / 8); at += kStep) {
    fill(&values[at], min(kStep, values.size() - at), value);
  }
  return !pacer.cancelled();
}

}  // namespace nf::tokenizer
