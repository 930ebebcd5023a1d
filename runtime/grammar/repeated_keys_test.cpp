// runtime/grammar/repeated_keys_test.cpp: which closing quotes repeat a key.
#include "runtime/grammar/repeated_keys.h"

#include <doctest/doctest.h>

#include "testing/tokenizer.h"

namespace nf {
namespace {

TEST_CASE("a key repeats only within its own object, however the tokens split it") {
  MadeUpVocabulary vocabulary = MadeUpVocabulary::bpe();
  const Token whole_key = vocabulary.add(R"("a":)");
  const Token control = vocabulary.add("[CALL]", TokenKind::kControl);
  const TestTokenizer tokenizer(vocabulary);
  const auto repeats = [&](std::string_view text, Token next = '"') {
    return repeats_key(tokenizer, tokenizer.special_ids(text), next);
  };
  for (const char* text :
       {R"({"a": 1, "a)", R"({"": 1, ")", R"({"a": {"b": [1, {}]}, "c": "}", "a)", R"([{"x": {"é": 1, "é)",
        R"({"a\"": "\\", "a\")", "say \"{\"b\n<call>{\"a\": 1, \"a", R"({"b[CALL]{"a": 1, "a)"}) {
    CHECK_MESSAGE(repeats(text), text);
  }
  for (const char* text : {R"({"a": 1, "b)", R"({"a": 1, "aa)", R"({"a": "a)", R"({"b": "a", "a)", R"({"a": {"a)",
                           R"({"b": {"a": 1}, "a)", R"([{"a": 1}, {"a)", R"({"b": ["a", "a)", R"({"a": 1, "a\)",
                           R"({"a": 1} {"a)", R"("a": 1, "a)", R"({"b": [{"a": 1}, ["a", "a)", R"({"": 1, )"}) {
    CHECK_MESSAGE(!repeats(text), text);
  }
  CHECK(repeats(R"({"a": 1, )", whole_key));
  CHECK(!repeats(R"({"b": 1, )", whole_key));
  CHECK(!repeats(R"({"a": 1, "a)", 'b'));
  CHECK(!repeats(R"({"a": 1, "a)", control));
}

TEST_CASE("only a grammar's first line asks for distinct keys") {
  CHECK(wants_distinct_keys("# distinct keys\nroot ::= \"a\""));
  CHECK(!wants_distinct_keys("root ::= \"a\"\n# distinct keys\n"));
}

}  // namespace
}  // namespace nf
