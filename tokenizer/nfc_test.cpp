// tokenizer/nfc_test.cpp: the normal form, and the encoding of a text through it.
#include "tokenizer/nfc.h"

#include <doctest/doctest.h>

#include "testing/files.h"
#include "testing/tokenizer.h"

namespace nf::tokenizer {
namespace {

std::string nfc(const std::string& text) {
  std::string out(3 * text.size(), '\0');
  std::vector<uint32_t> work(3 * text.size());
  Pacer pacer({});
  const NfcResult result = to_nfc(text, out, work, pacer);
  REQUIRE(result.unfit_bytes == 0);
  out.resize(result.size);
  CHECK(result.differs == (out != text));
  return out;
}

MadeUpVocabulary normalising_vocabulary() {
  MadeUpVocabulary vocabulary = MadeUpVocabulary::bpe("qwen2");
  vocabulary.flags["normalizer.nfc"] = true;
  return vocabulary;
}

TEST_CASE("NFC orders marks, composes what it may, and decomposes what it must") {
  CHECK(nfc("cafe\u0301 caf\u00E9") == "caf\u00E9 caf\u00E9");
  CHECK(nfc("\u00EA\u0323") == "\u1EC7");
  CHECK(nfc("q\u0307\u0323") == "q\u0323\u0307");
  CHECK(nfc("a\u0305\u0301") == "a\u0305\u0301");  // a mark of the same class stands between them
  CHECK(nfc("\u212B\uF900\u09DF") == "\u00C5\u8C48\u09AF\u09BC");
  CHECK(nfc("\u1112\u1161\u11AB\uD558\u11AB\uD55C\u11AB") == "\uD55C\uD55C\uD55C\u11AB");
  CHECK(nfc("\u0344\u0316") == "\u0316\u0308\u0301");
  CHECK(nfc("\U0001D160") == "\U0001D158\U0001D165\U0001D16E");
  CHECK(nfc("\xFF\u0301\xE6\xAD") == "\xFF\u0301\xE6\xAD");
}

TEST_CASE("a file that asks for NFC gets it, between its special tokens") {
  MadeUpVocabulary vocabulary = normalising_vocabulary();
  const Token accented = vocabulary.merge("\xC3", "\xA9");
  const Token tag = vocabulary.add("<b>", TokenKind::kUserDefined);
  CHECK(TestTokenizer(vocabulary).ids("e\u0301<b>\u0338e\u0301") == Tokens{accented, tag, 0xCC, 0xB8, accented});
  CHECK(TestTokenizer(vocabulary).ids("\U0001D160").size() == 12);
  vocabulary.tokens[0xA8] = "unrelated";
  CHECK_ERROR("is 168, in the normalised text from offset 3", TestTokenizer(vocabulary).ids("<b>e\u0300"));
  vocabulary.flags["normalizer.nfc"] = false;
  CHECK(TestTokenizer(vocabulary).ids("e\u0301") == Tokens{'e', 0xCC, 0x81});
}

TEST_CASE("scratch that is too small for NFC is an error that asks for more, until the ids come") {
  const TestTokenizer tokenizer(normalising_vocabulary());
  std::string text;
  for (int i = 0; i < 300; ++i) text += "some long e\u0301te\u0301 ";
  for (int i = 0; i < 500; ++i) text += "\u0344";
  Tokens tokens(static_cast<size_t>(tokenizer.max_tokens(text.size())));
  std::vector<uint8_t> scratch;
  size_t count = 0;
  for (Status status; !(status = tokenizer.encode(text, {}, scratch, tokens, count)).ok();) {
    REQUIRE(status.code == Code::kArenaTooSmall);
    REQUIRE(status.a > scratch.size());
    scratch.resize(static_cast<size_t>(status.a));
  }
  tokens.resize(count);
  CHECK(tokenizer.text(tokens) == nfc(text));
}

}  // namespace
}  // namespace nf::tokenizer
