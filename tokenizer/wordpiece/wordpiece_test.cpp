// tokenizer/wordpiece/wordpiece_test.cpp: WordPiece and BERT's normalizer, on made-up vocabularies.
#include <doctest/doctest.h>

#include "testing/files.h"
#include "testing/tokenizer.h"

namespace nf {
namespace {

using WordPieceVocab = MadeUpVocabulary;

constexpr Token kUnknownPiece = 0;

// Whether the text is exactly these words, once it is normalised.
bool has_words(const std::string& text, const std::vector<std::string>& words,
               const std::map<std::string, bool>& flags = {}) {
  WordPieceVocab vocabulary = WordPieceVocab::wordpiece(words);
  vocabulary.flags = flags;
  const TestTokenizer tokenizer(vocabulary);
  Tokens expected;
  for (const std::string& word : words) expected.push_back(tokenizer.find("▁" + word));
  return tokenizer.ids(text) == expected;
}

TEST_CASE("WordPiece takes the longest piece, and a word that fails is one unknown token") {
  const TestTokenizer tokenizer(WordPieceVocab::wordpiece({"a", "ab", "abcdefgh", "##c", "##bcd", "##d"}));
  CHECK(tokenizer.ids("abcd abcdefghc a") == Tokens{4, 6, 8, 5, 6, 3});
  CHECK(tokenizer.ids("a abce c a") == Tokens{3, kUnknownPiece, kUnknownPiece, 3});
  CHECK(tokenizer.ids(" \n").empty());
  CHECK(tokenizer.ids("", {}) == Tokens{1, 2});
  CHECK(tokenizer.text(tokenizer.ids("Abcd e  a", {}), {.whole_text = true}) == "abcd a");
}

TEST_CASE("a word of over 100 characters is unknown, and needs no scratch") {
  const TestTokenizer tokenizer(WordPieceVocab::wordpiece({"\U00010428", "##\U00010428"}));
  std::string word;
  for (int i = 0; i < 100; ++i) word += "\U00010428\u0301";
  CHECK(tokenizer.ids(word).size() == 100);
  CHECK(tokenizer.ids(word + "\U00010428 \U00010428") == Tokens{kUnknownPiece, 3});
  Tokens tokens(1);
  size_t count = 0;
  check(tokenizer.encode(std::string(100000, 'a'), {.add_special = false}, {}, tokens, count));
  CHECK(tokens == Tokens{kUnknownPiece});
}

TEST_CASE("BERT's words end at white space, punctuation and ideographs, and lose their control characters") {
  using namespace std::string_literals;
  CHECK(has_words("a\tb\u00A0c\u2028d", {"a", "b", "c", "d"}));
  CHECK(has_words("a$b\u00BFc\u4E2D\u6587d", {"a", "$", "b", "\u00BF", "c", "\u4E2D", "\u6587", "d"}));
  CHECK(has_words("a\0b\vc\u200Dd\uFFFD\xFFg\uE000h"s, {"abcdgh"}));
  CHECK(has_words("a\U0001F642\u20ACb", {"a\U0001F642\u20ACb"}));
}

TEST_CASE("case and accents go as the file's keys say") {
  const std::string text = "\u00C9\u03A3\u0130\u0100\u0101";
  CHECK(has_words(text, {"e\u03C3iaa"}));
  CHECK(has_words(text, {text}, {{"normalizer.lowercase", false}}));
  CHECK(has_words(text, {"\u00E9\u03C3i\u0307\u0101\u0101"}, {{"normalizer.strip_accents", false}}));
  CHECK(has_words(text, {"E\u03A3IAa"}, {{"normalizer.lowercase", false}, {"normalizer.strip_accents", true}}));
}

TEST_CASE("a file that does not state its case is cased if it has capitals") {
  CHECK(has_words("A Z \u00E9", {"A", "Z", "\u00E9"}));
  CHECK_FALSE(has_words("A Z", {"A", "Z"}, {{"normalizer.lowercase", true}}));
}

TEST_CASE("stripping accents decomposes the text as NFD does") {
  CHECK(has_words("\uD55C\uAC00", {"\u1112\u1161\u11AB\u1100\u1161"}));
  CHECK(has_words("a\u2260b\uF900", {"a", "=", "b", "\u8C48"}));
  CHECK(has_words("a\U0001D16D\u0301\U0001D165", {"a\U0001D165\U0001D16D"}));
  CHECK(has_words("a\U0001D16D\u034F\U0001D165", {"a\U0001D16D\U0001D165"}));
}

TEST_CASE("a space mark or a special token's text inside a word is ordinary text") {
  const TestTokenizer tokenizer(WordPieceVocab::wordpiece({"a", "b", "[", "]", "sep"}));
  CHECK(tokenizer.ids("a▁b") == Tokens{kUnknownPiece});
  CHECK(tokenizer.ids("a[SEP]b") == Tokens{3, 5, 7, 6, 4});
  CHECK(tokenizer.special_ids("a[SEP]b") == Tokens{3, 2, 4});
  CHECK(TestTokenizer(WordPieceVocab::wordpiece({"a", "##▁", "b", "##b"})).ids("a▁b") == Tokens{3, 4, 6});
}

TEST_CASE("a WordPiece vocabulary that cannot be used is refused") {
  WordPieceVocab vocabulary = WordPieceVocab::wordpiece({std::string(253, 'a')});
  CHECK_ERROR("longer than 255", TestTokenizer{vocabulary});
  vocabulary = WordPieceVocab::wordpiece({});
  vocabulary.flags["remove_extra_whitespaces"] = true;
  CHECK_ERROR("remove_extra_whitespaces may change", TestTokenizer{vocabulary});
  vocabulary.ids.erase("unknown_token_id");
  CHECK_ERROR("no id for its unknown token", TestTokenizer{vocabulary});
}

}  // namespace
}  // namespace nf
