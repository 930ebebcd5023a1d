// host/embed/text_source_test.cpp: files of texts, as people save them.
#include "host/embed/text_source.h"

#include <doctest/doctest.h>

#include "host/embed/embedding_settings.h"
#include "host/settings/json_settings.h"
#include "testing/files.h"

namespace nf {
namespace {

// Each text after its line's number, or its error in brackets.
std::string texts_in(const Flag& flag, const std::string& content) {
  const ScratchFolder folder;
  const JsonDocument path(json_string(folder.write("t", content)), "path");
  const JsonSettings settings("embed", kEmbeddedTexts.all(), {{std::string(flag.key()), path.root()}});
  TextSource source(settings, kEmbeddedTexts);
  std::string listed;
  for (SourceText text; source.next(text);) {
    if (text.skipped) continue;
    listed += text.error.empty() ? std::to_string(text.line) + text.id + ":" + text.text + "|"
                                 : "[" + text.error.substr(folder.path().size() + 1) + "]";
  }
  return listed;
}

TEST_CASE("plain lines keep their numbers, whatever ends them") {
  for (const char* content : {"a b\n\n\"c", "a b\n\n\"c\n\n \t\n",
                              "\xEF\xBB\xBF"
                              "a b\r\n\r\n\"c\r\n\r\n",
                              "a b\r\r\"c\r"})
    CHECK(texts_in(kEmbeddedTexts.lines, content) == "1:a b|2:|3:\"c|");
  CHECK(texts_in(kEmbeddedTexts.lines, "\n\na") == "1:|2:|3:a|");
  CHECK(texts_in(kEmbeddedTexts.lines, "x\n\xEF\xBB\xBFy") == "1:x|2:y|");
  CHECK(texts_in(kEmbeddedTexts.lines, "").empty());
  CHECK_ERROR("UTF-8", texts_in(kEmbeddedTexts.lines, std::string("\xFF\xFE"
                                                                  "a\0\n\0",
                                                                  6)));
}

TEST_CASE("records are strings or objects, on lines or in a list, and a bad one spoils only itself") {
  const Flag& flag = kEmbeddedTexts.records;
  CHECK(texts_in(flag, "\xEF\xBB\xBF\"a\"\r\n\r\n{\"ID\": \"k\", \"Text\": \"b\", \"url\": 1}\r\n{\"prompt\": \"\"}") ==
        "1:a|3\"k\":b|4:|");
  CHECK(texts_in(flag, "[\n  \"a\",\n  {\"text\": \"b\"}\n]\n") == "2:a|3:b|");
  const std::string listed =
      texts_in(flag, "plain words\n{\"txet\": \"a\"}\n{\"text\": \"a\", \"ids\": [1]}\n{}\n\"z\"");
  for (const char* part :
       {"[t:1:1: ", "use --lines]", "[t:2:1: the value should have a \"text\"", "second input", "]5:z|"})
    CHECK_MESSAGE(listed.find(part) != std::string::npos, listed);
}

TEST_CASE("a character in a legacy encoding is named, and never dropped") {
  const std::string error = "[t:2:4: this character is not UTF-8: save the file as UTF-8]";
  CHECK(texts_in(kEmbeddedTexts.lines, "caf\xC3\xA9\ncaf\xE9\nz") == "1:caf\xC3\xA9|" + error + "3:z|");
  CHECK(texts_in(kEmbeddedTexts.file, "a\ncaf\xE9") == error);
}

TEST_CASE("a whole file is one text, less its byte-order mark") {
  CHECK(texts_in(kEmbeddedTexts.file,
                 "\xEF\xBB\xBF"
                 "a\n\nb") == "0:a\n\nb|");
}

}  // namespace
}  // namespace nf
