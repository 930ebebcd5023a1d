// host/chat/tools/symbols.h: a reply's text with its control tokens in it, which have no text of their own.
#pragma once

#include <string>

#include "tokenizer/tokenizer.h"

namespace nf::tools {

// Code points, as jinja::decode gives them, and the symbols below.
using Symbols = std::u32string;
using SymbolView = std::u32string_view;

// These two come only in patterns, and stand for a run of letters and digits.
constexpr char32_t kCallId = 0x200000;
constexpr char32_t kCallIndex = 0x200001;
constexpr char32_t kFirstControl = 0x1000000;  // plus a token's id

constexpr bool is_text(char32_t symbol) { return symbol < kCallId; }
constexpr SymbolView kBlanks = U" \t\n\r";

Symbols symbols_of(std::string_view text);
// Here the text of a control token stands for that token.
Symbols symbols_of(std::string_view text, const Tokenizer& tokenizer);
std::string text_of(SymbolView symbols);  // less all that is not text
std::string gbnf_of(SymbolView pattern);

SymbolView trim_start(SymbolView symbols);
SymbolView trim_end(SymbolView symbols);
// The text up to the first control token, or the end of the first <tag> or [tag].
SymbolView leading_tag(SymbolView symbols);

// Whether a text starts with a pattern.
struct Prefix {
  enum Answer : uint8_t { kNo, kTooSoon, kYes };
  static Prefix of(SymbolView text, SymbolView pattern);

  Answer answer = kNo;
  size_t size = 0;  // in the text
};

}  // namespace nf::tools
