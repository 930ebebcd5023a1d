// fixedpoint/arena.h: memory that the caller owns, handed out in order.
#pragma once

#include "fixedpoint/span.h"
#include "fixedpoint/status.h"

namespace nf {

// Whatever needs memory has one `plan` function, which runs twice: on an empty arena to measure, and on a real one to
// allocate. So the two cannot disagree. The memory may have any alignment, and need not be cleared.
class Arena {
 public:
  static constexpr uint64_t kAlignment = 64;

  Arena() = default;
  Arena(void* memory, size_t size) : memory_(static_cast<uint8_t*>(memory)), size_(size) {}

  // Room for `count` values, not initialised. Empty when measuring, or once the arena has run out.
  template <class T>
  Span<T> take(uint64_t count) {
    void* const room = take_bytes(count > kHuge / sizeof(T) ? kHuge : count * sizeof(T));
    return {static_cast<T*>(room), room != nullptr ? static_cast<size_t>(count) : 0};
  }

  // The size to ask for. It includes the worst padding, so that it is the same at every address.
  uint64_t needed() const { return used_ + kAlignment - 1; }
  bool fits() const { return needed() <= size_; }
  Status check() const {
    if (fits()) return {};
    return {.code = Code::kArenaTooSmall, .what = "the arena needs {a} bytes and has {b}", .a = needed(), .b = size_};
  }

 private:
  static constexpr uint64_t kHuge = uint64_t{1} << 60;  // sizes stick here instead of wrapping

  void* take_bytes(uint64_t size) {
    const uint64_t at = used_;
    used_ = at + ((size + kAlignment - 1) & -kAlignment);
    if (used_ > kHuge) used_ = kHuge;
    if (!fits()) return nullptr;
    return memory_ + -reinterpret_cast<uintptr_t>(memory_) % size_t{kAlignment} + at;
  }

  uint8_t* memory_ = nullptr;
  uint64_t size_ = 0;
  uint64_t used_ = 0;
};

}  // namespace nf
