// tokenizer/vocabulary_test.cpp: what loading accepts, refuses and finds out.
#include <doctest/doctest.h>

#include "host/files_testing.h"
#include "tokenizer/tokenizer_testing.h"

namespace nf {
namespace {

using Vocab = MadeUpVocabulary;

TEST_CASE("generation ends on the whole set, found by id and by text") {
  Vocab vocabulary = Vocab::bpe();
  const Token eos = vocabulary.add("<stop>", TokenKind::kControl);
  const Token turn = vocabulary.add("<over>", TokenKind::kControl);
  const Token mistyped = vocabulary.add("<|im_end|>");
  const Token repository = vocabulary.add("<reponame>", TokenKind::kUserDefined);
  const Token prefix = vocabulary.add("<fim_prefix>", TokenKind::kUserDefined);
  const Token end = vocabulary.add("<|end|>", TokenKind::kControl);
  vocabulary.ids = {{"eos_token_id", eos}, {"eot_token_id", turn}};
  const TestTokenizer tokenizer(vocabulary);
  Tokens ends;
  for (Token token = -1; token < 300; ++token) {
    if (tokenizer.ends_generation(token)) ends.push_back(token);
  }
  CHECK(ends == Tokens{eos, turn, mistyped, repository, end});
  CHECK(tokenizer.is_control(prefix));
  CHECK(tokenizer.special_ids("<|im_end|>") == Tokens{mistyped});
  CHECK(tokenizer.ids("<reponame>").size() == 10);

  vocabulary.add("<|return|>");
  vocabulary.add("<|call|>");
  CHECK_FALSE(TestTokenizer(vocabulary).ends_generation(end));
}

TEST_CASE("an id outside the vocabulary leaves the default") {
  Vocab vocabulary = Vocab::sentencepiece();
  vocabulary.ids = {{"bos_token_id", UINT32_MAX}, {"eos_token_id", 256}};
  CHECK(TestTokenizer(vocabulary).bos() == 1);
  CHECK(TestTokenizer(vocabulary).eos() == 2);
  CHECK(TestTokenizer(Vocab::bpe("glm4")).bos() == kNoToken);
  CHECK(TestTokenizer(Vocab::bpe("llama3")).ids("a", {}) == Tokens{11, 'a'});
}

TEST_CASE("a vocabulary that cannot be used is refused with the reason") {
  const auto load_changed = [](auto change) {
    Vocab vocabulary = Vocab::bpe("glm4");
    change(vocabulary);
    return TestTokenizer(vocabulary).size();
  };
  CHECK_ERROR("rule tekken is not", TestTokenizer(Vocab::bpe("tekken")));
  CHECK_ERROR("model bert is not", load_changed([](Vocab& v) { v.texts["tokenizer.ggml.model"] = "bert"; }));
  CHECK_ERROR("tokenizer.ggml.model is missing", load_changed([](Vocab& v) { v.texts.clear(); }));
  CHECK_ERROR("is empty", load_changed([](Vocab& v) { v.tokens.clear(); }));
  CHECK_ERROR("token_type should have", load_changed([](Vocab& v) { v.kinds.pop_back(); }));
  CHECK_ERROR("token 256 repeats the text a", load_changed([](Vocab& v) { v.add("a"); }));
  CHECK_ERROR("longer than 4096", load_changed([](Vocab& v) { v.add(std::string(4097, 'a')); }));
  CHECK_ERROR("has no id", load_changed([](Vocab& v) { v.flags["add_bos_token"] = true; }));
  CHECK(Tokenizer().load({}).code == Code::kBadArgument);
}

TEST_CASE("512 tokens need under 6 KB") {
  Vocab vocabulary = Vocab::sentencepiece();
  while (vocabulary.tokens.size() < 512) vocabulary.add(std::to_string(vocabulary.tokens.size()));
  CHECK(TestTokenizer(vocabulary).arena_bytes() < 6000);
}

}  // namespace
}  // namespace nf
