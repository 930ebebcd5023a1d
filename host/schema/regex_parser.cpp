// host/schema/regex_parser.cpp: reads a regular expression, and refuses what no automaton can check.
#include <algorithm>

#include "host/schema/regex.h"

namespace nf::schema {
namespace {

using Kind = Regex::Kind;

constexpr int kMostGroupDepth = 64;
constexpr size_t kMostPatternBytes = 16384;

Characters joined(Characters ranges, const Characters& more) {
  ranges.insert(ranges.end(), more.begin(), more.end());
  std::sort(ranges.begin(), ranges.end());
  Characters result;
  for (const auto& range : ranges) {
    if (!result.empty() && range.first <= result.back().second + 1) {
      result.back().second = std::max(result.back().second, range.second);
    } else {
      result.push_back(range);
    }
  }
  return result;
}

Characters complement(const Characters& ranges) {
  Characters result;
  char32_t next = 0;
  for (const auto& [low, high] : ranges) {
    if (next < low) result.emplace_back(next, low - 1);
    next = high + 1;
  }
  if (next <= kLastCode) result.emplace_back(next, kLastCode);
  return result;
}

Regex one_of(const Characters& narrow, const Characters& more = {}) {
  return {.kind = Kind::kCharacter, .narrow = narrow, .wide = joined(narrow, more)};
}
Regex negated(const Regex& set) {
  return {.kind = Kind::kCharacter, .narrow = complement(set.wide), .wide = complement(set.narrow)};
}

// \d, \w or \s.
Regex named_class(char32_t letter) {
  if (letter == 'd')
    return one_of({{'0', '9'}}, {{0x660, 0x1C59}, {0xA620, 0xABF9}, {0xFF10, 0x1E959}, {0x1FBF0, 0x1FBF9}});
  if (letter == 'w') return one_of({{'0', '9'}, {'A', 'Z'}, {'_', '_'}, {'a', 'z'}}, {{0xAA, kLastCode}});
  const Characters others{{0x1C, 0x1F},     {0x85, 0x85},     {0xA0, 0xA0},     {0x1680, 0x1680}, {0x2000, 0x200A},
                          {0x2028, 0x2029}, {0x202F, 0x202F}, {0x205F, 0x205F}, {0x3000, 0x3000}, {0xFEFF, 0xFEFF}};
  return one_of({{'\t', '\r'}, {' ', ' '}}, others);
}

class RegexParser {
 public:
  RegexParser(std::string_view text, const Json& keyword) : text_(word_of(text)), keyword_(keyword) {}

  Regex whole() {
    Regex result = either(0);
    if (!at_end()) malformed("a ) closes nothing");
    return result;
  }

 private:
  [[noreturn]] void malformed(const char* why) const {
    keyword_.fail(std::string("is not a regular expression: ").append(why));
  }
  [[noreturn]] void lacks(const char* what) const {
    refuse(keyword_, std::string("cannot be enforced with ").append(what));
  }
  bool at_end() const { return at_ == text_.size(); }
  bool take(std::u32string_view word) {
    if (text_.compare(at_, word.size(), word) != 0) return false;
    at_ += word.size();
    return true;
  }
  char32_t next() {
    if (at_end()) malformed("it ends too soon");
    return text_[at_++];
  }

  Regex either(int depth) {
    if (depth > kMostGroupDepth) lacks("groups nested so deep");
    Regex result{Kind::kEither};
    do {
      Regex& sequence = result.parts.emplace_back();
      while (!at_end() && text_[at_] != '|' && text_[at_] != ')') sequence.parts.push_back(repeated(atom(depth)));
    } while (take(U"|"));
    if (result.parts.size() == 1) return std::move(result.parts[0]);
    return result;
  }

  std::optional<uint32_t> number() {
    std::optional<uint32_t> value;
    for (; text_[at_] >= '0' && text_[at_] <= '9'; ++at_)
      value = std::min(value.value_or(0), 100'000'000U) * 10 + (text_[at_] - '0');
    return value;
  }

  std::optional<Count> quantifier() {
    if (take(U"*")) return Count{};
    if (take(U"+")) return Count{1};
    if (take(U"?")) return Count{0, 1};
    const size_t start = at_;
    if (!take(U"{")) return {};
    const std::optional<uint32_t> min = number();
    const bool has_comma = take(U",");
    const std::optional<uint32_t> max = has_comma ? number() : min;
    if (!take(U"}") || (!min && !has_comma)) {
      at_ = start;  // the brace is an ordinary character
      return {};
    }
    if (!min) lacks("{,n}, which validators read in two ways");
    if (max && *max < *min) malformed("a repeat's numbers are out of order");
    return Count{*min, max.value_or(Count::kUnbounded)};
  }

  Regex repeated(Regex part) {
    const std::optional<Count> count = quantifier();
    if (!count) return part;
    take(U"?");  // a lazy repeat matches the same texts
    Regex result{.kind = Kind::kRepeat, .repeats = *count};
    result.parts.push_back(std::move(part));
    return result;
  }

  Regex atom(int depth) {
    if (quantifier()) malformed("a repeat follows nothing");
    const char32_t code = next();
    if (code == '^') return {Kind::kBegin};
    if (code == '$') return {Kind::kEnd};
    if (code == '.') return negated(one_of({{'\n', '\n'}}, {{'\r', '\r'}, {0x2028, 0x2029}}));
    if (code == '[') return bracket();
    if (code == '(') return group(depth);
    return code == '\\' ? escape() : one_of({{code, code}});
  }

  Regex group(int depth) {
    Regex result{take(U"?=") ? Kind::kAhead : take(U"?!") ? Kind::kNotAhead : Kind::kSequence};
    if (result.kind == Kind::kSequence && !take(U"?:")) {
      if (take(U"?<=") || take(U"?<!")) lacks("a lookbehind");
      if (take(U"?<") || take(U"?P<")) {
        while (next() != '>') continue;
      } else if (take(U"?")) {
        lacks("flags, or this kind of group");
      }
    }
    result.parts.push_back(either(depth + 1));
    if (!take(U")")) malformed("a ( is not closed");
    return result;
  }

  Regex bracket() {
    const bool is_negated = take(U"^");
    if (take(U"]")) lacks("[] or [^], which validators read in two ways");
    const auto member = [&] {
      const char32_t code = next();
      return code == '\\' ? escape() : one_of({{code, code}});
    };
    const auto is_single = [](const Regex& set) {
      return set.wide.size() == 1 && set.wide[0].first == set.wide[0].second;
    };
    Regex result{Kind::kCharacter};
    const auto add = [&](const Regex& set) {
      result.narrow.insert(result.narrow.end(), set.narrow.begin(), set.narrow.end());
      result.wide.insert(result.wide.end(), set.wide.begin(), set.wide.end());
    };
    while (!take(U"]")) {
      const Regex low = member();
      add(low);
      if (!is_single(low) || text_[at_] != '-' || text_[at_ + 1] == ']') continue;
      ++at_;
      const Regex high = member();
      if (is_single(high) && high.wide < low.wide) malformed("a range is out of order");
      add(high);
      add(is_single(high) ? one_of({{low.wide[0].first, high.wide[0].first}}) : one_of({{'-', '-'}}));
    }
    result.narrow = joined(result.narrow, {});
    result.wide = joined(result.wide, {});
    return is_negated ? negated(result) : result;
  }

  char32_t hexadecimal(int digits) {
    char32_t code = 0;
    for (int i = 0; i < digits; ++i) {
      const size_t digit = std::u32string_view(U"0123456789abcdefABCDEF").find(next());
      if (digit == Word::npos) malformed("an escape needs more hexadecimal digits");
      code = code << 4 | static_cast<char32_t>(digit < 16 ? digit : digit - 6);
    }
    return code;
  }

  Regex escape() {
    char32_t code = next();
    if (code == 'd' || code == 'w' || code == 's') return named_class(code);
    if (code == 'D' || code == 'W' || code == 'S') return negated(named_class(code - 'A' + 'a'));
    if (code == 'p' || code == 'P') lacks("a Unicode property");
    if (code == 'b' || code == 'B') lacks("a word boundary");
    if (code == 'k' || (code >= '1' && code <= '9')) lacks("a back reference");
    if (const size_t which = std::u32string_view(U"tnvfr").find(code); which != Word::npos) {
      code = static_cast<char32_t>('\t' + which);
    } else if (code == 'x' || code == 'u') {
      code = hexadecimal(code == 'x' ? 2 : 4);
    } else if (code == '0' && !number()) {
      code = 0;
    } else if (code == '0' || ((code | 0x20) >= 'a' && (code | 0x20) <= 'z')) {
      lacks("an escape that validators read in two ways");
    }
    return one_of({{code, code}});
  }

  Word text_;
  const Json& keyword_;
  size_t at_ = 0;
};

}  // namespace

Regex Regex::parse(std::string_view text, const Json& keyword) {
  if (text.size() > kMostPatternBytes) refuse(keyword, "is too long");
  return RegexParser(text, keyword).whole();
}

}  // namespace nf::schema
