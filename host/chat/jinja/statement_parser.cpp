// host/chat/jinja/statement_parser.cpp: parses the tags, and the bodies between them.
#include <algorithm>
#include <utility>

#include "host/chat/jinja/expression_parser.h"

namespace nf::jinja {
namespace {

bool mentions(const Node& node, std::string_view name) {
  if (node.op == Op::kName) return node.symbol == name;
  return std::any_of(node.children.begin(), node.children.end(),
                     [&](const Node& child) { return mentions(child, name); });
}

class StatementParser : ExpressionParser {
 public:
  StatementParser(std::vector<Lexeme> lexemes, uint32_t& line) : ExpressionParser(std::move(lexemes), line) {}

  Node whole() {
    Node node = body();
    if (peek().kind != Lexeme::kEnd) fail(printable(take().spelling) + " closes nothing");
    return node;
  }

 private:
  // Up to the end, or to the name of a tag that ends a body.
  Node body() {
    const Nesting nesting(*this);
    Node node = make(Op::kBody);
    while (peek().kind != Lexeme::kEnd) {
      if (peek().kind == Lexeme::kText) {
        adopt(node, constant(take().value));
      } else if (accept("{{")) {
        adopt(node, expressions());
        expect("}}");
      } else {
        expect("{%");
        if (sees("else") || sees("elif") || peek().spelling.starts_with("end")) break;
        adopt(node, statement());
        expect("%}");
      }
    }
    return node;
  }

  // The rest of an opening tag, and what follows it.
  Node block() {
    accept(":");
    expect("%}");
    return body();
  }

  // A whole block that `break` and `continue` may not leave.
  Node closed_block(std::string_view closing) {
    const bool in_loop = std::exchange(in_loop_, false);
    Node node = block();
    in_loop_ = in_loop;
    expect(closing);
    return node;
  }

  Node statement() {
    if (accept("if")) return branches();
    if (accept("for")) return loop();
    if (accept("set")) return assignment();
    if (accept("macro")) return macro();
    if (accept("call")) return call_block();
    if (accept("filter")) return filtered_block("endfilter", true);
    if (accept("with")) return with_block();
    if (accept("generation")) return make(Op::kCapture, closed_block("endgeneration"));
    if (peek().kind != Lexeme::kName) unexpected("the name of a tag");
    const std::string& name = take().spelling;
    if (name != "break" && name != "continue") lacks(std::string("the tag ") + name);
    if (!in_loop_) fail(name + " is outside a loop");
    return make(name == "break" ? Op::kBreak : Op::kContinue);
  }

  Node expressions() {
    return elements([this] { return expression(); });
  }
  Node disjunctions() {
    return elements([this] { return disjunction(); });
  }

  // A name, a namespace's attribute, or a tuple of targets.
  Node target() {
    const Nesting nesting(*this);
    return elements([this] {
      if (accept("(")) {
        Node inner = target();
        expect(")");
        return inner;
      }
      Node name = named(Op::kName);
      if (!accept(".")) return name;
      Node attribute = named(Op::kAttribute);
      adopt(attribute, std::move(name));
      return attribute;
    });
  }

  Node branches() {
    Node node = make(Op::kIf);
    do {
      adopt(node, disjunctions());
      adopt(node, block());
    } while (accept("elif"));
    if (accept("else")) adopt(node, block());
    expect("endif");
    return node;
  }

  Node loop() {
    Node node = make(Op::kFor, target());
    expect("in");
    adopt(node, disjunctions());
    adopt(node, accept("if") ? expression() : constant(true));
    if (accept("recursive")) lacks("a recursive loop");
    const bool in_loop = std::exchange(in_loop_, true);
    adopt(node, block());
    in_loop_ = in_loop;
    adopt(node, accept("else") ? block() : make(Op::kBody));
    expect("endfor");
    return node;
  }

  Node assignment() {
    Node node = make(Op::kSet, target());
    adopt(node, accept("=") ? expressions() : filtered_block("endset", accept("|")));
    return node;
  }

  // The filters come before the block that they apply to.
  Node filtered_block(std::string_view closing, bool has_filter) {
    std::vector<Node> filters;
    for (; has_filter; has_filter = accept("|")) filters.push_back(filter(Node()));
    Node node = make(Op::kCapture, closed_block(closing));
    for (Node& outer : filters) {
      adopt(outer, std::move(node));
      outer.children.front() = std::move(outer.children.back());
      outer.children.pop_back();
      node = std::move(outer);
    }
    return node;
  }

  std::vector<Node> parameters() {
    std::vector<Node> list;
    expect("(");
    list_until(")", [&] {
      list.push_back(named(Op::kKeyword));
      if (accept("=")) adopt(list.back(), expression());
    });
    return list;
  }

  Node function(std::vector<Node> parameters, std::string_view closing) {
    Node node = make(Op::kFunction, closed_block(closing));
    node.value = mentions(node, "varargs") || mentions(node, "kwargs");
    for (Node& parameter : parameters) adopt(node, std::move(parameter));
    return node;
  }

  Node macro() {
    Node node = make(Op::kSet, named(Op::kName));
    adopt(node, function(parameters(), "endmacro"));
    return node;
  }

  // The block becomes the argument `caller`.
  Node call_block() {
    std::vector<Node> list = sees("(") ? parameters() : std::vector<Node>();
    Node call = expression();
    if (call.op != Op::kCall) unexpected("a call");
    Node caller = make(Op::kKeyword, function(std::move(list), "endcall"));
    caller.value = U"caller";
    adopt(call, std::move(caller));
    return call;
  }

  Node with_block() {
    Node node = make(Op::kWith);
    for (bool more = !sees("%}"); more; more = accept(",")) {
      Node binding = make(Op::kSet, named(Op::kName));
      expect("=");
      adopt(binding, expression());
      adopt(node, std::move(binding));
    }
    adopt(node, block());
    expect("endwith");
    return node;
  }

  bool in_loop_ = false;
};

}  // namespace

Node parse(std::string_view source, uint32_t& line) { return StatementParser(lex(source, line), line).whole(); }

}  // namespace nf::jinja
