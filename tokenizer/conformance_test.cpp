// tokenizer/conformance_test.cpp: real vocabularies give llama.cpp's ids. These need NOFLOAT_TEST_DATA.
#include <doctest/doctest.h>

#include <iterator>
#include <sstream>

#include "host/os/files.h"
#include "testing/outside.h"
#include "testing/tokenizer.h"

namespace nf {
namespace {

struct Recorded {
  const char* name;
  size_t count;   // of the ids that llama-tokenize --no-bos --no-parse-special --no-escape gives for wiki.test.raw
  uint32_t hash;  // of those, as 31 * hash + id
};

constexpr Recorded kRecorded[] = {
    {"qwen2", 299078, 0x3699904B},          {"llama-bpe", 289076, 0x2D97D914},
    {"gpt-2", 286221, 0x5E153A2B},          {"mpt", 287159, 0xCCF25ACB},
    {"starcoder", 355915, 0x6ABEA857},      {"deepseek-llm", 305346, 0x74E47C53},
    {"deepseek-coder", 333981, 0x1DE8005C}, {"falcon", 327854, 0xC6B0D3A7},
    {"llama-spm", 335687, 0xE9D8FA32},
};

bool lacks_vocabularies() { return lacks_file(kTestData, "vocab/ggml-vocab-gpt-2.gguf"); }

std::string vocabulary_file(const std::string& name, const std::string& suffix = "") {
  return read_file(outside_file(kTestData, "vocab/ggml-vocab-" + name + ".gguf" + suffix));
}

void check_vectors(const TestTokenizer& tokenizer, const std::string& name) {
  constexpr std::string_view kSeparator = "\n__ggml_vocab_test__\n";
  const std::string inputs = vocabulary_file(name, ".inp");
  std::istringstream outputs(vocabulary_file(name, ".out"));
  size_t start = 0;
  int cases = 0;
  for (std::string line; std::getline(outputs, line); ++cases) {
    const std::string text = inputs.substr(start, inputs.find(kSeparator, start) - start);
    start += text.size() + kSeparator.size();
    std::istringstream ids(line);
    const Tokens expected{std::istream_iterator<Token>(ids), {}};
    CHECK_MESSAGE(tokenizer.ids(text) == expected, text);
    if (!tokenizer.is_wordpiece()) CHECK(tokenizer.text(expected, {.whole_text = true}) == text);
  }
  CHECK(cases >= 46);
  CHECK(start >= inputs.size());
}

void check_recorded(const Recorded& recorded) {
  const std::string wiki = read_file(outside_file(kTestData, "wiki.test.raw"));
  const std::string name = recorded.name;
  INFO(name);
  const TestTokenizer tokenizer(vocabulary_file(name));
  check_vectors(tokenizer, name);
  const Tokens tokens = tokenizer.ids(wiki);
  uint32_t hash = 0;
  for (const Token token : tokens) hash = 31 * hash + static_cast<uint32_t>(token);
  CHECK(tokens.size() == recorded.count);
  CHECK(hash == recorded.hash);
  CHECK((tokenizer.text(tokens, {.whole_text = true}) == wiki));
}

TEST_CASE("each real vocabulary passes its vectors, and gives llama.cpp's ids for WikiText-2" *
          doctest::skip(lacks_vocabularies() || lacks_file(kTestData, "wiki.test.raw"))) {
  for (const Recorded& recorded : kRecorded) check_recorded(recorded);
}

TEST_CASE("Gemma 4's and Qwen3.5's vocabularies pass their vectors, and give the ids of tokenizers for WikiText-2" *
          doctest::skip(lacks_file(kTestData, "vocab/ggml-vocab-gemma-4.gguf") ||
                        lacks_file(kTestData, "wiki.test.raw"))) {
  for (const Recorded& recorded : {Recorded{"gemma-4", 295215, 0xDAA29820}, {"qwen35", 299078, 0x3699904B}})
    check_recorded(recorded);
}

TEST_CASE("a well-known vocabulary shows its rule when the file names none" * doctest::skip(lacks_vocabularies())) {
  for (const Recorded& recorded : kRecorded) {
    const std::string name = recorded.name;
    if (name == "llama-spm") continue;
    INFO(name);
    std::string file = vocabulary_file(name);
    file[file.find("tokenizer.ggml.pre")] = 'x';
    const TestTokenizer tokenizer(file);
    CHECK(&tokenizer.rule() == tokenizer::find_rule(name));
    if (name == "llama-bpe") CHECK(tokenizer.ids("4444 + 5555", {}) == Tokens{128000, 14870, 19, 489, 220, 14148, 20});
  }
}

TEST_CASE("BERT's vocabulary passes its vectors" *
          doctest::skip(lacks_file(kTestData, "vocab/ggml-vocab-bert-bge.gguf"))) {
  const TestTokenizer tokenizer(vocabulary_file("bert-bge"));
  check_vectors(tokenizer, "bert-bge");
  CHECK(tokenizer.ids("Hello", {}) == Tokens{101, 7592, 102});
}

TEST_CASE("Qwen2's </s> is text" * doctest::skip(lacks_vocabularies())) {
  const TestTokenizer tokenizer(vocabulary_file("qwen2"));
  CHECK_FALSE(tokenizer.ends_generation(128247));
  CHECK(tokenizer.text({128247}) == "</s>");
  CHECK(tokenizer.ends_generation(tokenizer.find("<|im_end|>")));
}

TEST_CASE("GPT-2's vocabulary handles a long run, part of a character and a space before punctuation" *
          doctest::skip(lacks_vocabularies())) {
  const std::string file = vocabulary_file("gpt-2");
  const TestTokenizer tokenizer(file);
  CHECK(tokenizer.ids(std::string(100000, '\n')) == Tokens(50000, 628));
  CHECK(tokenizer.ids("\xE6\xAD\xAA") == Tokens{29826, 103});
  CHECK(tokenizer.ids("\xE6\xAD") == Tokens{29826});
  CHECK(tokenizer.text({31373, 5145}, {.whole_text = true}) == "hello !");
}

TEST_CASE("Llama 2's vocabulary has a space after a special token only with its prefix, and one BOS" *
          doctest::skip(lacks_vocabularies())) {
  std::string file = vocabulary_file("llama-spm");
  const TestTokenizer tokenizer(file);
  CHECK(tokenizer.special_ids("</s>user") == Tokens{2, 1404});
  CHECK(tokenizer.ids("<s>Hello", {.parse_special = true}) == Tokens{1, 15043});

  using namespace std::string_literals;
  ++file[16];  // the number of keys
  file.insert(24, "\x1F\0\0\0\0\0\0\0tokenizer.ggml.add_space_prefix\7\0\0\0\0"s);
  CHECK(TestTokenizer(file).special_ids("</s>user") == Tokens{2, 1792});
}

}  // namespace
}  // namespace nf
