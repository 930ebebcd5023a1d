// host/chat/jinja/interpreter.h: one rendering of a syntax tree.
#pragma once

#include "host/chat/jinja/builtins.h"
#include "host/chat/jinja/syntax.h"

namespace nf::jinja {

// The variables of the template, a macro's call or one pass of a loop. What is set in one stays there.
struct Scope {
  std::shared_ptr<Scope> outer{};
  Vector<std::pair<std::string_view, Value>> variables{};

  void set(std::string_view name, Value value);
};

class Interpreter {
 public:
  // `line` follows the work, and so gives the place of a failure.
  Interpreter(const Entries& variables, size_t max_output, uint32_t& line)
      : variables_(variables), max_output_(max_output), line_(line) {}

  // The body's output, from a scope of its own.
  String capture(const Node& body);

 private:
  enum class Flow : uint8_t { kNext, kBreak, kContinue };
  class Step;
  class InnerScope;

  // In statements.cpp.
  Flow execute(const Node& node, String& out);
  Flow run_loop(const Node& node, String& out);
  Flow run_with(const Node& node, String& out);
  void assign(const Node& target, const Value& value);
  Value define(const Node& function);
  Value call(const Node& function, std::shared_ptr<Scope> home, const Arguments& arguments);

  // In expressions.cpp.
  Value evaluate(const Node& node);
  Value look_up(const Node& name);
  Value on_operand(const Node& node, const Value& operand);
  bool compare(const Node& node, Value left);
  Value collect(const Node& node);
  Arguments arguments_of(const Node& call);

  const Entries& variables_;
  size_t max_output_;
  uint32_t& line_;
  size_t depth_ = 0;
  std::shared_ptr<Scope> scope_;
  // Values only point to these, so that no cycle of owners can form.
  Vector<std::shared_ptr<Scope>> homes_;  // of macros
  Vector<std::shared_ptr<Entries>> namespaces_;
};

// Enters a node's line and depth, and pays for the node when it is done.
class Interpreter::Step {
 public:
  Step(Interpreter& owner, const Node& node) : owner_(owner), outer_line_(std::exchange(owner.line_, node.line)) {
    if (++owner.depth_ > kMaxDepth) fail("it is nested too deeply");
  }
  // A failure leaves the line where it was met.
  template <class Result>
  Result done(Result result) {
    Budget::spend(1);
    --owner_.depth_;
    owner_.line_ = outer_line_;
    return result;
  }

 private:
  Interpreter& owner_;
  uint32_t outer_line_;
};

}  // namespace nf::jinja
