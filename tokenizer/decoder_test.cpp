// tokenizer/decoder_test.cpp: decoding, whole and streamed.
#include "tokenizer/decoder.h"

#include <doctest/doctest.h>

#include "testing/files.h"
#include "testing/tokenizer.h"

namespace nf {
namespace {

// What each token gives out, and then what is left, joined by bars.
std::string streamed(const Tokenizer& tokenizer, const Tokens& tokens) {
  Decoder decoder(tokenizer);
  std::string result;
  for (const Token token : tokens) {
    check(decoder.push(token, [&](Text part) { result += view(part); }));
    result += '|';
  }
  return result.append(view(decoder.finish()));
}

TEST_CASE("streaming holds back the start of a character, and nothing else") {
  for (const MadeUpVocabulary& vocabulary : {MadeUpVocabulary::bpe(), MadeUpVocabulary::sentencepiece()}) {
    const TestTokenizer tokenizer(vocabulary);
    CHECK(streamed(tokenizer, {'a', 0xE6, 0xAD, 0xAA}) == "a|||歪|");
    CHECK(streamed(tokenizer, {0xF0, 0x9F, 0x98, 0x80, 0xE6, 0xAD}) == "|||😀|||\xE6\xAD");
    CHECK(streamed(tokenizer, {0xE6, 'x', 0xFF, 0x80}) == "|\xE6x|\xFF|\x80|");
  }
}

TEST_CASE("a token longer than the decoder's buffer comes out in whole characters") {
  MadeUpVocabulary vocabulary = MadeUpVocabulary::sentencepiece();
  std::string text;
  for (int i = 0; i < 100; ++i) text += "歪";
  const Token token = vocabulary.add(text);
  const TestTokenizer tokenizer(vocabulary);
  std::string result;
  check(Decoder(tokenizer).push(token, [&](Text part) {
    CHECK(part.size() % 3 == 0);
    result += view(part);
  }));
  CHECK(result == text);
}

TEST_CASE("decoding tidies nothing, and prints each kind of token as it should") {
  MadeUpVocabulary vocabulary = MadeUpVocabulary::bpe();
  const Tokens tokens = {'o',
                         vocabulary.merge(" ", "!"),
                         vocabulary.add("<c>", TokenKind::kControl),
                         vocabulary.add("Ġé", TokenKind::kUserDefined),
                         vocabulary.add("[PAD1]", TokenKind::kUnused),
                         vocabulary.add("")};
  const TestTokenizer tokenizer(vocabulary);
  CHECK(tokenizer.text(tokens, {.whole_text = true}) == "o !Ġé");
  CHECK(tokenizer.text(tokens, {.show_special = true}) == "o !<c>Ġé");
  CHECK_ERROR("id 261 is outside", tokenizer.text({261}));
  CHECK_ERROR("id -1 is outside", tokenizer.text({-1}));
}

TEST_CASE("only a whole text loses the space that encoding put in front") {
  MadeUpVocabulary vocabulary = MadeUpVocabulary::sentencepiece();
  vocabulary.flags.clear();
  const Token bos = vocabulary.add("<s>", TokenKind::kControl);
  const Token word = vocabulary.add("▁a");
  const TestTokenizer tokenizer(vocabulary);
  CHECK(tokenizer.text({bos, word, word}) == " a a");
  CHECK(tokenizer.text({bos, word, word}, {.whole_text = true}) == "a a");
}

}  // namespace
}  // namespace nf
