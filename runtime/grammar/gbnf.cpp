// runtime/grammar/gbnf.cpp: a recursive-descent parser, which stops at its first error.
#include "runtime/grammar/gbnf.h"

#include "runtime/grammar/heap.h"

namespace nf::grammar {

// By name, and then in the order of the text.
static bool operator<(const Definition& a, const Definition& b) {
  if (a.name.size() != b.name.size()) return a.name.size() < b.name.size();
  const int order = __builtin_memcmp(a.name.data(), b.name.data(), a.name.size());
  return order != 0 ? order < 0 : a.rule < b.rule;
}

namespace {

constexpr Text kByteOrderMark = "\xEF\xBB\xBF";

bool is_decimal(int c) { return c >= '0' && c <= '9'; }
bool is_in_name(int c) { return is_decimal(c) || ((c | 0x20) >= 'a' && (c | 0x20) <= 'z') || c == '-' || c == '_'; }

Text name_at(Text text, size_t offset) {
  size_t end = offset;
  while (end < text.size() && is_in_name(text[end])) ++end;
  return text.slice(offset, end - offset);
}

Status blame_offset(Text text, size_t offset, Code code, const char* problem, Text name) {
  Status status{.code = code,
                .what = name.empty() ? "line {a}, column {b} of the grammar: {detail}"
                                     : "line {a}, column {b} of the grammar: {detail} `{name}`",
                .name = name,
                .detail = problem,
                .a = 1,
                .b = 1};
  for (size_t at = text.starts_with(kByteOrderMark) ? kByteOrderMark.size() : 0; at < offset; ++at) {
    if (!unicode::is_continuation(text[at])) ++status.b;
    if (text[at] == '\n' || (text[at] == '\r' && !text.from(at).starts_with("\r\n"))) ++status.a, status.b = 1;
  }
  return status;
}

class GbnfParser {
 public:
  GbnfParser(Text text, const Vocabulary& vocabulary, Rules& rules)
      : text_(text), vocabulary_(vocabulary), rules_(rules) {}

  Status read() {
    take(kByteOrderMark);
    for (skip_space(true); peek() != kNothing; skip_space(true)) read_rule();
    return status_;
  }

 private:
  static constexpr int kNothing = -1;

  int peek(size_t ahead = 0) const {
    return at_ + ahead < text_.size() && status_.ok() ? static_cast<uint8_t>(text_[at_ + ahead]) : kNothing;
  }
  bool at_line_end() const { return peek() == '\n' || peek() == '\r' || peek() == kNothing; }

  bool take(Text expected) {
    if (!status_.ok() || !text_.from(at_).starts_with(expected)) return false;
    at_ += expected.size();
    return true;
  }

  // After this, the text seems to have ended.
  [[gnu::noinline]] void fail(size_t offset, const char* problem, Code code = Code::kMalformed, Text name = {}) {
    if (status_.ok()) status_ = blame_offset(text_, offset, code, problem, name);
  }

  void skip_space(bool lines_too) {
    for (bool in_comment = false; peek() != kNothing; ++at_) {
      in_comment = !at_line_end() && (in_comment || peek() == '#');
      if (!in_comment && peek() != ' ' && peek() != '\t' && !(lines_too && at_line_end())) return;
    }
  }

  void read_rule() {
    const Text name = name_at(text_, at_);
    if (name.empty())
      return fail(at_, peek() == '|' ? "to go on, end the line before with the `|`" : "expected the name of a rule");
    const uint32_t rule = rules_.add_rule(static_cast<uint32_t>(at_));
    at_ += name.size();
    skip_space(false);
    if (!take("::=")) return fail(at_, "expected `::=` after", Code::kMalformed, name);
    read_alternatives(rule, 0);
    if (!at_line_end()) fail(at_, "unexpected", Code::kMalformed, text_.slice(at_, 1));
  }

  void read_alternatives(uint32_t rule, uint32_t depth) {
    do {
      skip_space(true);
      Rules::Link link = rules_.add_alternative(rule);
      for (Rules::Link start = link; read_item(link, depth); start = link) {
        for (skip_space(depth != 0); read_repeat(start, link, depth != 0);) skip_space(depth != 0);
      }
    } while (take("|"));
  }

  bool read_item(Rules::Link& link, uint32_t depth) {
    const size_t start = at_;
    if (take("(")) {
      if (depth == kMaxNesting) fail(start, "parentheses nest more than 256 deep", Code::kUnsupported);
      const uint32_t group = rules_.add_rule();
      if (depth != kMaxNesting) read_alternatives(group, depth + 1);
      if (peek() == kNothing || peek() == ':') fail(start, "this `(` is not closed");
      if (!take(")")) fail(at_, "expected `)`");
      rules_.add_call(link, group);
    } else if (is_in_name(peek())) {
      rules_.add_call(link, static_cast<uint32_t>(at_), 1, 1, Node::kCallByName);
      at_ += name_at(text_, at_).size();
    } else {
      read_terminal(link);
    }
    return at_ != start;
  }

  // Out of line, to keep the frames of the recursion small.
  [[gnu::noinline]] void read_terminal(Rules::Link& link) {
    if (peek() == '"') return read_literal(link);
    if (peek() == '[') return read_class(link);
    if (peek() == '<' || peek() == '!') return read_tokens(link);
    if (take(".")) rules_.add_characters(link, true);
  }

  void read_literal(Rules::Link& link) {
    const size_t start = at_++;
    while (!take("\"")) {
      if (peek() == kNothing) return fail(start, "this `\"` is not closed");
      const size_t offset = at_;
      const uint32_t code = read_character();
      if (code > kLastCode || (code >= kFirstSurrogate && code <= kLastSurrogate))
        return fail(offset, "this is not a character; write one above U+FFFF as U and 8 digits");
      rules_.add_range({code, code});
      rules_.add_characters(link);
    }
  }

  void read_class(Rules::Link& link) {
    const size_t start = at_++;
    const bool negated = take("^");
    if (take("]")) return;  // the empty text, as in llama.cpp
    while (!take("]")) {
      if (peek() == kNothing) return fail(start, "this `[` is not closed");
      const uint32_t first = read_character();
      const bool is_range = peek(1) != ']' && peek(1) != kNothing && take("-");
      rules_.add_range({first, is_range ? read_character() : first});
    }
    rules_.add_characters(link, negated);
  }

  uint32_t read_character() {
    const size_t start = at_;
    if (!take("\\")) {
      const unicode::Character character = unicode::first_character(text_.from(at_));
      if (character.code >= unicode::kStrayByte) fail(at_, "this is not UTF-8");
      at_ += character.size;
      return character.code;
    }
    const int c = peek();
    if (c != kNothing) ++at_;
    if (c == 't' || c == 'n' || c == 'r') return c == 't' ? '\t' : (c == 'n' ? '\n' : '\r');
    if (c == '\\' || c == '"' || c == '[' || c == ']' || c == '-') return static_cast<uint32_t>(c);
    if (c != 'x' && c != 'u' && c != 'U')
      fail(start, "unknown escape", Code::kMalformed, text_.slice(start, at_ - start));
    uint32_t code = 0;
    for (int digits = c == 'x' ? 2 : (c == 'u' ? 4 : 8); digits != 0; --digits, ++at_) {
      const int lower = peek() | 0x20;
      if (!is_decimal(peek()) && (lower < 'a' || lower > 'f')) {
        fail(at_, "expected a hexadecimal digit");
        break;
      }
      code = code << 4 | static_cast<uint32_t>(is_decimal(peek()) ? peek() - '0' : lower - 'a' + 10);
    }
    return code;
  }

  uint32_t read_number() {
    const size_t start = at_;
    if (!is_decimal(peek())) fail(at_, "expected a number");
    uint64_t number = 0;
    for (; is_decimal(peek()); ++at_) {
      number = number * 10 + static_cast<uint64_t>(peek() - '0');
      if (number >= kUnbounded) fail(start, "this number is above the limit of 4294967294", Code::kUnsupported);
    }
    return static_cast<uint32_t>(number);
  }

  // Returns whether a terminal that names the range can match any of it.
  bool add_token_range(size_t offset, Range range) {
    if (range.empty()) fail(offset, "this range ends before it starts");
    if (range.first >= vocabulary_.size()) fail(offset, "this token is outside the vocabulary");
    if (!status_.ok()) return false;
    range.last = min(range.last, vocabulary_.size() - 1);
    named_tokens_ += range.last - range.first + 1;
    if (named_tokens_ > kMaxNamedTokens)
      fail(offset, "the grammar names more than 16777216 tokens", Code::kUnsupported);
    rules_.add_range(range);
    for (uint32_t token = range.first; token <= range.last; ++token) {
      if (fits_token_terminal(vocabulary_, static_cast<Token>(token), true)) return true;
    }
    return false;
  }

  void read_tokens(Rules::Link& link) {
    const bool negated = take("!");
    const size_t start = at_;
    bool can_match = false;
    if (take("<[")) {
      do {
        const size_t offset = at_;
        const uint32_t first = read_number();
        can_match = add_token_range(offset, {first, take("-") ? read_number() : first}) || can_match;
      } while (take(","));
      if (!take("]>")) fail(at_, "expected `]>`");
    } else {
      if (!take("<")) fail(at_, "expected a token in `<` and `>`");
      while (peek() != kNothing && peek() != '>') ++at_;
      if (!take(">")) return fail(start, "this `<` is not closed");
      const Text name = text_.slice(start, at_ - start);
      const Token token = vocabulary_.find(name);
      if (token == kNoToken) return fail(start, "the vocabulary has no token", Code::kMalformed, name);
      can_match = add_token_range(start, {static_cast<uint32_t>(token), static_cast<uint32_t>(token)});
    }
    if (!negated && !can_match) fail(start, "a rule cannot match an end token, or part of a character");
    rules_.add_tokens(link, negated);
  }

  [[gnu::noinline]] bool read_repeat(Rules::Link start, Rules::Link& link, bool lines_too) {
    const size_t offset = at_;
    const int sign = peek();
    if (sign != '*' && sign != '+' && sign != '?' && sign != '{') return false;
    ++at_;
    uint32_t low = sign == '+' ? 1 : 0;
    uint32_t high = sign == '?' ? 1 : kUnbounded;
    if (sign == '{') {
      skip_space(lines_too);
      low = high = read_number();
      skip_space(lines_too);
      if (take(",")) {
        skip_space(lines_too);
        high = is_decimal(peek()) ? read_number() : kUnbounded;
        skip_space(lines_too);
      }
      if (!take("}")) fail(at_, "expected `}`");
      if (low > kMaxLeastCount) fail(offset, "a repeat can demand at most 1000000 times", Code::kUnsupported);
      if (low > high) fail(offset, "this repeat's maximum is below its minimum");
    }
    rules_.repeat(start, link, low, high);
    return true;
  }

  Text text_;
  const Vocabulary& vocabulary_;
  Rules& rules_;
  size_t at_ = 0;
  uint32_t named_tokens_ = 0;
  Status status_;
};

// The last definition of a name counts, as in llama.cpp. Returns kEnd if there is none.
uint32_t find_definition(Span<const Definition> sorted, Text name) {
  if (sorted.empty()) return kEnd;
  const Definition* found = sorted.data();
  for (size_t count = sorted.size(); count > 1; count -= count / 2) {
    if (found[count / 2] < Definition{name, kEnd}) found += count / 2;
  }
  return found->name == name ? found->rule : kEnd;
}

}  // namespace

Status blame_name(Text text, uint32_t offset, Code code, const char* problem) {
  return blame_offset(text, offset, code, problem, name_at(text, offset));
}

Status read_gbnf(Text text, const Vocabulary& vocabulary, Rules& rules, Span<Definition> scratch, uint32_t& root) {
  NF_TRY(GbnfParser(text, vocabulary, rules).read());
  if (rules.counting()) return {};
  List<Definition> definitions{scratch};
  for (uint32_t rule = 0; rule < rules.rule_count(); ++rule) {
    if (rules.rule(rule).name != kEnd) definitions.append({name_at(text, rules.rule(rule).name), rule});
  }
  heap_sort(definitions.values());
  for (Node& node : rules.nodes()) {
    if (node.kind != Node::kCallByName) continue;
    const uint32_t rule = find_definition(definitions.values(), name_at(text, node.rule));
    if (rule == kEnd) return blame_name(text, node.rule, Code::kMalformed, "there is no rule");
    node.kind = Node::kCall;
    node.rule = rule;
  }
  root = find_definition(definitions.values(), "root");
  return root != kEnd ? Status{} : Status{Code::kMalformed, "the grammar has no rule named `root`"};
}

}  // namespace nf::grammar
