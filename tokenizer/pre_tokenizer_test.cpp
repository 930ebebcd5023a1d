// tokenizer/pre_tokenizer_test.cpp: where each rule cuts, and the classes of characters that it goes by.
#include "tokenizer/pre_tokenizer.h"

#include <doctest/doctest.h>

#include <string>

#include "host/os/error.h"
#include "tokenizer/unicode.h"

namespace nf::tokenizer {
namespace {

// The pieces of a text, joined by bars.
std::string cut(Text rule, Text text) {
  REQUIRE(find_rule(rule) != nullptr);
  Pacer pacer({});
  Splitter splitter(*find_rule(rule), text, pacer);
  std::string result(view(splitter.next()));
  for (Text piece = splitter.next(); !piece.empty(); piece = splitter.next()) result.append("|").append(view(piece));
  return result;
}

TEST_CASE("each rule cuts the same text in its own way") {
  const Text text = "I'M  ok.\n\n  1234 (a)";
  CHECK(cut("gpt-2", text) == "I|'|M| | ok|.|\n\n | 1234| (|a|)");
  CHECK(cut("smollm", text) == "I|'|M| | ok|.|\n\n  |1|2|3|4| (|a|)");
  CHECK(cut("qwen2", text) == "I|'M| | ok|.\n\n| | |1|2|3|4| (|a|)");
  CHECK(cut("llama-bpe", text) == "I|'M| | ok|.\n\n| | |123|4| (|a|)");
  CHECK(cut("glm4", text) == cut("llama-bpe", text));
  CHECK(cut("deepseek-v3", text) == "I|'M| | ok|.\n\n|  |123|4| (|a|)");
  CHECK(cut("deepseek-llm", text) == "I|'|M| | ok|.|\n|\n|  |1234| (|a|)");
  CHECK(cut("deepseek-coder", text) == "I|'|M| | ok|.|\n|\n|  |1|2|3|4| (|a|)");
  CHECK(cut("falcon", text) == "I|'|M| | ok|.|\n\n | |123|4| |(|a|)");
}

TEST_CASE("the rules differ on symbols, marks and scripts") {
  CHECK(cut("falcon", " `+ 12") == " |`+| 12");
  CHECK(cut("default", " `+ 12") == " `|+| |12");
  CHECK(cut("gpt-2", "we're\u00A0e\u0301²") == "we|'re|\u00A0|e|\u0301|²");
  CHECK(cut("qwen2", "we'REx\u00A0e\u0301²") == "we|'RE|x|\u00A0e|\u0301|²");
  CHECK(cut("deepseek-v3", "e\u0301中文한~x") == "e\u0301|中文|한|~x");
  CHECK(cut("deepseek-llm", "aé中。ا \t") == "a|é|中|。|ا| \t");
}

TEST_CASE("Tekken's rule, which is also Pixtral's, cuts at changes of case in any script") {
  CHECK(find_rule("pixtral") == find_rule("tekken"));
  CHECK(cut("pixtral", "I'M  ok.\n/ 123 getHTTPServerID") == "I|'M| | ok|.\n/| |1|2|3| get|HTTPServer|ID");
  CHECK(cut("tekken", "привет\u041Cир éÉ āĀ ĺĹ") == "привет|\u041Cир| é|É| ā|Ā| ĺ|Ĺ");
  CHECK(cut("tekken", "A中BC 中Ab a中B") == "A中|BC| 中Ab| a中|B");
  CHECK(cut("tekken", "1\u0301AB1\u0301Ab") == "1|\u0301|AB|1|\u0301Ab");
}

TEST_CASE("the rules that descend from Qwen2's differ on marks, newlines and digits") {
  const Text text = "ne\u0301e!\u0301 x'\u017Fa.\n\n  1234";
  CHECK(cut("qwen2", text) == "ne|\u0301e|!\u0301| x|'\u017Fa|.\n\n| | |1|2|3|4");
  CHECK(cut("qwen35", text) == "ne\u0301e|!\u0301| x|'\u017F|a|.\n\n| | |1|2|3|4");
  CHECK(cut("qwen35", "1\u0301!!\u0301") == "1|\u0301|!!|\u0301");
  CHECK(cut("seed-coder", text) == "ne|\u0301e|!\u0301| x|'\u017F|a|.|\n\n| | |1|2|3|4");
  CHECK(cut("minicpm5", text) == "ne|\u0301e|!\u0301| x|'\u017F|a|.\n\n|  |123|4");
}

TEST_CASE("GPT-4o's and Kimi's words keep their contractions, and Kimi's hold no Han") {
  const Text text = "I'M éÉ's getHTTP'LLx 'd.\n/1234 a中々b";
  CHECK(cut("gpt-4o", text) == "I'M| é|É's| get|HTTP'LL|x| '|d|.\n/|123|4| a中々b");
  CHECK(cut("kimi-k2", text) == "I'M| é|É's| get|HTTP'LL|x| '|d|.\n|/|123|4| a|中々|b");
  CHECK(cut("kimi-k2", " 中〇1〇かな") == " |中〇|1〇|かな");
}

TEST_CASE("aliases name the same rule, and part of a name is no rule") {
  CHECK(find_rule("mpt") == find_rule("gpt-2"));
  CHECK(find_rule("starcoder") == find_rule("smollm"));
  CHECK(find_rule("deepseek-r1-qwen") == find_rule("qwen2"));
  CHECK(find_rule("falcon3") == find_rule("llama-bpe"));
  for (const Text name : {"", "gpt", "gpt-2,phi-2", "viking"}) CHECK(find_rule(name) == nullptr);
}

TEST_CASE("characters have the classes of Unicode 15.1") {
  using namespace unicode;
  const uint32_t cases[][2] = {{0, kUnclassed},     {'\n', kNewline},  {'\v', kBlank},        {0x1C, kUnclassed},
                               {'_', kPunctuation}, {'~', kSymbol},    {0x85, kBlank},        {0xAD, kUnclassed},
                               {0xBD, kNumber},     {0x301, kMark},    {0x1FFF, kUnclassed},  {0x2000, kBlank},
                               {0x2029, kBlank},    {0x2FFC, kSymbol}, {0x8000, kLetter},     {0x1F600, kSymbol},
                               {0x2EE5D, kLetter},  {0xE01EF, kMark},  {0x2EE5E, kUnclassed}, {0x10FFFF, kUnclassed}};
  for (const auto& [code, classes] : cases) CHECK(class_of(code) == classes);
}

TEST_CASE("a byte of invalid UTF-8 is read alone") {
  CHECK(unicode::first_character("\xF4\x8F\xBF\xBF").code == 0x10FFFF);
  CHECK(unicode::first_character("\xE0\xA0\x80").code == 0x800);
  for (const Text bad : {"\x80", "\xC1\xBF", "\xE0\x9F\xBF", "\xED\xA0\x80", "\xF0\x8F\xBF\xBF", "\xF4\x90\x80\x80",
                         "\xE6\xAD", "\xE6 \xAD"}) {
    CHECK(unicode::first_character(bad).size == 1);
    CHECK(unicode::class_of(unicode::first_character(bad).code) == unicode::kSymbol);
  }
}

}  // namespace
}  // namespace nf::tokenizer
