// host/os/deferred_failure.h: holds an exception from a callback until the core returns, since none may pass through
// it.
#pragma once

#include <exception>

namespace nf {

class DeferredFailure {
 public:
  // In the callback. Once an action has failed, later ones are not tried.
  template <class Action>
  void attempt(Action action) noexcept try {
    if (!failure_) action();
  } catch (...) {
    failure_ = std::current_exception();
  }

  bool failed() const { return failure_ != nullptr; }
  // After the core has returned.
  void rethrow() const {
    if (failure_) std::rethrow_exception(failure_);
  }

 private:
  std::exception_ptr failure_;
};

}  // namespace nf
