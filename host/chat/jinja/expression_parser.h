// host/chat/jinja/expression_parser.h: reads lexemes, and parses the expressions among them.
#pragma once

#include "host/chat/jinja/lexer.h"
#include "host/chat/jinja/syntax.h"

namespace nf::jinja {

class ExpressionParser {
 protected:
  ExpressionParser(std::vector<Lexeme> lexemes, uint32_t& line) : lexemes_(std::move(lexemes)), line_(line) {}

  // Bounds the parser's recursion, while it lives.
  class Nesting {
   public:
    explicit Nesting(ExpressionParser& parser);
    ~Nesting() { --parser_.nesting_; }

   private:
    ExpressionParser& parser_;
  };

  const Lexeme& peek(size_t ahead = 0) const { return lexemes_[min(next_ + ahead, lexemes_.size() - 1)]; }
  const Lexeme& take();
  // A word is a symbol or a keyword.
  bool sees(std::string_view word, size_t ahead = 0) const { return peek(ahead).spelling == word; }
  bool accept(std::string_view word);
  void expect(std::string_view word);
  [[noreturn]] void unexpected(std::string_view wanted);
  // Calls `element` for each in a list with commas, and takes the closing bracket.
  void list_until(std::string_view closing, const std::function<void()>& element);

  template <class... Children>
  Node make(Op op, Children... children) const {
    Node node{.op = op, .line = line_};
    (adopt(node, std::move(children)), ...);
    return node;
  }
  static void adopt(Node& parent, Node child);
  Node constant(Value value) const;
  // Reads a name into a node of any kind.
  Node named(Op op);

  Node expression();
  // Without `a if b else c`, for where an `if` may follow.
  Node disjunction();
  // One element, or a tuple of several with no brackets.
  Node elements(const std::function<Node()>& element);
  // A filter's name and arguments.
  Node filter(Node subject);
  Node primary();

 private:
  Node conjunction();
  Node negation();
  Node comparison();
  Node binary(size_t level);
  Node unary();
  Node signed_operand();
  Node postfix(Node node);
  Node subscript(Node object);
  Node test(Node subject);
  Node with_arguments(Node call);

  std::vector<Lexeme> lexemes_;
  size_t next_ = 0;
  uint32_t& line_;
  int nesting_ = 0;
};

}  // namespace nf::jinja
