// host/chat/jinja/budget.h: the limits on what a template may spend.
#pragma once

#include <memory>
#include <vector>

#include "fixedpoint/executor.h"
#include "host/os/error.h"

namespace nf::jinja {

inline constexpr size_t kMaxSourceBytes = 1 << 20;
inline constexpr size_t kMaxDepth = 400;  // of a syntax tree, of a value, and of the evaluation, through its macros

struct Limits {
  uint64_t steps = 200'000'000;  // a step is one node of the tree, one element of a list, or a few characters
  int64_t bytes = 1 << 28;       // of values that live at one time
  size_t output = 1 << 24;       // characters
  Poll poll{};
};

// Throws an Error, to which Template adds the line.
[[noreturn]] void fail(const std::string& complaint, Code code = Code::kUnsupported);
// Fails with "<what> is not supported", for valid Jinja that is not implemented.
[[noreturn]] void lacks(std::string_view what);

// While one lives, its thread's steps and values count against it. Without one, they are free.
class Budget {
 public:
  explicit Budget(const Limits& limits);
  Budget(const Budget&) = delete;
  Budget& operator=(const Budget&) = delete;
  ~Budget();

  static void spend(uint64_t steps);
  static void scan(size_t characters) { spend(1 + characters / 4); }
  // For code that may not throw. False if the steps have run out, and then the next `spend` fails.
  static bool owe(uint64_t steps);
  static void take(size_t bytes);
  static void release(size_t bytes);

 private:
  const Limits& limits_;
  uint64_t steps_ = 0;
  uint64_t next_check_ = 0;
  int64_t bytes_ = 0;
};

// The allocator of every string and list, so that no operation can forget to pay for what it makes.
template <class T>
struct Counted {
  using value_type = T;

  Counted() = default;
  template <class Other>
  Counted(const Counted<Other>& /*other*/) {}

  T* allocate(size_t count) {
    Budget::take(count * sizeof(T));
    return std::allocator<T>().allocate(count);
  }
  void deallocate(T* memory, size_t count) {
    Budget::release(count * sizeof(T));
    std::allocator<T>().deallocate(memory, count);
  }
  bool operator==(const Counted&) const = default;
};

template <class T>
using Vector = std::vector<T, Counted<T>>;

template <class T>
std::shared_ptr<T> share(T object) {
  return std::allocate_shared<T>(Counted<T>(), std::move(object));
}

}  // namespace nf::jinja
