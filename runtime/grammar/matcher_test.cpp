// runtime/grammar/matcher_test.cpp: ends, going back, forced text, lazy starts, choices and the limits at run time.
#include <doctest/doctest.h>

#include <cstdio>
#include <functional>

#include "runtime/grammar/choices.h"
#include "testing/files.h"
#include "testing/grammar.h"
#include "testing/outside.h"

namespace nf::grammar {
namespace {

// The 256 bytes, and a few more.
struct Fixture {
  MadeUpVocabulary vocabulary = MadeUpVocabulary::bpe();
  Token on = vocabulary.merge("o", "n");
  Token of = vocabulary.merge("o", "f");
  Token off = vocabulary.merge("of", "f");
  Token straddling = vocabulary.merge(">", "o");
  Token very_long = vocabulary.add(std::string(300, 'a'));
  Token open = vocabulary.add("[THINK]", TokenKind::kControl);
  Token close = vocabulary.add("[/THINK]", TokenKind::kControl);
  Token end = static_cast<Token>(vocabulary.ids["eos_token_id"] =
                                     static_cast<uint32_t>(vocabulary.add("<|end|>", TokenKind::kControl)));
  TestTokenizer tokenizer{vocabulary};
  TestIndex index{tokenizer};

  nf_constraint_options options(const char* start_after = nullptr, const char* opening = nullptr) const {
    nf_constraint_options made{};
    made.start_after = start_after;
    made.opening = opening;
    made.index = &index;
    return made;
  }
};

bool has_token(const Tokens& tokens, Token token) { return std::ranges::binary_search(tokens, token); }

TEST_CASE_FIXTURE(Fixture, "an end token is allowed only where the grammar accepts, and nothing else follows it") {
  TestConstraint constraint(tokenizer, R"(root ::= "o" "n"? | "off")", options());
  CHECK(constraint.allowed() == Tokens{'o', on, of, off});
  CHECK(error_of([&] { check(constraint.advance(end)); }) == "the constraint does not allow the token 263 here");
  CHECK(constraint.advance(-1).code == Code::kBadArgument);
  REQUIRE(constraint.takes("o"));
  CHECK(constraint.allowed() == Tokens{'f', 'n', end});
  CHECK_FALSE(constraint.must_end());
  check(constraint.advance(end));
  CHECK(constraint.must_end());
  CHECK(constraint.allowed() == Tokens{end});
}

TEST_CASE_FIXTURE(Fixture, "a reply is whole UTF-8, with no overlong form, surrogate or control token") {
  TestConstraint constraint(tokenizer, "root ::= .*", options());
  const Tokens first = constraint.allowed();
  for (const Token token : {0x80, 0xBF, 0xC0, 0xC1, 0xF5, open}) CHECK_FALSE(has_token(first, token));
  for (const Token token : {0x00, 0xC2, 0xF4, very_long, end}) CHECK(has_token(first, token));
  for (const auto& [lead, low, high] :
       {std::tuple{0xE0, 0xA0, 0xBF}, {0xED, 0x80, 0x9F}, {0xF0, 0x90, 0xBF}, {0xF4, 0x80, 0x8F}}) {
    constraint.reset();
    check(constraint.advance(lead));
    const Tokens next = constraint.allowed();
    CHECK((next.front() == low && next.back() == high && next.size() == static_cast<size_t>(high - low + 1)));
  }
}

TEST_CASE_FIXTURE(Fixture, "a reply can go back 16 tokens from its furthest, though its states have moved") {
  nf_constraint_options little = options();
  little.memory = 2048;
  TestConstraint constraint(tokenizer, "root ::= [b-z]{100}", little);
  REQUIRE(constraint.takes(std::string(100, 'x')));
  CHECK_FALSE(constraint.rewind(101));
  CHECK(constraint.rewind(90));
  CHECK_FALSE(constraint.rewind(83));
  REQUIRE(constraint.rewind(84));
  REQUIRE(constraint.takes(std::string(14, 'x')));
  CHECK((has_token(constraint.allowed(), of) && !has_token(constraint.allowed(), off)));
  CHECK(constraint.accepts(std::string(100, 'x')));
}

TEST_CASE_FIXTURE(Fixture, "a long token is allowed exactly while a repeat has room for it") {
  TestConstraint constraint(tokenizer, "root ::= [^!]{2,310} \"!\"", options());
  for (int size = 0; size <= 310; ++size) {
    const Tokens allowed = constraint.allowed();
    REQUIRE(has_token(allowed, very_long) == (size <= 10));
    REQUIRE(has_token(allowed, off) == (size <= 307));
    REQUIRE(has_token(allowed, '!') == (size >= 2));
    REQUIRE(constraint.takes("x") == (size < 310));
  }
}

TEST_CASE_FIXTURE(Fixture, "the forced text runs to the next choice, or to where the reply may end") {
  TestConstraint constraint(tokenizer, R"(root ::= "off€😀" ("on" | "é") ": " "!"?)", options());
  CHECK(constraint.forced() == "off€😀");
  Token draft[3];
  REQUIRE(constraint.forced_tokens(draft) == 3);
  CHECK(Tokens(draft, draft + 3) == Tokens{off, 0xE2, 0x82});
  REQUIRE(constraint.takes("off\xE2"));
  CHECK(constraint.forced() == "\x82\xAC😀");
  REQUIRE(constraint.takes("\x82\xAC😀"));
  CHECK(constraint.forced_tokens(draft) == 0);
  REQUIRE(constraint.takes("\xC3"));
  CHECK(constraint.forced() == "\xA9: ");
}

TEST_CASE_FIXTURE(Fixture, "a lazy grammar begins after the first marker, however the text overlaps it") {
  for (const std::string marker : {"aab", "abab", "éaé"}) {
    TestConstraint constraint(tokenizer, R"(root ::= "b"?)", options(marker.c_str()));
    for (int code = 1; code < 2187; ++code) {
      std::string text;
      for (int rest = code; rest > 1; rest /= 3) text += rest % 3 == 0 ? "a" : (rest % 3 == 1 ? "b" : "é");
      const size_t at = text.find(marker);
      const std::string answer = at != std::string::npos ? text.substr(at + marker.size()) : "none";
      REQUIRE_MESSAGE(constraint.accepts(text) == (answer.empty() || answer == "b"), text);
    }
  }
}

TEST_CASE_FIXTURE(Fixture, "a model may reason before its answer, and must then give one") {
  const std::string gbnf = R"(root ::= "on" | "off")";
  nf_constraint_options lazy = options("</think>", "<think>");
  lazy.start_gap = 2;
  TestConstraint text(tokenizer, gbnf, lazy);
  for (const char* good : {"on", "<think>off?</think>on", "<think></think>\n\noff"}) CHECK(text.accepts(good));
  for (const char* bad : {"<think>on", "hm</think>on", "<think></think>\n\n\non", " on"})
    CHECK_FALSE(text.accepts(bad));
  text.reset();
  REQUIRE(text.takes("<think></think"));
  check(text.advance(straddling));
  CHECK(text.allowed() == Tokens{'f', 'n'});

  TestConstraint tokens(tokenizer, gbnf, options("[/THINK]", "[THINK]"));
  CHECK(tokens.allowed() == Tokens{'o', on, of, off, open});
  CHECK(tokens.accepts("[THINK]é[/THINK]off"));
  CHECK_FALSE(tokens.accepts("[THINK]a[THINK][/THINK]off"));

  lazy = options("<call>");
  lazy.start_optional = 1;
  TestConstraint optional(tokenizer, gbnf, lazy);
  for (const char* good : {"", "no <call", "so <call>on"}) CHECK(optional.accepts(good));
  for (const char* bad : {"<call>", "<call>on and"}) CHECK_FALSE(optional.accepts(bad));
}

TEST_CASE_FIXTURE(Fixture, "a token that repeats a key is struck from the last mask, and from no later one") {
  const std::string text = R"({"a": 1, "a)";
  const Tokens reply = tokenizer.ids(text);
  CHECK_FALSE(TestConstraint(tokenizer, "root ::= .*").strike(reply, '"'));
  TestConstraint constraint(tokenizer, "# distinct keys\nroot ::= .*");
  REQUIRE(constraint.takes(text));
  Span<const uint32_t> bits;
  check(constraint.mask(bits));
  CHECK_FALSE(constraint.strike(reply, 'b'));
  CHECK(constraint.strike(reply, '"'));
  CHECK((has_bit(bits, 'b') && !has_bit(bits, '"')));
  REQUIRE(constraint.takes("b"));
  CHECK(has_token(constraint.allowed(), '"'));
}

TEST_CASE_FIXTURE(Fixture, "options that cannot work are refused") {
  const auto refusal = [&](const nf_constraint_options& given) {
    return error_of([&] { const TestConstraint constraint(tokenizer, "root ::= .", given); });
  };
  CHECK(refusal(options(nullptr, "<think>")) == "`opening`, `start_gap` and `start_optional` need `start_after`");
  CHECK(refusal(options("\xFF")) == "`start_after` must be UTF-8 of at most 64 bytes");
  CHECK(refusal(options("<|end|>")) == "`start_after` is a token that ends generation");
  const Fixture other;
  CHECK(refusal(other.options()) == "the token index is not open, or is another model's");
}

TEST_CASE_FIXTURE(Fixture, "both forms of a list of choices allow the same tokens") {
  const char* const list[] = {"off", "on", "o", "oné", "on", ""};
  nf_constraint_options compiled = options();
  compiled.choices = list, compiled.choice_count = std::size(list);
  TestConstraint general(tokenizer, "", compiled);
  Choices bare;
  uint8_t memory[256];
  Arena arena(memory, sizeof memory);
  bare.plan(tokenizer, tokenizer.size(), arena);
  check(bare.open(list));
  size_t replies = 0;
  const std::function<void()> explore = [&] {
    REQUIRE(allowed_tokens(bare) == general.allowed());
    REQUIRE(bare.must_end() == general.must_end());
    for (const Token token : general.allowed()) {
      if (token == end) {
        ++replies;
        continue;
      }
      check(bare.advance(token)), check(general.advance(token));
      explore();
      REQUIRE((bare.rewind(bare.size() - 1) && general.rewind(general.size() - 1)));
    }
  };
  explore();
  CHECK(replies == 9);  // "off" has three spellings, and "on" and "oné" have two
  const char* const broken[] = {"a", "\xC3"};
  CHECK(error_of([&] { check(bare.open(broken)); }) == "choice 2 is not UTF-8 text");
  CHECK(error_of([&] { check(bare.open({})); }) == "there are no choices");
}

TEST_CASE_FIXTURE(Fixture, "ambiguity and right recursion take little memory") {
  const auto accepts = [&](const std::string& gbnf, const std::string& text) {
    return TestConstraint(tokenizer, gbnf, options()).accepts(text);
  };
  CHECK(accepts(R"x(root ::= "[" root "]" | "[" root ")" | "[" root "]" | "x")x",
                std::string(200, '[') + "x" + std::string(100, ']') + std::string(100, ')')));
  CHECK(accepts(R"(root ::= ("b" | "bb" | "b"+){0,2000})", std::string(5000, 'b')));
  CHECK(accepts(R"(root ::= ([b-z]{1,20} " "?){1,250})", std::string(5000, 'b')));
  CHECK(accepts(R"(root ::= "b" root | "b")", std::string(5000, 'b')));
  std::string optionals = "root ::= ";
  for (int i = 0; i < 200; ++i) optionals += "\"b\"? ";
  CHECK(accepts(optionals, std::string(200, 'b')));
}

TEST_CASE_FIXTURE(Fixture, "a reply that outgrows the memory is an error, and changes nothing") {
  nf_constraint_options little = options();
  little.memory = 4096;
  TestConstraint constraint(tokenizer, R"(root ::= "[" root "]" | "x")", little);
  CHECK(error_of([&] { constraint.takes(std::string(1000, '[')); }) ==
        "the reply nests too deeply, or can be read in too many ways, for the grammar's memory");
  REQUIRE(constraint.rewind(constraint.size() - 8));
  CHECK(constraint.size() > 40);
  CHECK(constraint.accepts("[[x]]"));
}

TEST_CASE("the index of a real vocabulary changes no mask" *
          doctest::skip(lacks_file(kTestData, "vocab/ggml-vocab-llama-spm.gguf"))) {
  const TestTokenizer tokenizer(read_file(outside_file(kTestData, "vocab/ggml-vocab-llama-spm.gguf")));
  const TestIndex index(tokenizer);
  nf_constraint_options indexed{};
  indexed.index = &index;
  const std::string gbnf = R"(root ::= "\"" ([^"\\\n] | "\\" .){2,20} "\" " [a-z]{1,5} [0-9] [ A-Za-z]* [^<]*)";
  TestConstraint quick(tokenizer, gbnf, indexed), plain(tokenizer, gbnf);
  for (const char* part : {"", "\"", "a \xF0\x9F", "\x98\x80 ", "longer text", "\" ", "ab", "1"}) {
    REQUIRE((quick.takes(part) && plain.takes(part)));
    CHECK((quick.allowed() == plain.allowed()));
  }
}

TEST_CASE("the index changes no mask for a run of any alphabet, or of one that lacks a character") {
  MadeUpVocabulary vocabulary = MadeUpVocabulary::sentencepiece();
  const std::vector<std::string> characters{"a", "Z", "\xE2\x96\x81", "7",        "_", ".", "-",
                                            "/", "é", "一",           "\xC2\xA0", "\""};
  for (const std::string& first : characters) {
    for (const std::string& second : characters) {
      for (const char* rest : {"", "a", "aaa"}) vocabulary.add(first + second + rest);
    }
  }
  const TestTokenizer tokenizer(vocabulary);
  const TestIndex index(tokenizer);
  nf_constraint_options indexed{};
  indexed.index = &index;
  for (uint32_t slice = 0; slice < kAlphabets; ++slice) {
    for (const uint32_t lacking : {0U, 1U}) {
      std::string gbnf = "root ::= [x";
      for (const Range range : alphabet(slice)) {
        char text[32];
        std::snprintf(text, sizeof text, "\\U%08X-\\U%08X", range.first + lacking, range.last);
        gbnf += text;
      }
      for (const char* rest : {"]*", "]{0,3}", "]{0,2} \"/\" .*", "]{2} [a-z]"}) {
        INFO(gbnf, std::string(rest));
        CHECK(TestConstraint(tokenizer, gbnf + rest, indexed).allowed() ==
              TestConstraint(tokenizer, gbnf + rest).allowed());
      }
    }
  }
}

}  // namespace
}  // namespace nf::grammar
