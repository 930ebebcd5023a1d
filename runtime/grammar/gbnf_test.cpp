// runtime/grammar/gbnf_test.cpp: what each piece of GBNF means, and what is refused.
#include "runtime/grammar/gbnf.h"

#include <doctest/doctest.h>

#include "testing/files.h"
#include "testing/grammar.h"
#include "testing/outside.h"

namespace nf::grammar {
namespace {

// The 256 bytes, then <think> (256), </think> (257), <|tool|> (258) and the end token (259).
const TestTokenizer& bytes_and_markers() {
  static const TestTokenizer tokenizer = [] {
    MadeUpVocabulary vocabulary = MadeUpVocabulary::bpe();
    vocabulary.add("<think>", TokenKind::kUserDefined);
    vocabulary.add("</think>", TokenKind::kUserDefined);
    vocabulary.add("<|tool|>", TokenKind::kControl);
    vocabulary.ids["eos_token_id"] = static_cast<uint32_t>(vocabulary.add("<|end|>", TokenKind::kControl));
    return TestTokenizer(vocabulary);
  }();
  return tokenizer;
}

void check_language(const std::string& gbnf, std::initializer_list<std::string> good,
                    std::initializer_list<std::string> bad) {
  INFO(gbnf);
  TestConstraint constraint(bytes_and_markers(), gbnf);
  for (const std::string& text : good) CHECK_MESSAGE(constraint.accepts(text), text);
  for (const std::string& text : bad) CHECK_FALSE_MESSAGE(constraint.accepts(text), text);
}

std::string refusal_of(const std::string& gbnf) {
  return error_of([&] { const TestConstraint constraint(bytes_and_markers(), gbnf); });
}

void check_refusal(const std::string& gbnf, int line, int column, const std::string& problem) {
  std::ostringstream expected;
  expected << "line " << line << ", column " << column << " of the grammar: " << problem;
  CHECK(refusal_of(gbnf) == expected.str());
}

TEST_CASE("literals, classes and escapes stand for code points") {
  check_language(R"(root ::= "\x41\xe9\u20AC\U0001F600\t\r\n\\\"\[\]\-é#")", {"Aé€😀\t\r\n\\\"[]-é#"}, {"A"});
  check_language("root ::= [a-cぁ-ゟx-] [^\\]\\n-]", {"b!", "のé", "-x", "x😀"}, {"d!", "a]", "a\n", "a-", "a"});
  check_language("root ::= .", {"a", "\n", "😀", std::string(1, '\0')}, {"", "ab"});
  check_language("root ::= [z-a0] [] \"\" [^]", {"0"}, {"a", "z", "00"});
  check_language(R"(root ::= [^\x00-\U0010FFFF] | [\ud800-\udfff] | [\U00110000-\UFFFFFFFF] | "a")", {"a"}, {"b", ""});
}

TEST_CASE("repeats count, stack and bind to the last item") {
  check_language(R"(root ::= "ab"? "c"+ "d"*)", {"c", "abccd"}, {"ab", "ac", "ababc"});
  check_language(R"(root ::= "a"{2} "b"{ 1 , } "c"{1,2} "d"{0})", {"aabc", "aabbbcc"},
                 {"abc", "aac", "aabccc", "aabcd"});
  check_language(R"(root ::= "a"{2}{2,3}?)", {"", "aaaa", "aaaaaa"}, {"aa", "aaaaa", "aaaaaaaa"});
  check_language(R"(root ::= ("a"* | "b"?){3} ""*)", {"", "aabaa", "bbb"}, {"bbbb", "abab"});
  check_language("root ::= [a-z]{2001,2500}", {std::string(2001, 'a'), std::string(2500, 'a')},
                 {std::string(2000, 'a'), std::string(2501, 'a')});
}

TEST_CASE("a rule ends with its line, but for parentheses and a last bar") {
  const std::string lines[] = {"# a comment \xFF",    "",           "root ::=", "  first-1 | # more",
                               "  (\"b\" # inside",   "   | \"c\"", "  )",      "first-1 ::= \"x\"",
                               "first-1\t::= | \"a\""};
  for (const char* line_end : {"\n", "\r\n", "\r"}) {
    std::string gbnf = "\xEF\xBB\xBF";
    for (const std::string& line : lines) gbnf += line + line_end;
    check_language(gbnf, {"", "a", "b", "c"}, {"x", "bc"});
    check_refusal(gbnf + "é ::= x", 10, 1, "expected the name of a rule");
  }
}

TEST_CASE("a token terminal matches one token, which no text then matches") {
  check_language("root ::= <think> !</think>* </think> .*", {"<think>a b</think>c", "<think><think></think>"},
                 {"<think>a", "<think></think></think>", "<think><|tool|></think>", "<think>é</think>"});
  check_language("root ::= <|tool|> <[97,99-100]> !<[0-119]>", {"<|tool|>ax", "<|tool|>dz"},
                 {"ax", "<|tool|>bx", "<|tool|>aa"});
  check_language("root ::= .*", {"<think>"}, {"<|tool|>"});
}

TEST_CASE("an error in a grammar has a line and a column") {
  check_refusal("root = \"a\"", 1, 6, "expected `::=` after `root`");
  check_refusal("root ::= \"é\" x\n", 1, 14, "there is no rule `x`");
  check_refusal("root ::= \"a\"\n  | \"b\"", 2, 3, "to go on, end the line before with the `|`");
  check_refusal("root ::= \"a", 1, 10, "this `\"` is not closed");
  check_refusal("root ::= [a-", 1, 10, "this `[` is not closed");
  check_refusal("root ::= (a\na ::= \"a\"", 1, 10, "this `(` is not closed");
  check_refusal("root ::= (\"a\"]", 1, 14, "expected `)`");
  check_refusal("root ::= *", 1, 10, "unexpected `*`");
  check_refusal("root ::= [\\d]", 1, 11, "unknown escape `\\d`");
  check_refusal("root ::= \"\\x4\"", 1, 14, "expected a hexadecimal digit");
  check_refusal("root ::= \"\xC3\"", 1, 11, "this is not UTF-8");
  check_refusal("root ::= \"\\ud83d\"", 1, 11, "this is not a character; write one above U+FFFF as U and 8 digits");
  check_refusal("root ::= .{,2}", 1, 12, "expected a number");
  check_refusal("root ::= .{2", 1, 13, "expected `}`");
  check_refusal("root ::= .{3,2}", 1, 11, "this repeat's maximum is below its minimum");
  check_refusal("root ::= <thought>", 1, 10, "the vocabulary has no token `<thought>`");
  check_refusal("root ::= <[260]>", 1, 12, "this token is outside the vocabulary");
  check_refusal("root ::= <[5-4]>", 1, 12, "this range ends before it starts");
  check_refusal("root ::= <|end|>", 1, 10, "a rule cannot match an end token, or part of a character");
  check_refusal("a ::= \"a\"\nroot ::= a root", 2, 1, "no text matches the rule `root`");
  CHECK(refusal_of("") == "the grammar has no rule named `root`");
}

TEST_CASE("left recursion, deep nesting and huge repeats are refused") {
  check_refusal("root ::= root \"a\" | \"a\"", 1, 1, "there is left recursion in the rule `root`");
  check_refusal("root ::= \"(\" a\na ::= \"x\"? (b)+\nb ::= \"y\" | c a\nc ::=", 2, 1,
                "there is left recursion in the rule `a`");
  const auto nested = [](size_t depth) {
    return "root ::= " + std::string(depth, '(') + "." + std::string(depth, ')');
  };
  check_language(nested(kMaxNesting), {"a"}, {""});
  check_refusal(nested(100000), 1, 10 + kMaxNesting, "parentheses nest more than 256 deep");
  CHECK(refusal_of("root ::= .{1000000,4294967294}{1000000}") == "no error");
  std::string tokens = "root ::= <[0-255";
  for (int i = 0; i < 65536; ++i) tokens += ",0-255";
  check_refusal(tokens + "]>", 1, 12 + 6 * 65536, "the grammar names more than 16777216 tokens");
  check_refusal("root ::= .{1000001}", 1, 11, "a repeat can demand at most 1000000 times");
  check_refusal("root ::= .{0,99999999999999999999999}", 1, 14, "this number is above the limit of 4294967294");
}

TEST_CASE("a long chain of rules needs no stack") {
  std::ostringstream gbnf;
  gbnf << "root ::= r0\nr20000 ::= \"a\" |\"\"\n";
  for (int rule = 0; rule < 20000; ++rule) gbnf << 'r' << rule << " ::= r" << rule + 1 << '\n';
  TestConstraint constraint(bytes_and_markers(), gbnf.str());
  CHECK(constraint.accepts(""));
  CHECK(constraint.accepts("a"));
}

TEST_CASE("the grammars that llama.cpp ships constrain" * doctest::skip(lacks_file(kTestData, "grammars/json.gbnf"))) {
  const auto check_file = [](const std::string& name, const std::string& good, const std::string& bad) {
    check_language(read_file(outside_file(kTestData, "grammars/" + name + ".gbnf")), {good}, {bad});
  };
  check_file("arithmetic", "a1+(2*b) = 7\n", "a+ = 7\n");
  check_file("c", "int f(int a){if(a<2){return a;}/* b */return f(a-1)*a;}", "int f(){return;}");
  check_file("chess", "1. e4 e5\n2. Nf3 O-O+\n", "1. e9 e5\n2. Nf3 Nc6\n");
  check_file("english", "It's 5 o'clock.", "café");
  check_file("japanese", "こんにちは 世界。", "hello");
  check_file("json", "{\"a\": [1.5e3, \"\\u00e9\", {}],\n  \"b\": null}", "{\"a\": 01}");
  check_file("json_arr", "[\n1,\n{\"a\": true}]", "[1]");
  check_file("list", "- one\n- two\n", "- one\ntwo\n");
}

}  // namespace
}  // namespace nf::grammar
