// tokenizer/unigram/unigram_test.cpp: Unigram and its character map, on made-up vocabularies.
#include <doctest/doctest.h>

#include <limits>

#include "testing/files.h"
#include "testing/tokenizer.h"

namespace nf {
namespace {

using UnigramVocab = MadeUpVocabulary;

constexpr Token kUnknown = 0, kSpace = 3, kA = 4, kB = 5;

UnigramVocab letters(const std::map<std::string, std::string>& replacements = {}) {
  UnigramVocab vocabulary = UnigramVocab::unigram({{"▁", -1}, {"a", -2}, {"b", -2}});
  if (!replacements.empty()) vocabulary.character_map = character_map_of(replacements);
  return vocabulary;
}

TEST_CASE("Unigram takes the best sum, not the longest piece, and a tie goes to the longer last piece") {
  UnigramVocab vocabulary = letters();
  const Token ab = vocabulary.add("ab", TokenKind::kNormal, -3);
  const Token ba = vocabulary.add("ba", TokenKind::kNormal, -3);
  vocabulary.add("▁abab", TokenKind::kNormal, -7.000001F);
  const Token long_piece = vocabulary.add(std::string(255, 'b'), TokenKind::kNormal, -9);
  const TestTokenizer tokenizer(vocabulary);
  CHECK(tokenizer.ids("abab") == Tokens{kSpace, ab, ab});
  CHECK(tokenizer.ids("aba") == Tokens{kSpace, kA, ba});
  CHECK(tokenizer.ids(std::string(511, 'b')) == Tokens{kSpace, kB, long_piece, long_piece});
  CHECK(tokenizer.ids("a", {}) == Tokens{1, kSpace, kA, 2});
  CHECK(tokenizer.text(tokenizer.ids(" ab? a", {}), {.whole_text = true}) == "ab a");
}

TEST_CASE("a run of unknown characters is one token, and each costs 10 more than the worst piece") {
  UnigramVocab vocabulary = letters();
  CHECK(TestTokenizer(vocabulary).ids("ax\u4E2Dyb x") == Tokens{kSpace, kA, kUnknown, kB, kSpace, kUnknown});
  vocabulary.ids.erase("unknown_token_id");  // its type shows it too
  vocabulary.add("[PAD]", TokenKind::kUnused, -10000);
  const Token xa = vocabulary.add("xa", TokenKind::kNormal, -20);
  const Token run = vocabulary.add("abbbbbb", TokenKind::kNormal, -1);
  CHECK(TestTokenizer(vocabulary).ids("xabbbbbb") == Tokens{kSpace, kUnknown, run});  // -31 against -32
  vocabulary.scores.back() = -3;
  CHECK(TestTokenizer(vocabulary).ids("xabbbbbb")[1] == xa);
}

TEST_CASE("Unigram's spaces follow the file's keys") {
  UnigramVocab vocabulary = letters();
  CHECK(TestTokenizer(vocabulary).ids("\n a \u3000b▁a ") == Tokens{kSpace, kA, kSpace, kB, kSpace, kA});
  CHECK(TestTokenizer(vocabulary).special_ids("a</s>b") == Tokens{kSpace, kA, 2, kSpace, kB});
  CHECK(TestTokenizer(vocabulary).ids("a b", {.continues = true}) == Tokens{kA, kSpace, kB});
  vocabulary.flags["add_space_prefix"] = false;
  CHECK(TestTokenizer(vocabulary).ids(" a  b") == Tokens{kA, kSpace, kB});
  vocabulary.flags = {{"add_space_prefix", true}};
  CHECK(TestTokenizer(vocabulary).ids(" a  b ") == Tokens{kSpace, kA, kSpace, kSpace, kB, kSpace});
}

TEST_CASE("the character map replaces a short cluster by its shortest key, and a long one by character") {
  const TestTokenizer tokenizer(letters(
      {{"\u00AA", "a"}, {"e\u0301", "b"}, {"\x01", ""}, {"\u2122", "ab"}, {"\uFFFD", " "}, {"\r", "a"}, {"\n", "b"}}));
  CHECK(tokenizer.ids("\u00AA\x01"
                      "e\u0301") == Tokens{kSpace, kA, kB});
  CHECK(tokenizer.ids("\u00AA\u0301") == Tokens{kSpace, kA});
  CHECK(tokenizer.ids("\u00AA\u0301\u0301") == Tokens{kSpace, kA, kUnknown});
  CHECK(tokenizer.ids("\r\n\n") == Tokens{kSpace, kA, kB});
  CHECK(tokenizer.ids("\r\u0301") == Tokens{kSpace, kA, kUnknown});
  CHECK(tokenizer.ids("\U0001F642\u200D\u2122\u0301") == Tokens{kSpace, kUnknown, kA, kB, kUnknown});
  CHECK(tokenizer.ids("a\xFF"
                      "b") == Tokens{kSpace, kA, kSpace, kB});
}

TEST_CASE("the stated sizes hold a word that the map makes 11 times as long, and no map may do more") {
  const TestTokenizer tokenizer(letters({{"x", std::string(11, 'a')}, {"y", std::string(12, 'a')}}));
  for (const size_t size : {1U, 2U, 23U, 86U, 5000U})
    CHECK(tokenizer.ids(std::string(size, 'x')).size() == 11 * size + 1);
  CHECK_ERROR("over 11 times as long", tokenizer.ids("y"));

  const std::string word(1000, 'x');
  std::vector<uint8_t> scratch(100);
  size_t count = 0;
  const Status status = tokenizer.encode(word, {}, scratch, {}, count);
  REQUIRE(status.code == Code::kArenaTooSmall);
  scratch.resize(static_cast<size_t>(status.a));
  CHECK(tokenizer.encode(word, {}, scratch, {}, count).code == Code::kContextFull);
}

TEST_CASE("a Unigram vocabulary that cannot be used is refused") {
  UnigramVocab vocabulary = letters({{"x", "a"}});
  vocabulary.character_map.resize(100);
  CHECK_ERROR("is not a character map", TestTokenizer{vocabulary});
  vocabulary = letters();
  vocabulary.scores.back() = -std::numeric_limits<float>::infinity();
  CHECK_ERROR("the score of token 5", TestTokenizer{vocabulary});
  vocabulary.flags["normalizer.lowercase"] = true;
  CHECK_ERROR("lowercase may change", TestTokenizer{vocabulary});
}

}  // namespace
}  // namespace nf
