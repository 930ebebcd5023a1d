// fixedpoint/function_ref.h: a reference to any callable, for a core that has no <functional>.
#pragma once

namespace nf {

// A function that takes one is compiled once for all its callers, where a template would be copied for each. It is for
// parameters: the callable must outlive it.
template <class... Arguments>
class FunctionRef {
 public:
  template <class Function>
  FunctionRef(const Function& function)
      : function_(&function), call_([](const void* callable, Arguments... arguments) {
          (*static_cast<const Function*>(callable))(arguments...);
        }) {}

  void operator()(Arguments... arguments) const { call_(function_, arguments...); }

 private:
  const void* function_;
  void (*call_)(const void* callable, Arguments... arguments);
};

}  // namespace nf
