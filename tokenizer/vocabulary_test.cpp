// tokenizer/vocabulary_test.cpp: what loading accepts, refuses and finds out.
#include <doctest/doctest.h>

#include "testing/files.h"
#include "testing/tokenizer.h"

namespace nf {
namespace {

using Vocab = MadeUpVocabulary;

Tokens ends_of(const Vocab& vocabulary) {
  const TestTokenizer tokenizer(vocabulary);
  Tokens ends;
  for (Token token = -1; token < 300; ++token) {
    if (tokenizer.ends_generation(token)) ends.push_back(token);
  }
  return ends;
}

TEST_CASE("generation ends on the whole set, found by id and by text") {
  Vocab vocabulary = Vocab::bpe();
  const Token eos = vocabulary.add("<stop>", TokenKind::kControl);
  const Token turn = vocabulary.add("<over>", TokenKind::kControl);
  const Token listed = vocabulary.add("<done>", TokenKind::kControl);
  vocabulary.add("<|repo_name|>");
  const Token repository = vocabulary.add("<reponame>", TokenKind::kControl);
  const Token end = vocabulary.add("<|end|>", TokenKind::kControl);
  vocabulary.ids = {{"eos_token_id", eos}, {"eot_token_id", turn}};
  vocabulary.lists["eos_token_ids"] = {-1, listed, 1000};
  CHECK(ends_of(vocabulary) == Tokens{eos, turn, listed, repository, end});

  vocabulary.add("<|return|>", TokenKind::kControl);
  vocabulary.add("<|call|>", TokenKind::kControl);
  CHECK_FALSE(TestTokenizer(vocabulary).ends_generation(end));
}

TEST_CASE("a known spelling is text, unless the file's ids, types or chat template make it a marker") {
  for (const std::string text : {"</s>", "<eos>", "[EOS]", "<|im_end|>", "[PAD]", "<REPO>", "<|file_sep|>", "<PRE>"}) {
    for (const TokenKind kind : {TokenKind::kNormal, TokenKind::kUserDefined}) {
      INFO(text);
      Vocab vocabulary = Vocab::bpe();
      const Token token = vocabulary.add(text, kind);
      CHECK(ends_of(vocabulary).empty());
      CHECK(TestTokenizer(vocabulary).text({token}) == text);
      CHECK((TestTokenizer(vocabulary).ids(text) == Tokens{token}) == (kind == TokenKind::kUserDefined));
      if (text == "<PRE>") continue;

      Vocab by_id = vocabulary, by_type = vocabulary, by_template = vocabulary;
      by_id.ids["padding_token_id"] = static_cast<uint32_t>(token);
      by_type.kinds.back() = TokenKind::kControl;
      by_template.texts["tokenizer.chat_template"] = "{{ content + '" + text + "' }}";
      for (const Vocab& marked : {by_id, by_type, by_template}) {
        CHECK(ends_of(marked) == Tokens{token});
        CHECK(TestTokenizer(marked).is_control(token));
      }
    }
  }
}

TEST_CASE("the default EOS id ends generation only if it is a marker") {
  Vocab vocabulary = Vocab::sentencepiece();
  CHECK(ends_of(vocabulary).empty());
  vocabulary.kinds[2] = TokenKind::kControl;
  CHECK(ends_of(vocabulary) == Tokens{2});
  vocabulary.kinds[2] = TokenKind::kNormal;
  vocabulary.tokens[2] = "</s>";
  CHECK(ends_of(vocabulary) == Tokens{2});
}

TEST_CASE("of two ids with one text, encoding takes the last that is in use, and both decode") {
  for (Vocab vocabulary : {Vocab::bpe(), Vocab::sentencepiece()}) {
    const Token first = vocabulary.merge("a", "b");
    const Token second = vocabulary.add("ab");
    vocabulary.add("ab", TokenKind::kUnused);
    const TestTokenizer tokenizer(vocabulary);
    CHECK(tokenizer.ids("abab") == Tokens{second, second});
    CHECK(tokenizer.text({first, second}) == "abab");
  }
}

TEST_CASE("a key that may change the tokens is refused, and one that asks for nothing is not") {
  const auto load_changed = [](auto change) {
    Vocab vocabulary = Vocab::sentencepiece();
    change(vocabulary);
    return TestTokenizer(vocabulary).size();
  };
  for (const std::string key : {"remove_extra_whitespaces", "normalizer.lowercase", "add_unknown_token"}) {
    CHECK_ERROR(key + " may change", load_changed([&](Vocab& v) { v.flags[key] = true; }));
    CHECK(load_changed([&](Vocab& v) { v.flags[key] = false; }) == 256);
  }
  for (const std::string key : {"added_tokens", "precompiled_charsmap"}) {
    CHECK_ERROR(key + " may change", load_changed([&](Vocab& v) { v.lists[key] = {0}; }));
    CHECK(load_changed([&](Vocab& v) { v.lists[key] = {}; }) == 256);
  }
  CHECK_ERROR("ggml.novel may", load_changed([](Vocab& v) { v.flags["novel"] = false; }));
  CHECK_ERROR("stop_token_id may", load_changed([](Vocab& v) { v.ids["stop_token_id"] = 1; }));
  CHECK_ERROR("tokenizer.novel may", load_changed([](Vocab& v) { v.texts["tokenizer.novel"] = ""; }));
  CHECK_ERROR("scheme may",
              load_changed([](Vocab& v) { v.texts["tokenizer.ggml.metaspace.prepend_scheme"] = "last"; }));
  CHECK(load_changed([](Vocab& v) {
          v.flags["add_sep_token"] = v.flags["clean_spaces"] = true;
          v.ids["seperator_token_id"] = v.ids["fim_pre_token_id"] = 1;
          v.lists["suppress_tokens"] = {0};
          v.texts["tokenizer.chat_template.tool_use"] = "";
        }) == 256);
}

TEST_CASE("a missing rule is never guessed, and the caller may name one") {
  Vocab vocabulary = Vocab::bpe("");
  CHECK_ERROR("--override-kv tokenizer.ggml.pre=str:NAME", TestTokenizer{vocabulary});
  vocabulary.texts.erase("tokenizer.ggml.pre");
  CHECK_ERROR("--override-kv tokenizer.ggml.pre=str:NAME", TestTokenizer{vocabulary});
  for (const std::string& bytes : {vocabulary.file(), Vocab::bpe("unknown").file(), Vocab::bpe("falcon").file()}) {
    gguf::File file;
    check(file.open(bytes_of(bytes)));
    Vocabulary planned;
    Arena measured;
    check(planned.plan(file, measured, {}, "qwen2"));
    CHECK(&planned.rule() == tokenizer::find_rule("qwen2"));
  }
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
  CHECK_ERROR("rule viking is not", TestTokenizer(Vocab::bpe("viking")));
  CHECK_ERROR("model plamo2 is not", load_changed([](Vocab& v) { v.texts["tokenizer.ggml.model"] = "plamo2"; }));
  CHECK_ERROR("tokenizer.ggml.model is missing", load_changed([](Vocab& v) { v.texts.clear(); }));
  CHECK_ERROR("is empty", load_changed([](Vocab& v) { v.tokens.clear(); }));
  CHECK_ERROR("token_type should have", load_changed([](Vocab& v) { v.kinds.pop_back(); }));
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
