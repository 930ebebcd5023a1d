// host/chat/jinja/expressions.cpp: evaluates expressions, each from left to right.
#include "host/chat/jinja/interpreter.h"
#include "host/chat/jinja/operators.h"

namespace nf::jinja {

Value Interpreter::evaluate(const Node& node) {
  Step step(*this, node);
  switch (node.op) {
    case Op::kConstant:
      return step.done(node.value);
    case Op::kName:
      return step.done(look_up(node));
    case Op::kList:
    case Op::kTuple:
    case Op::kDict:
      return step.done(collect(node));
    case Op::kConditional:
      return step.done(evaluate(node[evaluate(node[1]).is_true() ? 0 : 2]));
    case Op::kCapture:
      return step.done<Value>(capture(node[0]));
    case Op::kFunction:
      return step.done(define(node));
    default:
      return step.done(on_operand(node, evaluate(node[0])));
  }
}

// For the nodes that start by evaluating their first child.
Value Interpreter::on_operand(const Node& node, const Value& operand) {
  switch (node.op) {
    case Op::kAttribute:
      return attribute_of(operand, node.value);
    case Op::kItem:
      return item_of(operand, evaluate(node[1]));
    case Op::kSlice: {
      const Items bounds = arguments_of(node).positional;
      return slice_of(operand, bounds[0], bounds[1], bounds[2]);
    }
    case Op::kCall:
      return operand.call(arguments_of(node));
    case Op::kFilter:
      return apply_filter(node.value.string(), operand, arguments_of(node));
    case Op::kTest:
      return apply_test(node.value.string(), operand, arguments_of(node));
    case Op::kNegate:
      return negate(operand);
    case Op::kNot:
      return !operand.is_true();
    case Op::kCompare:
      return compare(node, operand);
    case Op::kAnd:
    case Op::kOr:
      return operand.is_true() == (node.op == Op::kOr) ? operand : evaluate(node[1]);
    default:
      return apply_operator(node.symbol, operand, evaluate(node[1]));
  }
}

Value Interpreter::look_up(const Node& name) {
  for (const Scope* scope = scope_.get(); scope != nullptr; scope = scope->outer.get()) {
    Budget::scan(scope->variables.size() * (1 + name.symbol.size() / 64));
    for (const auto& [key, value] : scope->variables) {
      if (key == name.symbol) return value;
    }
  }
  if (const Value* const given = find(variables_, name.value)) return *given;
  if (name.symbol != "namespace") return function_named(name.value);
  return Value::function(
      [this](const Arguments& arguments) {
        return Value::name_space(*namespaces_.emplace_back(share(entries_of(arguments))));
      },
      {});
}

bool Interpreter::compare(const Node& node, Value left) {
  for (const Node& relation : node.from(1)) {
    Value right = evaluate(relation[0]);
    if (!holds(relation.symbol, left, right)) return false;
    left = std::move(right);
  }
  return true;
}

Value Interpreter::collect(const Node& node) {
  Items items;
  for (const Node& child : node.children) items.push_back(evaluate(child));
  if (node.op != Op::kDict) return {std::move(items), node.op == Op::kList ? Value::kList : Value::kTuple};
  Entries entries;
  for (size_t i = 0; i < items.size(); i += 2) put(entries, items[i], items[i + 1]);
  return entries;
}

// All the children but the first.
Arguments Interpreter::arguments_of(const Node& call) {
  Arguments arguments;
  for (const Node& argument : call.from(1)) {
    if (argument.op == Op::kKeyword) {
      put(arguments.named, argument.value, evaluate(argument[0]));
    } else if (argument.op != Op::kSpread) {
      arguments.positional.push_back(evaluate(argument));
    } else if (const Value spread = evaluate(argument[0]); argument.symbol == "**") {
      for (const auto& [name, value] : spread.entries()) put(arguments.named, name, value);
    } else {
      const Value list = spread.iterate();
      arguments.positional.insert(arguments.positional.end(), list.items().begin(), list.items().end());
    }
  }
  return arguments;
}

}  // namespace nf::jinja
