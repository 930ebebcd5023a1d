// runtime/grammar/property_test.cpp: masks of random grammars, against a matcher that tries everything.
#include <doctest/doctest.h>

#include <iomanip>

#include "testing/files.h"
#include "testing/grammar.h"

namespace nf::grammar {
namespace {

struct Expression {
  enum Kind { kClass, kToken, kRule, kSequence, kEither, kRepeat } kind = kSequence;
  std::vector<Range> ranges{};  // of a class or a token terminal
  bool negated = false;
  size_t rule = 0;
  uint32_t low = 0;
  uint32_t high = 0;
  std::vector<Expression> parts{};

  bool meets(Range wanted) const {
    if (!negated) {
      return std::ranges::any_of(ranges, [&](Range r) { return r.first <= wanted.last && wanted.first <= r.last; });
    }
    uint32_t free = wanted.first;
    for (const Range range : ranges) free = range.first <= free && free <= range.last ? range.last + 1 : free;
    return free <= wanted.last;
  }
};

// The text of each token. The first three are a control token, an end token and an unused one.
struct Words {
  static constexpr Token kEndToken = 1;

  explicit Words(std::mt19937& random) {
    MadeUpVocabulary vocabulary{.texts = MadeUpVocabulary::bpe().texts, .ids = {{"eos_token_id", kEndToken}}};
    vocabulary.add("<|control|>", TokenKind::kControl);
    vocabulary.add("<|end|>", TokenKind::kControl);
    vocabulary.add("b", TokenKind::kUnused);
    const std::vector<std::string> characters{"a", "b", "A", " ", "\"", "\n", "é", "€", "😀"};
    texts.insert(texts.end(), characters.begin(), characters.end());
    texts.insert(texts.end(),
                 {"a", "\xC3", "\xA9", "\xE2", "\x82", "\xAC", "\xF0\x9F", "\xED", "\xFF", "aaaa", "a\xE2\x82"});
    while (texts.size() < 48) {
      std::string text;
      for (auto count = 2 + random() % 3; count != 0; --count) text += characters[random() % (2 + texts.size() % 8)];
      if (random() % 4 == 0) text.pop_back();
      if (random() % 4 == 0 && text.size() > 1) text.erase(0, 1);
      texts.push_back(text);
    }
    const MadeUpVocabulary bytes = MadeUpVocabulary::bpe();
    for (size_t token = 3; token < texts.size(); ++token) {
      std::string stored;
      for (const char byte : texts[token]) stored += bytes.tokens[static_cast<uint8_t>(byte)];
      vocabulary.add(stored);
    }
    tokenizer.emplace(vocabulary);
    index.emplace(*tokenizer);
  }

  std::vector<std::string> texts{"", "", ""};
  std::optional<TestTokenizer> tokenizer;
  std::optional<TestIndex> index;
};

class RandomGrammar {
 public:
  RandomGrammar(std::mt19937& random, bool with_tokens) : random_(random), with_tokens_(with_tokens) {
    for (size_t rule = 0; rule < kRules; ++rule) {
      rules.push_back(draw(3));
      text.append(name(rule)).append(" ::= ").append(written(rules.back())).append("\n");
    }
  }

  static constexpr size_t kRules = 3;
  std::vector<Expression> rules;
  std::vector<Range> named;
  std::string text;

 private:
  static std::string name(size_t rule) { return {rule == 0 ? "root" : (rule == 1 ? "one" : "two")}; }
  uint32_t below(size_t bound) { return static_cast<uint32_t>(random_() % bound); }

  Expression draw_terminal() {
    static const std::vector<std::vector<Range>> kClasses{{{'a', 'a'}},
                                                          {{'a', 'a'}},
                                                          {{'b', 'b'}},
                                                          {{'"', '"'}},
                                                          {{'a', 'z'}},
                                                          {{' ', ' '}, {'A', 'Z'}, {'a', 'z'}},
                                                          {{'\n', '\n'}, {'"', '"'}},
                                                          {{0xE9, 0xE9}},
                                                          {{0x20AC, 0x20AC}},
                                                          {{0xE9, 0x1F600}},
                                                          {{0, kLastCode}}};
    if (!with_tokens_ || below(4) != 0)
      return {.kind = Expression::kClass, .ranges = kClasses[below(kClasses.size())], .negated = below(4) == 0};
    const uint32_t first = below(2) * (3 + below(9));
    named.push_back({first, first + below(3) * below(6)});
    return {.kind = Expression::kToken, .ranges = {named.back()}, .negated = below(3) == 0};
  }

  Expression draw(int depth) {
    const uint32_t choice = depth == 0 ? below(4) : 2 + below(10);
    if (choice < 3) return draw_terminal();
    if (choice == 3) return {.kind = Expression::kRule, .rule = below(kRules)};
    Expression made{.kind =
                        choice < 7 ? Expression::kSequence : (choice < 9 ? Expression::kEither : Expression::kRepeat)};
    made.low = below(3);
    made.high = below(3) == 0 ? kUnbounded : made.low + below(4) * (1 + below(2) * below(8));
    uint32_t count = made.kind == Expression::kRepeat ? 1 : 2 + below(2);
    if (made.kind == Expression::kSequence && below(12) == 0) count = 0;
    for (; count != 0; --count) made.parts.push_back(draw(depth - 1));
    return made;
  }

  static std::string written(const Expression& e) {
    std::ostringstream out;
    if (e.kind == Expression::kRule) return name(e.rule);
    if (e.kind == Expression::kToken) {
      out << (e.negated ? "!<[" : "<[") << e.ranges[0].first << '-' << e.ranges[0].last << "]>";
    } else if (e.kind == Expression::kClass) {
      out << (e.negated ? "[^" : "[") << std::hex << std::setfill('0');
      for (const Range range : e.ranges)
        out << "\\U" << std::setw(8) << range.first << "-\\U" << std::setw(8) << range.last;
      out << ']';
    } else if (e.kind == Expression::kRepeat) {
      out << written(e.parts[0]) << '{' << e.low << ',' << (e.high != kUnbounded ? std::to_string(e.high) : "") << '}';
    } else {
      out << '(';
      for (const Expression& part : e.parts)
        out << (&part != e.parts.data() && e.kind == Expression::kEither ? "| " : "") << written(part) << ' ';
      out << ')';
    }
    return out.str();
  }

  std::mt19937& random_;
  bool with_tokens_;
};

// Reads a reply's characters, and finds every position at which each expression can end. The position after the last
// stands for any further text.
class NaiveMatcher {
 public:
  NaiveMatcher(const RandomGrammar& grammar, const Words& words, const Tokens& reply) : grammar_(grammar) {
    std::string rest;
    for (const Token token : reply) {
      const auto id = static_cast<uint32_t>(token);
      const std::string& text = words.texts[id];
      const size_t start = units_.size();
      const bool starts_character = rest.empty();
      for (rest += text; !rest.empty() && unicode::first_character(rest).code < unicode::kStrayByte;) {
        const unicode::Character character = unicode::first_character(rest);
        units_.push_back({{character.code, character.code}});
        rest.erase(0, character.size);
      }
      const bool is_whole = starts_character && rest.empty();
      if (text.empty() || Expression{.ranges = grammar.named}.meets({id, id})) {
        valid_ = valid_ && is_whole;
        units_.resize(start);
        units_.push_back({{1, 0}});
      }
      if (is_whole) units_[start] = {units_[start].codes, token, !text.empty(), units_.size()};
    }
    whole_ = rest.empty();
    if (!whole_) units_.push_back({completions(rest)});
    valid_ = valid_ && (whole_ || !units_.back().codes.empty());
    for (size_t pass = 0; pass < RandomGrammar::kRules; ++pass) {
      for (size_t rule = 0; rule < RandomGrammar::kRules; ++rule) {
        ends_[rule][beyond()] = ends(grammar.rules[rule], bit(beyond()));
      }
    }
  }

  bool can_go_on() { return valid_ && (rule_ends(0, 0) >> units_.size()) != 0; }
  bool is_complete() { return valid_ && whole_ && (rule_ends(0, 0) & bit(units_.size())) != 0; }
  bool is_finished() { return is_complete() && (rule_ends(0, 0) & bit(beyond())) == 0; }

 private:
  using Positions = uint64_t;
  struct Unit {
    Range codes;
    Token token = kNoToken;  // that starts here and holds whole characters
    bool has_text = false;
    size_t token_end = 0;
  };

  static Positions bit(size_t position) { return Positions{1} << position; }
  size_t beyond() const { return units_.size() + 1; }

  static Range completions(const std::string& start) {
    Range codes{UINT32_MAX, 0};
    for (const char* rest :
         {"\x80\x80\x80", "\x8F\xBF\xBF", "\x90\x80\x80", "\x9F\xBF\xBF", "\xA0\x80\x80", "\xBF\xBF\xBF"}) {
      const uint32_t code = unicode::first_character(start + rest).code;
      if (code < unicode::kStrayByte) codes = {std::min(codes.first, code), std::max(codes.last, code)};
    }
    return codes;
  }

  Positions rule_ends(size_t rule, size_t at) {
    if (at != beyond() && !ends_[rule][at]) ends_[rule][at] = ends(grammar_.rules[rule], bit(at));
    return ends_[rule][at].value_or(0);
  }

  Positions leaf_ends(const Expression& e, size_t at) {
    if (e.kind == Expression::kRule) return rule_ends(e.rule, at);
    if (at >= units_.size()) return e.meets({0, kLastCode}) ? bit(beyond()) : 0;
    const Unit& unit = units_[at];
    if (e.kind == Expression::kClass) return !unit.codes.empty() && e.meets(unit.codes) ? bit(at + 1) : 0;
    const auto id = static_cast<uint32_t>(unit.token);
    return unit.token != kNoToken && e.meets({id, id}) && (unit.has_text || !e.negated) ? bit(unit.token_end) : 0;
  }

  Positions ends(const Expression& e, Positions from) {
    Positions all = 0;
    if (from == 0) return 0;
    if (e.kind == Expression::kSequence) {
      for (const Expression& part : e.parts) from = ends(part, from);
      return from;
    }
    if (e.kind == Expression::kEither) {
      for (const Expression& part : e.parts) all |= ends(part, from);
    } else if (e.kind == Expression::kRepeat) {
      for (uint32_t runs = 0; (from & ~all) != 0; ++runs) {
        if (runs >= e.low) all |= from;
        from = runs < e.high ? ends(e.parts[0], from) : 0;
      }
    } else {
      for (size_t at = 0; at <= beyond(); ++at) all |= (from & bit(at)) != 0 ? leaf_ends(e, at) : 0;
    }
    return all;
  }

  const RandomGrammar& grammar_;
  std::vector<Unit> units_;
  bool valid_ = true;
  bool whole_ = true;
  std::optional<Positions> ends_[RandomGrammar::kRules][64];
};

Tokens naively_allowed(const RandomGrammar& grammar, const Words& words, Tokens reply) {
  const bool may_end = NaiveMatcher(grammar, words, reply).is_complete();
  Tokens allowed;
  reply.push_back(0);
  for (Token& token = reply.back(); static_cast<size_t>(token) < words.texts.size(); ++token) {
    if (token == Words::kEndToken ? may_end : NaiveMatcher(grammar, words, reply).can_go_on()) allowed.push_back(token);
  }
  return allowed;
}

// Returns false if the constraint ran out of memory.
bool check_step(TestConstraint& constraint, const Words& words, const Tokens& expected, NaiveMatcher& naive) {
  Tokens allowed;
  const std::string error = error_of([&] { allowed = constraint.allowed(); });
  if (error.ends_with("the grammar's memory")) return false;
  REQUIRE(error == (expected.empty() ? "the vocabulary has no token for what the constraint needs next" : "no error"));
  REQUIRE(allowed == expected);
  REQUIRE(constraint.may_end() == naive.is_complete());
  REQUIRE(constraint.must_end() == naive.is_finished());
  const std::string forced = constraint.forced();
  for (const Token token : forced.empty() ? Tokens{} : expected) {
    const std::string& text = words.texts[static_cast<size_t>(token)];
    REQUIRE((!text.empty() && (text.starts_with(forced) || forced.starts_with(text))));
  }
  return true;
}

TEST_CASE("a random grammar allows what a naive matcher does, with and without an index, and in little memory") {
  const char* const asked = std::getenv("NOFLOAT_TEST_GRAMMARS");
  const unsigned grammars = asked != nullptr ? static_cast<unsigned>(std::atoi(asked)) : 160;
  size_t steps[3]{};
  std::optional<Words> words;
  for (unsigned seed = 0; seed < grammars; ++seed) {
    std::mt19937 random(seed);
    if (seed % 16 == 0) words.emplace(random);
    const RandomGrammar grammar(random, seed % 4 == 0);
    INFO("seed ", seed, "\n", grammar.text);
    std::optional<TestConstraint> constraints[3];
    const auto open = [&](size_t kind) {
      nf_constraint_options options{};
      options.index = kind != 0 ? &*words->index : nullptr;
      options.memory = kind == 2 ? 1024 : 0;
      return error_of([&] { constraints[kind].emplace(*words->tokenizer, grammar.text, options); });
    };
    const std::string error = open(0);
    if (error.find("left recursion") != std::string::npos) continue;
    REQUIRE((error == "no error") == NaiveMatcher(grammar, *words, {}).can_go_on());
    if (!constraints[0]) continue;
    open(1), open(2);

    Tokens reply;
    for (int step = 0; step < 10; ++step) {
      Tokens expected = naively_allowed(grammar, *words, reply);
      NaiveMatcher naive(grammar, *words, reply);
      for (size_t kind = 0; kind < 3; ++kind) {
        if (constraints[kind] && !check_step(*constraints[kind], *words, expected, naive)) constraints[kind].reset();
        if (constraints[kind]) ++steps[kind];
      }
      std::erase(expected, Words::kEndToken);
      if (expected.empty() && reply.empty()) break;
      const bool goes_back = expected.empty() || (!reply.empty() && random() % 8 == 0);
      goes_back ? reply.resize(random() % reply.size()) : reply.push_back(expected[random() % expected.size()]);
      for (std::optional<TestConstraint>& constraint : constraints) {
        if (constraint && goes_back) REQUIRE(constraint->rewind(static_cast<uint32_t>(reply.size())));
        const Status status = constraint && !goes_back ? constraint->advance(reply.back()) : Status{};
        REQUIRE(status.code != Code::kBadArgument);
        if (!status.ok()) constraint.reset();
      }
    }
  }
  CHECK(steps[0] > 3 * grammars);
  CHECK(steps[1] == steps[0]);
  CHECK(steps[2] > steps[0] * 3 / 4);
}

}  // namespace
}  // namespace nf::grammar
