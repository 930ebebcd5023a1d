// gates/receipt/receipt_migration_test.cpp: the tokens that a receipt of format 1 had banned.
#include "gates/receipt/receipt_migration.h"

#include <doctest/doctest.h>

#include "testing/tokenizer.h"

namespace nf {
namespace {

using Vocab = MadeUpVocabulary;

Tokens ends_of(const Vocab& vocabulary, uint32_t rows = 1000) {
  const std::string bytes = vocabulary.file();
  gguf::File file;
  check(file.open(bytes_of(bytes)));
  return format_1_end_tokens(file, rows);
}

TEST_CASE("format 1 banned the default EOS, and each known text whatever its type") {
  CHECK(ends_of(Vocab::sentencepiece()) == Tokens{2});
  Vocab vocabulary = Vocab::bpe("");
  const Token html = vocabulary.add("</s>", TokenKind::kUserDefined);
  const Token end = vocabulary.add("<|end|>");
  const Token other_padding = vocabulary.add("[PAD]");
  const Token padding = vocabulary.add("<PAD>");
  CHECK(ends_of(vocabulary) == Tokens{11, html, end, padding});
  CHECK(ends_of(vocabulary, 257) == Tokens{11, html});

  vocabulary.ids = {{"eos_token_id", 5}, {"fim_pad_token_id", other_padding}};
  const Token response = vocabulary.add("<|tool_response>");
  const Token last = vocabulary.add("<|return|>");
  const Token call = vocabulary.add("<|call|>");
  CHECK(ends_of(vocabulary) == Tokens{5, other_padding, response, last, call});
}

TEST_CASE("format 1 banned only the declared ids of a tokenizer that it refused") {
  const auto ends_with = [](const char* rule, const char* last_text) {
    Vocab vocabulary = Vocab::bpe(rule);
    vocabulary.add("<|im_end|>", TokenKind::kControl);
    vocabulary.add(last_text);
    vocabulary.ids = {{"eot_token_id", 7}, {"fim_sep_token_id", 8}};
    return ends_of(vocabulary);
  };
  CHECK(ends_with("pixtral", "new") == Tokens{7, 8, 11, 256});
  CHECK(ends_with("tekken", "new") == Tokens{7});
  CHECK(ends_with("pixtral", "a") == Tokens{7});
}

}  // namespace
}  // namespace nf
