// tokenizer/framing_test.cpp: the special tokens, token types and truncation of an encoder's input.
#include <doctest/doctest.h>

#include "testing/files.h"
#include "testing/tokenizer.h"

namespace nf {
namespace {

using FramedVocab = MadeUpVocabulary;

// The tokens' texts, with a bar where type 1 starts.
std::string framed(const FramedVocab& vocabulary, const std::vector<Text>& texts, size_t limit = 64,
                   const FrameOptions& options = {}) {
  const TestTokenizer tokenizer(vocabulary);
  std::vector<uint8_t> scratch(4096);
  Tokens tokens(limit);
  Framed result;
  check(tokenizer.frame(texts, options, scratch, tokens, result));
  std::string shown;
  for (size_t i = 0; i < result.count; ++i) {
    shown.append(i == result.second_start ? "|" : "").append(tokenizer.text({tokens[i]}, {.show_special = true}));
  }
  return shown;
}

FramedVocab bert() { return FramedVocab::wordpiece({"a", "##b", "##c", "##d", "##e"}); }

FramedVocab roberta() {
  FramedVocab vocabulary = FramedVocab::bpe("roberta-bpe");
  vocabulary.ids["bos_token_id"] = static_cast<uint32_t>(vocabulary.add("<s>", TokenKind::kControl));
  vocabulary.ids["eos_token_id"] = static_cast<uint32_t>(vocabulary.add("</s>", TokenKind::kControl));
  vocabulary.add("<mask>", TokenKind::kControl);
  vocabulary.flags = {{"add_bos_token", true}, {"add_eos_token", true}};
  return vocabulary;
}

TEST_CASE("each kind of vocabulary frames a text and a pair in its own way") {
  CHECK(framed(bert(), {"ab"}) == "[CLS] ab[SEP]");
  CHECK(framed(bert(), {"ab", "ac"}) == "[CLS] ab[SEP]| ac[SEP]");
  CHECK(framed(bert(), {"", ""}) == "[CLS][SEP]|[SEP]");
  CHECK(framed(roberta(), {"ab", "c"}) == "<s>ab</s></s>c</s>");
  CHECK(framed(FramedVocab::unigram({{"▁a", -1}}), {"a", "a"}) == "<s> a</s></s> a</s>");
  CHECK(framed(FramedVocab::bpe(), {"ab"}) == "ab");

  FramedVocab one_type = bert(), one_separator = roberta();
  one_type.ids["token_type_count"] = 1;
  one_separator.flags["add_sep_token"] = false;
  CHECK(framed(one_type, {"a", "a"}) == "[CLS] a[SEP] a[SEP]");
  CHECK(framed(one_separator, {"a", "b"}) == "<s>a</s>b</s>");
}

TEST_CASE("RoBERTa ends every text, and its mask takes the space before it") {
  CHECK(TestTokenizer(roberta()).ids("a", {}) == Tokens{256, 'a', 257});
  CHECK(framed(roberta(), {"a <mask> b"}, 64, {.parse_special = true}) == "<s>a<mask> b</s>");
}

TEST_CASE("an input past its limit is an error that gives both lengths") {
  CHECK(framed(bert(), {"abc"}, 5) == "[CLS] abc[SEP]");
  CHECK_ERROR("the text has 5 tokens, and the limit is 4", framed(bert(), {"abc"}, 4));
  CHECK_ERROR("the pair of texts has 7 tokens, and the limit is 0", framed(bert(), {"abc", "a"}, 0));
  CHECK_ERROR("the limit is 2", framed(bert(), {"abc", "a"}, 2, {.truncate = true}));
  CHECK_ERROR("one text or a pair", framed(bert(), {}));
}

TEST_CASE("truncation keeps the special tokens, and cuts the longer text first") {
  const auto cut = [](const std::vector<Text>& texts, size_t limit) {
    return framed(bert(), texts, limit, {.truncate = true});
  };
  CHECK(cut({"abcde"}, 4) == "[CLS] ab[SEP]");
  CHECK(cut({"ab", "aedcb"}, 8) == "[CLS] ab[SEP]| aed[SEP]");
  CHECK(cut({"abcde", "a"}, 8) == "[CLS] abcd[SEP]| a[SEP]");
  CHECK(cut({"abcde", "aedc"}, 8) == "[CLS] abc[SEP]| ae[SEP]");
  CHECK(cut({"abcd", "aedc"}, 8) == "[CLS] ab[SEP]| aed[SEP]");
  CHECK(cut({"abcd", "aedc"}, 3) == "[CLS][SEP]|[SEP]");
}

}  // namespace
}  // namespace nf
