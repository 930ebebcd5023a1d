// host/chat/jinja/expression_parser.cpp: recursive descent, from the loosest operator to the tightest.
#include "host/chat/jinja/expression_parser.h"

#include <algorithm>

namespace nf::jinja {
namespace {

constexpr int kMaxNesting = 64;

using Words = std::initializer_list<std::string_view>;
// Each level binds tighter than the one before, and from the left.
constexpr std::string_view kOperators[][4] = {{"+", "-"}, {"~"}, {"*", "/", "//", "%"}, {"**"}};

bool is_one_of(const Lexeme& lexeme, Span<const std::string_view> words) {
  return !lexeme.spelling.empty() && std::find(words.begin(), words.end(), lexeme.spelling) != words.end();
}
bool is_one_of(const Lexeme& lexeme, Words words) { return is_one_of(lexeme, Span(words.begin(), words.size())); }

}  // namespace

ExpressionParser::Nesting::Nesting(ExpressionParser& parser) : parser_(parser) {
  if (++parser.nesting_ > kMaxNesting) fail("it is nested too deeply");
}

const Lexeme& ExpressionParser::take() {
  const Lexeme& lexeme = peek();
  ++next_;
  line_ = lexeme.line;
  return lexeme;
}

bool ExpressionParser::accept(std::string_view word) {
  if (!sees(word)) return false;
  take();
  return true;
}

void ExpressionParser::expect(std::string_view word) {
  if (!accept(word)) unexpected(word);
}

void ExpressionParser::unexpected(std::string_view wanted) {
  const Lexeme& found = take();
  fail(std::string(wanted) + " is expected, and this is " +
       (found.kind == Lexeme::kEnd ? "the end"
        : found.spelling.empty()   ? found.value.type_name()
                                   : printable(found.spelling)));
}

void ExpressionParser::list_until(std::string_view closing, const std::function<void()>& element) {
  while (!accept(closing)) {
    element();
    if (!accept(",")) return expect(closing);
  }
}

void ExpressionParser::adopt(Node& parent, Node child) {
  if (child.height >= kMaxDepth) fail("it is nested too deeply");
  parent.height = max(parent.height, static_cast<uint16_t>(child.height + 1));
  parent.children.push_back(std::move(child));
}

Node ExpressionParser::constant(Value value) const {
  return {.op = Op::kConstant, .line = line_, .value = std::move(value)};
}

Node ExpressionParser::named(Op op) {
  if (peek().kind != Lexeme::kName) unexpected("a name");
  const Lexeme& name = take();
  return {.op = op, .line = line_, .value = name.value, .symbol = name.spelling};
}

Node ExpressionParser::elements(const std::function<Node()>& element) {
  Node first = element();
  if (!sees(",")) return first;
  Node tuple = make(Op::kTuple, std::move(first));
  while (accept(",") && !is_one_of(peek(), {")", "}}", "%}", "in", "="})) adopt(tuple, element());
  return tuple;
}

Node ExpressionParser::expression() {
  const Nesting nesting(*this);
  Node node = disjunction();
  while (accept("if")) {
    node = make(Op::kConditional, std::move(node), disjunction());
    adopt(node, accept("else") ? expression() : constant(Value::undefined(U"an `if` with no `else`")));
  }
  return node;
}

Node ExpressionParser::disjunction() {
  Node node = conjunction();
  while (accept("or")) node = make(Op::kOr, std::move(node), conjunction());
  return node;
}

Node ExpressionParser::conjunction() {
  Node node = negation();
  while (accept("and")) node = make(Op::kAnd, std::move(node), negation());
  return node;
}

Node ExpressionParser::negation() {
  if (!accept("not")) return comparison();
  const Nesting nesting(*this);
  return make(Op::kNot, negation());
}

Node ExpressionParser::comparison() {
  Node node = make(Op::kCompare, binary(0));
  while (is_one_of(peek(), {"==", "!=", "<", "<=", ">", ">=", "in"}) || (sees("not") && sees("in", 1))) {
    Node relation = make(Op::kRelation);
    if (accept("not")) relation.symbol = "not ";
    relation.symbol += take().spelling;
    adopt(relation, binary(0));
    adopt(node, std::move(relation));
  }
  return std::move(node.children.size() == 1 ? node.children[0] : node);
}

Node ExpressionParser::binary(size_t level) {
  if (level == std::size(kOperators)) return unary();
  Node node = binary(level + 1);
  while (is_one_of(peek(), kOperators[level])) {
    const std::string& symbol = take().spelling;
    node = make(Op::kBinary, std::move(node));
    node.symbol = symbol;
    adopt(node, binary(level + 1));
  }
  return node;
}

// Filters and tests apply to an operand with its sign.
Node ExpressionParser::unary() {
  for (Node node = signed_operand();;) {
    if (accept("|")) {
      node = filter(std::move(node));
    } else if (accept("is")) {
      node = accept("not") ? make(Op::kNot, test(std::move(node))) : test(std::move(node));
    } else if (sees("(")) {
      node = with_arguments(make(Op::kCall, std::move(node)));
    } else {
      return node;
    }
  }
}

Node ExpressionParser::signed_operand() {
  if (!sees("-") && !sees("+")) return postfix(primary());
  const Nesting nesting(*this);
  const bool is_plus = take().spelling == "+";
  Node negated = make(Op::kNegate, signed_operand());
  return is_plus ? make(Op::kNegate, std::move(negated)) : std::move(negated);
}

Node ExpressionParser::postfix(Node node) {
  for (;;) {
    if (sees("(")) {
      node = with_arguments(make(Op::kCall, std::move(node)));
    } else if (accept("[")) {
      node = subscript(std::move(node));
      expect("]");
    } else if (!accept(".")) {
      return node;
    } else if (peek().value.is_integral()) {
      node = make(Op::kItem, std::move(node), constant(take().value));
    } else {
      Node attribute = named(Op::kAttribute);
      adopt(attribute, std::move(node));
      node = std::move(attribute);
    }
  }
}

Node ExpressionParser::subscript(Node object) {
  if (sees("]")) unexpected("an index");
  const auto bound = [this] { return sees(":") || sees("]") ? constant(Value::none()) : expression(); };
  Node node = make(Op::kItem, std::move(object), bound());
  if (!accept(":")) return node;
  node.op = Op::kSlice;
  adopt(node, bound());
  adopt(node, accept(":") ? bound() : constant(Value::none()));
  return node;
}

Node ExpressionParser::filter(Node subject) {
  Node node = named(Op::kFilter);
  adopt(node, std::move(subject));
  return sees("(") ? with_arguments(std::move(node)) : std::move(node);
}

// A test's one argument needs no brackets.
Node ExpressionParser::test(Node subject) {
  Node node = named(Op::kTest);
  adopt(node, std::move(subject));
  if (sees("(")) return with_arguments(std::move(node));
  const bool has_argument = peek().kind == Lexeme::kLiteral || sees("[") || sees("{") ||
                            (peek().kind == Lexeme::kName && !is_one_of(peek(), {"else", "or", "and"}));
  if (has_argument) adopt(node, postfix(primary()));
  return node;
}

Node ExpressionParser::with_arguments(Node call) {
  expect("(");
  list_until(")", [&] {
    Node argument;
    if (sees("*") || sees("**")) {
      argument = make(Op::kSpread);
      argument.symbol = take().spelling;
    } else if (peek().kind == Lexeme::kName && sees("=", 1)) {
      argument = named(Op::kKeyword);
      take();
    } else {
      return adopt(call, expression());
    }
    adopt(argument, expression());
    adopt(call, std::move(argument));
  });
  return call;
}

Node ExpressionParser::primary() {
  if (accept("true") || accept("True")) return constant(true);
  if (accept("false") || accept("False")) return constant(false);
  if (accept("none") || accept("None")) return constant(Value::none());
  if (peek().kind == Lexeme::kName) return named(Op::kName);
  if (peek().kind == Lexeme::kLiteral) {
    if (!peek().value.is_string()) return constant(take().value);
    String text;
    while (peek().kind == Lexeme::kLiteral && peek().value.is_string()) text += take().value.string();
    return constant(std::move(text));
  }
  const Nesting nesting(*this);
  Node node;
  if (accept("(")) {
    node = sees(")") ? make(Op::kTuple) : elements([this] { return expression(); });
    expect(")");
  } else if (accept("[")) {
    node = make(Op::kList);
    list_until("]", [&] { adopt(node, expression()); });
  } else if (accept("{")) {
    node = make(Op::kDict);
    list_until("}", [&] {
      adopt(node, expression());
      expect(":");
      adopt(node, expression());
    });
  } else {
    unexpected("a value");
  }
  return node;
}

}  // namespace nf::jinja
