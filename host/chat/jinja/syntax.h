// host/chat/jinja/syntax.h: a parsed template.
#pragma once

#include "host/chat/jinja/value.h"

namespace nf::jinja {

// Each comment lists the node's children.
enum class Op : uint8_t {
  // Expressions
  kConstant,
  kName,
  kList,         // items...
  kTuple,        // items...
  kDict,         // key, value, key, value...
  kAttribute,    // object
  kItem,         // object, key
  kSlice,        // object, start, stop, step
  kCall,         // function, arguments...
  kFilter,       // subject, arguments...
  kTest,         // subject, arguments...
  kKeyword,      // value: the argument `name=value`, or a parameter with its default
  kSpread,       // value: the arguments `*value` or `**value`
  kNegate,       // operand
  kNot,          // operand
  kBinary,       // left, right
  kCompare,      // left, a kRelation for each link of `a < b < c`
  kRelation,     // right
  kAnd,          // left, right
  kOr,           // left, right
  kConditional,  // value, condition, alternative
  kCapture,      // body: its output as a string
  kFunction,     // body, parameters...: its value is whether it takes any arguments, in `varargs` and `kwargs`
  // Statements. An expression is one too, which prints its value.
  kBody,  // statements...
  kIf,    // condition, body, condition, body... and perhaps a last body
  kFor,   // target, list, condition, body, body for an empty list
  kSet,   // target, value
  kWith,  // a kSet for each name, body
  kBreak,
  kContinue,
};

struct Node {
  Op op = Op::kBody;
  uint16_t height = 0;
  uint32_t line = 0;
  Value value{};         // a constant, or the name of a variable, attribute, filter, test or keyword
  std::string symbol{};  // of an operator, or a variable's name
  std::vector<Node> children{};

  const Node& operator[](size_t index) const { return children[index]; }
  Span<const Node> from(size_t index) const { return Span<const Node>(children).from(index); }
};

// `line` follows the work, and so gives the place of a failure.
Node parse(std::string_view source, uint32_t& line);

}  // namespace nf::jinja
