// host/chat/jinja/lexer.cpp: finds the tags, trims the white space around them, and reads what is inside.
#include "host/chat/jinja/lexer.h"

#include <algorithm>
#include <charconv>

namespace nf::jinja {
namespace {

constexpr View kSymbols[] = {U"//", U"**", U"==", U"!=", U"<=", U">=", U"+", U"-", U"*", U"/", U"%", U"~", U"<",
                             U">",  U"=",  U".",  U",",  U":",  U"|",  U"(", U")", U"[", U"]", U"{", U"}"};
constexpr View kDigits = U"0123456789_";

bool is_digit(char32_t c) { return c >= '0' && c <= '9'; }
bool is_in_name(char32_t c) { return is_digit(c) || c == '_' || ((c | 0x20) >= 'a' && (c | 0x20) <= 'z'); }

class Lexer {
 public:
  Lexer(View source, uint32_t& line) : source_(source), rest_(source), line_(line) {}

  std::vector<Lexeme> run() {
    while (read_text(next_tag())) read_tag();
    add(Lexeme::kEnd);
    return std::move(lexemes_);
  }

 private:
  char32_t peek(size_t ahead = 0) const { return ahead < rest_.size() ? rest_[ahead] : 0; }
  View take(size_t count) {
    const View taken = rest_.substr(0, count);
    line_ += static_cast<uint32_t>(std::count(taken.begin(), taken.end(), U'\n'));
    rest_.remove_prefix(taken.size());
    return taken;
  }
  bool accept(View text) { return rest_.starts_with(text) && !take(text.size()).empty(); }
  void skip_space() { take(rest_.size() - strip(rest_, kLeft).size()); }
  void add(Lexeme::Kind kind, View spelling = {}, Value value = {}) {
    lexemes_.push_back({kind, line_, encode(spelling), std::move(value)});
  }

  size_t next_tag() const {
    size_t at = rest_.find('{');
    while (at != View::npos && View(U"{%#").find(peek(at + 1)) == View::npos) at = rest_.find('{', at + 1);
    return at;
  }

  // The text before the tag at `end`. False if there is no tag.
  bool read_text(size_t end) {
    const bool starts_line = rest_.size() == source_.size() || source_[source_.size() - rest_.size() - 1] == '\n';
    View text = take(end);
    if (peek(2) == '-') {
      text = strip(text, kRight);
    } else if (!rest_.empty() && peek(1) != '{' && peek(2) != '+') {
      const size_t last_line = text.rfind('\n') + 1;
      if ((last_line != 0 || starts_line) && strip(text.substr(last_line)).empty()) text = text.substr(0, last_line);
    }
    if (!text.empty()) add(Lexeme::kText, {}, text);
    return !rest_.empty();
  }

  // The size of "{% word %}" at the start of the text, up to the sign or the % that ends it; else 0.
  static size_t bare_tag(View text, View word) {
    if (!text.starts_with(U"{%")) return 0;
    View inside = text.substr(2);
    inside = strip(inside.substr(inside.starts_with('-') || inside.starts_with('+') ? 1 : 0), kLeft);
    if (!inside.starts_with(word)) return 0;
    inside = strip(inside.substr(word.size()), kLeft);
    const bool ends = inside.starts_with(U"%}") || inside.starts_with(U"-%}") || inside.starts_with(U"+%}");
    return ends ? text.size() - inside.size() : 0;
  }

  void read_tag() {
    if (const size_t size = bare_tag(rest_, U"raw"); size != 0) return read_raw(size);
    const View opening = take(2);
    if (!accept(U"-")) accept(U"+");
    if (opening == U"{#") return skip_comment();
    const View closing = opening == U"{{" ? U"}}" : U"%}";
    add(Lexeme::kSymbol, opening);
    for (open_brackets_ = 0; skip_space(), open_brackets_ > 0 || !close_tag(closing);) read_word();
    add(Lexeme::kSymbol, closing);
  }

  // If the tag ends here, takes its end and the white space that goes with it.
  bool close_tag(View closing) {
    const bool is_block = closing != U"}}";
    const bool has_sign = peek() == '-' || (peek() == '+' && is_block);
    if (!rest_.substr(has_sign ? 1 : 0).starts_with(closing)) return false;
    if (take(has_sign ? 3 : 2)[0] == '-') skip_space();
    if (is_block && !has_sign) accept(U"\n");
    return true;
  }

  void skip_comment() {
    const size_t end = rest_.find(U"#}");
    if (end == View::npos) fail("a comment is never closed");
    take(end - min<size_t>(end, 1));
    while (!close_tag(U"#}")) take(1);
  }

  void read_raw(size_t tag_size) {
    take(tag_size);
    if (!accept(U"%}")) close_tag(U"%}");  // trim_blocks does not apply here
    size_t end = rest_.find(U"{%");
    while (end != View::npos && bare_tag(rest_.substr(end), U"endraw") == 0) end = rest_.find(U"{%", end + 1);
    if (!read_text(end)) fail("raw is never closed");
    take(bare_tag(rest_, U"endraw"));
    close_tag(U"%}");
  }

  void read_word() {
    if (rest_.empty()) fail("a tag is never closed");
    if (peek() == '\'' || peek() == '"') return read_string();
    if (is_digit(peek())) return read_number();
    if (is_in_name(peek())) {
      const View name = take(static_cast<size_t>(std::ranges::find_if_not(rest_, is_in_name) - rest_.begin()));
      return add(Lexeme::kName, name, name);
    }
    for (const View symbol : kSymbols) {
      if (!accept(symbol)) continue;
      if (View(U"([{").find(symbol) != View::npos) ++open_brackets_;
      if (View(U")]}").find(symbol) != View::npos) --open_brackets_;
      return add(Lexeme::kSymbol, symbol);
    }
    fail(printable(encode(take(1))) + " is not expected");
  }

  void read_number() {
    const auto digits_end = [this](size_t from) { return min(rest_.find_first_not_of(kDigits, from), rest_.size()); };
    const size_t whole = digits_end(0);
    size_t end = whole;
    if (lexemes_.back().spelling != ".") {  // a.0.1 is two indexes
      if (peek(end) == '.' && is_digit(peek(end + 1))) end = digits_end(end + 1);
      const size_t exponent = end + (peek(end + 1) == '-' || peek(end + 1) == '+' ? 2 : 1);
      if ((peek(end) | 0x20) == 'e' && is_digit(peek(exponent))) end = digits_end(exponent);
    }
    const std::string text = encode(replace(take(end), U"_", U""));
    int64_t integer = 0;
    if (end == whole && std::from_chars(text.data(), text.data() + text.size(), integer).ec == std::errc())
      return add(Lexeme::kLiteral, {}, integer);
    const std::optional<Real> real = end == whole ? std::nullopt : Real::parse(text);
    if (!real) fail("a number is too large");
    add(Lexeme::kLiteral, {}, *real);
  }

  void read_string() {
    const View quote = take(1);
    String text;
    while (!accept(quote)) {
      if (rest_.empty()) fail("a string is never closed");
      accept(U"\\") ? read_escape(text) : text.push_back(take(1)[0]);
    }
    add(Lexeme::kLiteral, {}, std::move(text));
  }

  // As Python's, which keeps the backslash of one that it does not know.
  void read_escape(String& text) {
    if (const size_t which = View(U"\\'\"abfnrtv").find(peek()); which != View::npos) {
      take(1);
      text += U"\\'\"\a\b\f\n\r\t\v"[which];
    } else if (const size_t width = View(U"xuU").find(peek()); width != View::npos) {
      take(1);
      text += read_code(size_t{2} << width, 16);
    } else if (peek() >= '0' && peek() <= '7') {
      const View digits = rest_.substr(0, 3);
      text += read_code(digits.size() - strip(digits, kLeft, U"01234567").size(), 8);
    } else if (peek() == 'N' || peek() >= 0x80) {
      lacks("the escape \\", take(1));
    } else if (!accept(U"\n")) {
      text += '\\';
    }
  }

  char32_t read_code(size_t size, int base) {
    const std::string digits = encode(take(size));
    const char* const end = digits.data() + digits.size();
    uint32_t code = 0;
    if (digits.size() != size || std::from_chars(digits.data(), end, code, base).ptr != end || code > 0x10FFFF ||
        (code >= 0xD800 && code < 0xE000)) {
      fail("an escape names no character");
    }
    return code;
  }

  View source_;
  View rest_;
  uint32_t& line_;
  int open_brackets_ = 0;
  std::vector<Lexeme> lexemes_;
};

}  // namespace

std::vector<Lexeme> lex(std::string_view source, uint32_t& line) {
  String text = replace(replace(decode(source), U"\r\n", U"\n"), U"\r", U"\n");
  if (text.ends_with('\n')) text.pop_back();
  return Lexer(text, line).run();
}

}  // namespace nf::jinja
