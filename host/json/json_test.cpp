// host/json/json_test.cpp: reading and writing JSON.
#include "host/json/json.h"

#include <doctest/doctest.h>

#include "host/json/json_writer.h"
#include "testing/files.h"

namespace nf {
namespace {

std::string refusal(const std::string& text) {
  return error_of([&] { JsonDocument(text, "f"); });
}

TEST_CASE("JSON values are read exactly, after a byte-order mark and with CRLF") {
  const JsonDocument document(
      "\xEF\xBB\xBF{\r\n\"a\": [1, {\"x\": []}, -9223372036854775808],\r\n\r\n\t\"e\\n\": 1e-05, \"n\": null, "
      "\"w\": 8.0, \"t\": true, \"s\": \"q\\\"\\u00e9\\u20AC\\ud83d\\ude00\\u0000z\", \"\": \"\"}\r\n",
      "f");
  const Json root = document.root();
  CHECK(root.size() == 7);
  std::vector<Json> elements;
  for (const Json& element : root["a"]) elements.push_back(element);
  REQUIRE(elements.size() == 3);
  CHECK(elements[1]["x"].is_array());
  CHECK(elements[2].integer() == INT64_MIN);
  CHECK(std::string(root["e\n"].number()) == "1e-05");
  CHECK(root["w"].count() == 8);
  CHECK(root["t"].boolean());
  CHECK(std::string(root["s"].string()) == std::string("q\"é€😀") + '\0' + "z");
  CHECK(root[""].string().empty());
  CHECK(root["n"].count(4) == 4);
  CHECK(root["absent"]["deeper"].count(5) == 5);
}

TEST_CASE("a syntax error gives its line and column") {
  CHECK(refusal("{\n  \"é\": 1,\n}") == "f:3:1: JSON allows no comma after the last item");
  CHECK(refusal("{a: 1}") == "f:1:2: expected a key in double quotes");
  CHECK(refusal("// note\n[]") == "f:1:1: expected a value: JSON has no comments");
  CHECK(refusal("```json\n[]\n```") == "f:1:1: expected a value: remove the Markdown fence");
  CHECK(refusal("[\"é\" 2]") == "f:1:6: expected ',' or ']'");
  CHECK(refusal("") == "f:1:1: expected a value, but the text ends here");
  CHECK(refusal("\xFF\xFE{") == "f: this is UTF-16, UTF-32 or no text at all: save it as UTF-8");
  CHECK(refusal("[\"caf\xE9\"]") == "f:1:6: this character is in a legacy encoding: save the file as UTF-8");
  CHECK(refusal("[“a”]") == "f:1:2: expected a value: JSON takes only straight double quotes");
  for (const char* text : {"01", "1.", "-", "1e", "+1", "nul", "NaN", "[1,]", "{\"a\" 1}", "1 2", "\"\\x\"", "\"\n\"",
                           "\"\\u12\"", "\"\\u-123\"", "\"\\ud800\"", "\"\\udc00\\udc00\"", "\"\\ud800\\u0041\""}) {
    CHECK_MESSAGE(refusal(text).starts_with("f:1:"), std::string(text));
  }
}

TEST_CASE("a document cut at any length is refused") {
  const std::string whole = R"({"a": [1.5e3, true, null], "b\\": "\ud83d\ude00"})";
  CHECK(refusal(whole) == "no error");
  for (size_t size = 0; size < whole.size(); ++size) CHECK(refusal(whole.substr(0, size)).starts_with("f:1:"));
}

TEST_CASE("nesting has a limit") {
  CHECK(refusal(std::string(128, '[') + std::string(128, ']')) == "no error");
  CHECK(refusal(std::string(1000000, '[')) == "f:1:129: nested more than 128 deep");
}

TEST_CASE("a value of the wrong kind, a missing key and a repeated key are named") {
  const JsonDocument document("{\"a\": 1.5,\n\"b\": -1, \"c\": 1, \"c\": 2, \"d\": 1e30}", "f");
  const Json root = document.root();
  CHECK_ERROR("f:1:7: \"a\" should be a whole number", root["a"].integer());
  CHECK_ERROR("f:2:6: \"b\" should be from 0", root["b"].count());
  CHECK_ERROR("\"b\" should be a string", root["b"].string("fallback"));
  CHECK_ERROR("\"b\" should be an object", root["b"]["x"]);
  CHECK_ERROR("\"c\" appears twice", root["c"]);
  CHECK_ERROR("\"d\" is too large", root["d"].integer());
  CHECK_ERROR("f:1:1: \"z\" is missing", root["z"].string());
}

TEST_CASE("the writer places commas and lines") {
  const auto write = [](JsonWriter json) {
    json.begin_object().member("s", "x").member("t", true).key("ids").array(std::vector<int>{1, -2});
    json.member("r", to_digits(1, 2, 6)).key("o").begin_object().end_object().key("n").null().end_object();
    return json.text();
  };
  CHECK(write(JsonWriter()) == R"({"s": "x", "t": true, "ids": [1, -2], "r": 0.25, "o": {}, "n": null})");
  CHECK(write(JsonWriter(true)) ==
        "{\n  \"s\": \"x\",\n  \"t\": true,\n  \"ids\": [1, -2],\n  \"r\": 0.25,\n  \"o\": {},\n  \"n\": null\n}");
}

TEST_CASE("any bytes are written as a valid string, and valid text comes back unchanged") {
  CHECK(json_string("\x1B\x7F\xC2\x9B\"\\\n") == R"("\u001b\u007f\u009b\"\\\n")");
  CHECK(json_string("\xC0\xAF|\xED\xA0\x80|\xE6\xAD") == R"("\ufffd\ufffd|\ufffd\ufffd\ufffd|\ufffd\ufffd")");
  std::string text = "é€😀\xF4\x8F\xBF\xBF";
  for (int c = 0; c < 128; ++c) text += static_cast<char>(c);
  CHECK(std::string(JsonDocument(json_string(text), "f").root().string()) == text);
}

TEST_CASE("a message shows control characters and invalid bytes as escapes") {
  CHECK(printable("é\n\x1B[0m\xFF\xC2\x9B") == "é\\x0a\\x1b[0m\\xff\\xc2\\x9b");
  CHECK(printable(std::string(100000, 'a')).size() < 500);
}

}  // namespace
}  // namespace nf
