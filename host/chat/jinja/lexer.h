// host/chat/jinja/lexer.h: a template's source as tokens, under trim_blocks and lstrip_blocks.
#pragma once

#include "host/chat/jinja/value.h"

namespace nf::jinja {

struct Lexeme {
  enum Kind : uint8_t {
    kText,     // outside the tags
    kSymbol,   // an operator, a bracket, or one of {{ }} {% %}
    kName,     // perhaps a keyword
    kLiteral,  // a string or a number
    kEnd,
  };

  Kind kind;
  uint32_t line;
  std::string spelling{};  // of a symbol or a name
  Value value{};           // of a text or a literal, or a name as a string
};

// The last is kEnd. `line` follows the work, and so gives the place of a failure.
std::vector<Lexeme> lex(std::string_view source, uint32_t& line);

}  // namespace nf::jinja
