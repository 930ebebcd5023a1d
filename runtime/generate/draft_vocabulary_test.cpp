// runtime/generate/draft_vocabulary_test.cpp: which pairs of vocabularies may draft for each other.
#include "runtime/generate/draft_vocabulary.h"

#include "testing/edited_file.h"
#include "testing/session.h"

namespace nf {
namespace {

using Texts = std::vector<std::string>;

// A token that starts with ~ is marked as unused.
FileBytes file_of(const Texts& texts) {
  EditedFile file;
  if (texts.empty()) return file.set_count("other", 1).bytes();
  file.keys["tokenizer.ggml.tokens"] = [&](gguf::Writer& writer, Text key) {
    writer.begin_array(key, gguf::ValueType::kString, static_cast<uint32_t>(texts.size()));
    for (const std::string& text : texts) writer.put_element(Text{text});
  };
  std::vector<uint64_t> kinds;
  kinds.reserve(texts.size());
  for (const std::string& text : texts)
    kinds.push_back(static_cast<uint64_t>(text[0] == '~' ? TokenKind::kUnused : TokenKind::kNormal));
  return file.set_array("tokenizer.ggml.token_type", gguf::ValueType::kI32, kinds).bytes();
}

void compare_texts(const Texts& target, const Texts& drafter) {
  const FileBytes bytes[] = {file_of(target), file_of(drafter)};
  gguf::File files[2];
  for (size_t i = 0; i < 2; ++i) check(files[i].open(bytes[i]));
  check(check_draft_vocabulary(files[0], files[1]));
}

TEST_CASE("a draft model's vocabulary is refused by the first token that differs") {
  CHECK_ERROR(R"(token 1 is "b" in the model and "c" in the draft model)",
              compare_texts({"a", "b", "c"}, {"a", "c", "b"}));
  Texts longer(130, "x");
  CHECK_ERROR(R"(token 1, "x", is only in the model, and 128 more)", compare_texts(longer, {"x"}));
  CHECK_ERROR("is only in the draft model", compare_texts({"x"}, longer));
  longer.pop_back();
  CHECK_NOTHROW(compare_texts(longer, {"x"}));
}

TEST_CASE("padding may differ in either direction, and a file with no tokens is not compared") {
  for (const char* padding : {"~", "[PAD7]"}) {
    Texts padded(1000, padding);
    padded[0] = "a";
    for (const Texts& other : {Texts{"a"}, Texts{"a", "<think>", "~other"}, Texts{}}) {
      CHECK_NOTHROW(compare_texts(padded, other));
      CHECK_NOTHROW(compare_texts(other, padded));
    }
  }
}

}  // namespace
}  // namespace nf
