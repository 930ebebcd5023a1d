// host/chat/jinja/statements.cpp: runs statements and macros, in their scopes.
#include <algorithm>

#include "host/chat/jinja/interpreter.h"
#include "host/chat/jinja/printing.h"

namespace nf::jinja {
namespace {

// Not `given` if there is none.
Value remove(Entries& entries, const Value& key) {
  const auto found =
      std::find_if(entries.begin(), entries.end(), [&](const auto& entry) { return entry.first == key; });
  if (found == entries.end()) return {};
  Value value = found->second;
  entries.erase(found);
  return value;
}

}  // namespace

void Scope::set(std::string_view name, Value value) {
  Budget::scan(variables.size() * (1 + name.size() / 64));
  for (auto& [key, old] : variables) {
    if (key == name) return std::swap(old, value);
  }
  variables.emplace_back(name, std::move(value));
}

// A new scope is the current one while this lives.
class Interpreter::InnerScope {
 public:
  InnerScope(Interpreter& owner, std::shared_ptr<Scope> outer)
      : owner_(owner), previous_(std::exchange(owner.scope_, share(Scope{std::move(outer)}))) {}
  explicit InnerScope(Interpreter& owner) : InnerScope(owner, owner.scope_) {}
  ~InnerScope() { owner_.scope_ = std::move(previous_); }

 private:
  Interpreter& owner_;
  std::shared_ptr<Scope> previous_;
};

String Interpreter::capture(const Node& body) {
  const InnerScope inner(*this);
  String out;
  execute(body, out);
  return out;
}

Interpreter::Flow Interpreter::execute(const Node& node, String& out) {
  Step step(*this, node);
  Flow flow = Flow::kNext;
  switch (node.op) {
    case Op::kBody:
      for (size_t i = 0; i < node.children.size() && flow == Flow::kNext; ++i) flow = execute(node[i], out);
      break;
    case Op::kIf: {
      size_t at = 0;
      while (at + 1 < node.children.size() && !evaluate(node[at]).is_true()) at += 2;
      if (at < node.children.size()) flow = execute(node[min(at + 1, node.children.size() - 1)], out);
      break;
    }
    case Op::kFor:
      flow = run_loop(node, out);
      break;
    case Op::kWith:
      flow = run_with(node, out);
      break;
    case Op::kSet:
      assign(node[0], evaluate(node[1]));
      break;
    case Op::kBreak:
    case Op::kContinue:
      flow = node.op == Op::kBreak ? Flow::kBreak : Flow::kContinue;
      break;
    default:
      out += to_string(evaluate(node)).string();
      if (out.size() > max_output_)
        fail(std::string("it writes more than ").append(std::to_string(max_output_)).append(" characters"));
  }
  return step.done(flow);
}

Interpreter::Flow Interpreter::run_loop(const Node& node, String& out) {
  const Node& target = node[0];
  const Node& condition = node[2];
  Value items = evaluate(node[1]).iterate();
  if (condition.op != Op::kConstant || !condition.value.is_true()) {
    const InnerScope inner(*this);
    Items kept;
    for (const Value& item : items.items()) {
      assign(target, item);
      if (evaluate(condition).is_true()) kept.push_back(item);
    }
    items = std::move(kept);
  }
  const std::shared_ptr<Loop> loop = share(Loop{items});
  const Value loop_value = Value::loop(loop);
  bool finished_a_pass = false;  // Jinja runs `else` unless one pass reached the end of the body
  for (size_t i = 0; i < items.size(); ++i) {
    const InnerScope inner(*this);
    loop->index = i;
    scope_->set("loop", loop_value);
    assign(target, items.items()[i]);
    const Flow flow = execute(node[3], out);
    if (flow == Flow::kBreak) break;
    finished_a_pass = finished_a_pass || flow == Flow::kNext;
  }
  const InnerScope inner(*this);
  return finished_a_pass ? Flow::kNext : execute(node[4], out);
}

Interpreter::Flow Interpreter::run_with(const Node& node, String& out) {
  Items values;
  for (size_t i = 0; i + 1 < node.children.size(); ++i) values.push_back(evaluate(node[i][1]));
  const InnerScope inner(*this);
  for (size_t i = 0; i < values.size(); ++i) assign(node[i][0], values[i]);
  return execute(node.children.back(), out);
}

void Interpreter::assign(const Node& target, const Value& value) {
  if (target.op == Op::kName) return scope_->set(target.symbol, value);
  if (target.op == Op::kAttribute) return put(look_up(target[0]).members(), target.value, value);
  const Value parts = value.iterate();
  if (parts.size() != target.children.size()) fail("the number of values is not the number of names");
  for (size_t i = 0; i < parts.size(); ++i) assign(target[i], parts.items()[i]);
}

Value Interpreter::define(const Node& function) {
  homes_.push_back(scope_);
  return Value::function([this, &function, home = homes_.size() - 1](
                             const Arguments& arguments) { return call(function, homes_[home], arguments); },
                         {});
}

Value Interpreter::call(const Node& function, std::shared_ptr<Scope> home, const Arguments& arguments) {
  const InnerScope inner(*this, std::move(home));
  const Node& body = function[0];
  const Span<const Node> parameters = function.from(1);
  Entries named = arguments.named;
  for (size_t i = 0; i < parameters.size(); ++i) {
    const Node& parameter = parameters[i];
    Value value = i < arguments.positional.size() ? arguments.positional[i] : remove(named, parameter.value);
    if (!value.given()) value = parameter.children.empty() ? Value::undefined(parameter.value) : evaluate(parameter[0]);
    scope_->set(parameter.symbol, std::move(value));
  }
  if (const Value caller = remove(named, U"caller"); caller.given()) scope_->set("caller", caller);
  Items extra = arguments.after(min(parameters.size(), arguments.positional.size())).positional;
  if (function.value.is_true()) {
    scope_->set("varargs", {std::move(extra), Value::kTuple});
    if (std::none_of(parameters.begin(), parameters.end(), [](const Node& p) { return p.symbol == "kwargs"; }))
      scope_->set("kwargs", std::move(named));
  } else if (!extra.empty() || !named.empty()) {
    fail("a macro is given an argument that it does not take");
  }
  return capture(body);
}

}  // namespace nf::jinja
