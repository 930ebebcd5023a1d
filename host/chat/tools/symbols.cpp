// host/chat/tools/symbols.cpp: converts symbols, and matches patterns of them.
#include "host/chat/tools/symbols.h"

#include <algorithm>

#include "host/chat/jinja/marked_string.h"
#include "host/schema/rules.h"
#include "tokenizer/unicode.h"

namespace nf::tools {
namespace {

bool is_alphanumeric(char32_t c) { return (c >= '0' && c <= '9') || ((c | 0x20) >= 'a' && (c | 0x20) <= 'z'); }

size_t take_character(std::string_view text, Symbols& out) {
  const unicode::Character character = unicode::first_character(text);
  out += char32_t{character.code};
  return character.size;
}

}  // namespace

Symbols symbols_of(std::string_view text) {
  Symbols symbols;
  while (!text.empty()) text.remove_prefix(take_character(text, symbols));
  return symbols;
}

Symbols symbols_of(std::string_view text, const Tokenizer& tokenizer) {
  Symbols symbols;
  while (!text.empty()) {
    size_t size = tokenizer.may_start_special(text[0], true) ? tokenizer.match_bound(text) : 0;
    while (size != 0 && !tokenizer.is_control(tokenizer.find(text.substr(0, size)))) --size;
    if (size != 0) symbols += kFirstControl + static_cast<char32_t>(tokenizer.find(text.substr(0, size)));
    text.remove_prefix(size != 0 ? size : take_character(text, symbols));
  }
  return symbols;
}

std::string text_of(SymbolView symbols) {
  std::string text;
  for (const char32_t symbol : symbols) {
    if (is_text(symbol)) jinja::append_utf8(symbol, text);
  }
  return text;
}

std::string gbnf_of(SymbolView pattern) {
  std::string gbnf;
  for (const char32_t symbol : pattern) {
    if (is_text(symbol)) {
      schema::append_gbnf(schema::literal({&symbol, 1}), gbnf);
    } else if (symbol < kFirstControl) {
      schema::append_gbnf(symbol == kCallId ? "[a-zA-Z0-9]{9}" : "[0-9]{1,4}", gbnf);
    } else {
      schema::append_gbnf(std::string("<[").append(std::to_string(symbol - kFirstControl)).append("]>"), gbnf);
    }
  }
  return gbnf;
}

SymbolView trim_start(SymbolView symbols) {
  return symbols.substr(std::min(symbols.find_first_not_of(kBlanks), symbols.size()));
}

SymbolView trim_end(SymbolView symbols) { return symbols.substr(0, symbols.find_last_not_of(kBlanks) + 1); }

SymbolView leading_tag(SymbolView symbols) {
  size_t size = 0;
  while (size < symbols.size() && is_text(symbols[size])) {
    if (const char32_t last = symbols[size++]; last == '>' || last == ']') break;
  }
  return symbols.substr(0, size);
}

Prefix Prefix::of(SymbolView text, SymbolView pattern) {
  size_t at = 0;
  for (const char32_t symbol : pattern) {
    const bool is_run = symbol == kCallId || symbol == kCallIndex;
    while (is_run && at < text.size() && is_alphanumeric(text[at])) ++at;
    if (at == text.size()) return {kTooSoon};
    if (!is_run && text[at++] != symbol) return {kNo};
  }
  return {kYes, at};
}

}  // namespace nf::tools
