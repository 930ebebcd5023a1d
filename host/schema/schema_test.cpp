// host/schema/schema_test.cpp: the texts that a schema's grammar takes, and the schemas that are refused.
#include "host/schema/schema.h"

#include <doctest/doctest.h>

#include <chrono>

#include "runtime/grammar/repeated_keys.h"
#include "testing/files.h"
#include "testing/grammar.h"

namespace nf {
namespace {

using Texts = std::initializer_list<std::string>;

const TestTokenizer& byte_tokenizer() {
  static const TestTokenizer tokenizer(MadeUpVocabulary::bpe());
  return tokenizer;
}

// Texts are written with ' for ".
std::string quoted_json(std::string text) {
  std::ranges::replace(text, '\'', '"');
  return text;
}
std::string grammar_of(const std::string& schema) { return schema_grammar(quoted_json(schema), "s"); }

void check_texts(const std::string& schema, Texts taken, Texts refused) {
  INFO(schema);
  TestConstraint constraint(byte_tokenizer(), grammar_of(schema));
  for (const std::string& text : taken) CHECK_MESSAGE(constraint.accepts(quoted_json(text)), text);
  for (const std::string& text : refused) CHECK_MESSAGE(!constraint.accepts(quoted_json(text)), text);
}

std::string times(size_t count, const std::string& part) {
  std::string text;
  for (size_t i = 0; i < count; ++i) text += part;
  return text;
}
std::string in_quotes(const std::string& text) { return std::string("'").append(text).append("'"); }

TEST_CASE("any value has one layout, finite numbers, and no lone surrogate") {
  check_texts(
      "{}", {"null", "-0.5e+10", "[1, [], {'a': {'': true}}]", R"('é\u00e9\ud83d\uDE00\n\/\'')", "9223372036854775807"},
      {"", " 1", "1 ", "[1,2]", "[1,  2]", "{'a':1}", "{ }", "01", "1.", "1e999", times(400, "9"), R"('\ud83d')",
       R"('\ude00')", R"('\ud83d\u0041')", "'\n'", R"('\x41')", "[1, ]"});
  check_texts("{'type': ['integer', 'null']}", {"-12", "null"}, {"1.5", "1e2", "true", "'1'"});
}

TEST_CASE("named keys come once and in order, and the text up to each choice is forced") {
  const std::string schema =
      "{'type': 'object', 'properties': {'a': {'type': 'null'}, 'b': {'type': 'boolean'}, 'c': {}, 'd': false}, "
      "'required': ['b']}";
  check_texts(schema, {"{'b': true}", "{'a': null, 'b': false, 'c': 1}"},
              {"{}", "{'a': null}", "{'b': true, 'a': null}", "{'b': true, 'b': true}", "{'b': true, 'd': 1}",
               "{'b': true, 'e': 1}", "{, 'b': true}"});
  CHECK(!wants_distinct_keys(grammar_of("{'type': 'object', 'properties': {'a': {'type': 'string'}}}")));
  TestConstraint forced(
      byte_tokenizer(),
      grammar_of(
          "{'type': 'object', 'properties': {'k': {'const': 1}, 'n': {'type': 'string'}}, 'required': ['n', 'k']}"));
  CHECK(forced.forced() == R"({"k": 1, "n": ")");
  check_texts(R"({'type': 'object', 'properties': {'\'\\\n\u0001é': {}}, 'required': ['z']})",
              {R"({'\'\\\n\u0001é': 1, 'z': 2})"}, {"{}"});
}

TEST_CASE("free keys keep to their schemas, and cannot spell a named key") {
  const std::string schema =
      "{'type': 'object', 'properties': {'a': {'type': 'null'}}, 'patternProperties': {'^x': {'type': 'boolean'}}, "
      "'additionalProperties': {'type': 'integer'}}";
  check_texts(schema, {"{'a': null, 'ab': 1, 'xy': true, '': 2}"},
              {"{'a': 1}", R"({'\u0061': 1})", "{'xy': 1}", "{'b': true}"});
  CHECK(wants_distinct_keys(grammar_of(schema)));
  check_texts("{'type': 'object', 'propertyNames': {'enum': ['b', 'a']}}", {"{}", "{'b': 1}", "{'a': 1, 'b': 2}"},
              {"{'a': 1, 'a': 1}", "{'c': 1}"});
  check_texts(
      "{'type': 'object', 'properties': {'A': {}}, 'propertyNames': {'pattern': '^[a-z]+$'}, 'additionalProperties': "
      "true}",
      {"{'ab': 1}"}, {"{'A': 1}"});
  check_texts("{'type': 'object', 'properties': {'a': {}, 'b': {}, 'c': {}}, 'minProperties': 1, 'maxProperties': 2}",
              {"{'c': 1}", "{'a': 1, 'c': 1}"}, {"{}", "{'a': 1, 'b': 1, 'c': 1}"});
  check_texts("{'type': 'object', 'minProperties': 2, 'maxProperties': 2}", {"{'a': 1, 'b': 1}"},
              {"{'a': 1}", "{'a': 1, 'b': 1, 'c': 1}"});
}

TEST_CASE("arrays and tuples keep their lengths") {
  check_texts("{'type': 'array', 'items': {'const': 1}, 'minItems': 2, 'maxItems': 3}", {"[1, 1]", "[1, 1, 1]"},
              {"[]", "[1]", "[1, 2]", "[1, 1, 1, 1]"});
  check_texts("{'type': 'array', 'maxItems': 0}", {"[]"}, {"[1]"});
  check_texts("{'type': 'array', 'maxItems': 1e30}", {"[1, 2]"}, {"1"});
  check_texts("{'type': 'array', 'prefixItems': [{'const': 1}, {'const': 2}], 'minItems': 1}", {"[1]", "[1, 2]"},
              {"[]", "[2]", "[1, 2, 3]"});
  for (const char* schema : {"{'prefixItems': [{'const': 1}], 'items': {'const': 2}}",
                             "{'items': [{'const': 1}], 'additionalItems': {'const': 2}}"})
    check_texts(schema, {"[]", "[1, 2, 2]"}, {"[2]", "[1, 1]"});
  check_texts("{'items': {'enum': ['a', 1, 1.0]}, 'uniqueItems': true, 'minItems': 1}", {"['a', 1]", "[1]"},
              {"[]", "['a', 'a']", "[1, 1.0]"});
}

TEST_CASE("listed values are kept only if the other keywords allow them") {
  check_texts(
      "{'enum': ['ab', 'abc', 1, 7, null, {'a': [1,2]}, [true]], 'maxLength': 2, 'minimum': 2, 'items': {'type': "
      "'null'}}",
      {"'ab'", "7", "null", "{'a': [1, 2]}"}, {"'abc'", "1", "[true]", "'a'"});
  check_texts("{'const': null}", {"null"}, {"0"});
  check_texts("{'enum': [1, 2, 3], 'allOf': [{'enum': [2.0, 3, 4]}], 'not': {'const': 3}}", {"2.0"}, {"1", "3", "4"});
}

TEST_CASE("ranges and divisors agree with arithmetic on every nearby number") {
  const auto hundredths = [](int value) {
    std::string text = std::string(value < 0 ? "-" : "").append(std::to_string(std::abs(value) / 100));
    return value % 100 == 0 ? text : text.append(".").append(std::to_string(100 + std::abs(value) % 100).substr(1));
  };
  struct Range {
    int low, high, step;
    bool exclusive;
  };
  for (const auto [low, high, step, exclusive] : {Range{-1050, 999, 1, false},
                                                  {5, 1000, 1, true},
                                                  {-1100, -7, 25, true},
                                                  {0, 1200, 300, true},
                                                  {-100, 0, 1, false},
                                                  {-950, 1010, 100, false}}) {
    std::string schema = step == 100 ? "{'type': 'integer', " : "{'type': 'number', ";
    schema.append(exclusive ? "'exclusiveMinimum': " : "'minimum': ").append(hundredths(low));
    schema.append(exclusive ? ", 'exclusiveMaximum': " : ", 'maximum': ").append(hundredths(high));
    if (step != 1 && step != 100) schema.append(", 'multipleOf': ").append(hundredths(step));
    TestConstraint constraint(byte_tokenizer(), grammar_of(schema += '}'));
    std::string wrong;
    for (int value = -1300; value <= 1300; ++value) {
      const bool valid = value % step == 0 && (exclusive ? low < value && value < high : low <= value && value <= high);
      if (constraint.accepts(hundredths(value)) != valid) wrong.append(" ").append(hundredths(value));
    }
    CHECK_MESSAGE(wrong.empty(), schema, wrong);
  }
}

TEST_CASE("a number is within its bounds as a double too") {
  check_texts("{'exclusiveMinimum': 0, 'exclusiveMaximum': 1}", {"0.00001", "0.30000000000000004", "0.999999"},
              {"0.0", "0.99999999999999999", "1", "1e-400", "-0.1"});
  check_texts("{'type': 'integer', 'minimum': 0, 'maximum': 18446744073709551615}", {"18446744073709551615"},
              {"18446744073709551616", "-0"});
  check_texts("{'type': 'integer', 'minimum': 1e23}", {"2" + times(23, "0")}, {"1" + times(23, "0"), times(400, "9")});
  check_texts("{'minimum': 1e-30, 'maximum': 2e-30}", {"0." + times(29, "0") + "15"}, {"0"});
  check_texts("{'minimum': 1, 'exclusiveMinimum': true, 'maximum': 1.7976931348623157e308}", {"2", "1.5"},
              {"1", "1.0"});
}

TEST_CASE("a string's length counts characters, however they are spelled") {
  check_texts("{'minLength': 2, 'maxLength': 3}", {"'éé'", R"('\ud83d\ude00\n\u0041')"},
              {"'é'", R"('\ud83d\ude00')", "'abcd'"});
  check_texts("{'pattern': '^a+b?$', 'minLength': 3, 'maxLength': 4}", {"'aab'", "'aaaa'"}, {"'ab'", "'aaaab'"});
  check_texts("{'pattern': '^a+$', 'maxLength': 1000000}", {in_quotes(times(1000, "a"))}, {"''"});
}

TEST_CASE("a pattern may match anywhere, and must match under every validator") {
  check_texts("{'pattern': 'a[0-9]{2}|^z'}", {"'xa12y'", "'zz'", R"('\'a00\\')"}, {"'a1'", "'yz'"});
  check_texts(R"({'pattern': '^(?:\\d|[^\\w\\n])+?\\.$'})", {"'1-.'", R"('\t\u0001\\.')"},
              {"'a.'", "'é.'", "'٣.'", R"('1.\n')", R"('\n.')"});
  check_texts("{'pattern': '^.{2}$'}", {"'é😀'"}, {R"('a\r')", "'a'"});
  check_texts(R"({'pattern': '^(?!^[-+.]*$)[+-]?0*\\d*\\.?\\d*$'})", {"'-1.5'", "'.5'"}, {"''", "'+.'", "'1a'"});
  check_texts("{'pattern': '^x(?=.*[0-9])(?!.*aa)[a-z0-9]{3}$'}", {"'xa1a'"}, {"'xabc'", "'xaa1'"});
  check_texts("{'allOf': [{'pattern': 'a'}, {'pattern': 'b{'}]}", {"'b{a'"}, {"'a'", "'b{'"});
}

TEST_CASE("only real dates pass") {
  TestConstraint constraint(byte_tokenizer(), grammar_of("{'format': 'date'}"));
  std::string wrong;
  for (const int year : {0, 1, 400, 1900, 2000, 2023, 2024, 2100, 9999}) {
    for (unsigned month = 0; month <= 13; ++month) {
      for (const unsigned day : {0U, 1U, 28U, 29U, 30U, 31U, 32U}) {
        char text[16];
        std::snprintf(text, sizeof text, "\"%04d-%02u-%02u\"", year, month, day);
        const bool real =
            year != 0 && (std::chrono::year(year) / std::chrono::month(month) / std::chrono::day(day)).ok();
        if (constraint.accepts(text) != real) wrong += text;
      }
    }
  }
  CHECK(wrong == "");
}

TEST_CASE("formats hold, alone and beside lengths and patterns") {
  check_texts("{'format': 'date-time'}", {"'2024-02-29T23:59:59.5+01:00'"},
              {"'2024-01-01T24:00:00Z'", "'2024-01-01T10:00:00'"});
  check_texts("{'format': 'duration'}", {"'P1Y2M3DT4H5M6S'", "'PT90M'", "'P2W'"}, {"'P'", "'PT'", "'P1D2H'"});
  check_texts("{'format': 'ipv4'}", {"'10.0.255.1'"}, {"'10.0.256.1'", "'01.1.1.1'"});
  check_texts("{'format': 'ipv6'}", {"'::1'", "'2001:db8::8:1'"}, {"'1::2::3'", "'1:2:3:4:5:6:7'"});
  check_texts("{'format': 'uuid4'}", {"'123e4567-e89b-42d3-a456-426614174000'"},
              {"'123e4567-e89b-12d3-a456-426614174000'"});
  check_texts("{'format': 'hostname'}", {"'a-1.example.com'"}, {"'-a.com'", in_quotes(times(64, "a"))});
  check_texts("{'format': 'email', 'maxLength': 20}", {"'a.b+c@mail.test.org'"},
              {"'a..b@test.org'", "'a@b'", "'a.long.name@mail.test.org'"});
  check_texts("{'format': 'uri', 'minLength': 1, 'maxLength': 2083}",
              {in_quotes("https://a.org:80/%20?q=" + times(200, "x")), "'urn:a:b'"},
              {"'/a'", "'a://b/ c'", in_quotes("a://b/" + times(2078, "x"))});
  check_texts("{'format': 'date', 'pattern': '^2023'}", {"'2023-02-28'"}, {"'2023-02-29'", "'2024-02-28'"});
  check_texts("{'format': 'password'}", {"'a b'"}, {});
  check_texts("{'type': 'integer', 'format': 'int32', 'title': 'n', 'x-unit': 'm', 'default': 'a', 'minimum': null}",
              {"1"}, {"'a'"});
}

TEST_CASE("references recur, and branches that could never end are left out") {
  check_texts(
      "{'type': 'object', 'properties': {'next': {'anyOf': [{'$ref': '#'}, {'type': 'null'}]}}, 'required': ['next']}",
      {"{'next': {'next': null}}"}, {"{'next': {}}"});
  check_texts(
      "{'$defs': {'a/b c': {'const': 1}, 'n': {'$anchor': 'two', 'const': 2}}, 'anyOf': [{'$ref': '#/$defs/a~1b%20c'}, "
      "{'$ref': '#two'}]}",
      {"1", "2"}, {"3"});
  check_texts(
      "{'$defs': {'a': {'const': 1}}, 'items': {'$id': 'urn:x', '$defs': {'a': {'const': 2}}, '$ref': '#/$defs/a'}}",
      {"[2]"}, {"[1]"});
  TestConstraint endless(
      byte_tokenizer(), grammar_of("{'$defs': {'a': {'type': 'array', 'items': {'$ref': '#/$defs/a'}, 'minItems': 1}}, "
                                   "'anyOf': [{'$ref': '#/$defs/a'}, {'const': 7}]}"));
  CHECK(endless.allowed() == Tokens{'7'});
  const JsonDocument request(quoted_json("{'a': 1, 'schema': {'type': 'array', 'items': {'$ref': '#'}}}"), "r");
  CHECK(TestConstraint(byte_tokenizer(), schema_grammar(request.root()["schema"])).accepts("[[], [[]]]"));
}

TEST_CASE("allOf merges, and oneOf holds where its schemas exclude each other") {
  check_texts(
      "{'allOf': [{'properties': {'a': {'minimum': 1}}, 'required': ['a']}, {'properties': {'a': {'maximum': 2}, 'b': "
      "{}}}]}",
      {"{'a': 2, 'b': 0}"}, {"{'a': 0}", "{'a': 3}", "{'b': 0}"});
  check_texts("{'allOf': [{'properties': {'a': {}}, 'additionalProperties': false}, {'properties': {'b': {}}}]}",
              {"{'a': 1}"}, {"{'b': 1}"});
  check_texts(
      "{'type': 'object', 'required': ['k'], 'oneOf': [{'properties': {'k': {'const': 'a'}, 'v': {'type': 'null'}}}, "
      "{'properties': {'k': {'enum': ['b', 'c']}, 'v': {'type': 'integer'}}}]}",
      {"{'k': 'a', 'v': null}", "{'k': 'c', 'v': 1}"}, {"{'k': 'a', 'v': 1}"});
  check_texts("{'oneOf': [{'enum': [1, 2]}, {'enum': [2, 3]}, {'type': 'string'}]}", {"1", "3", "'a'"}, {"2"});
  check_texts("{'oneOf': [{'maximum': 0}, {'exclusiveMinimum': 0}]}", {"0", "1"}, {"null"});
  check_texts("{'not': {'type': ['string', 'number']}}", {"null"}, {"1", "'a'"});
}

TEST_CASE("a keyword that cannot be enforced is refused by name and place") {
  CHECK(error_of([] { grammar_of("{'properties': {\n  'a': {'contains': {}}}}"); }) ==
        R"(s:2:21: "contains" cannot be enforced)");
  for (const auto& refused : std::initializer_list<std::pair<const char*, const char*>>{
           {"oneOf", "{'oneOf': [{'type': 'integer'}, {'type': 'number'}]}"},
           {"oneOf",
            "{'type': 'object', 'oneOf': [{'properties': {'k': {'const': 1}}}, {'properties': {'k': {'const': 2}}}]}"},
           {"oneOf", R"({'type': 'string', 'oneOf': [{'pattern': '^\\w$'}, {'pattern': '^é$'}]})"},
           {"not", "{'not': {'const': 'a'}}"},
           {"if", "{'if': {}, 'then': false}"},
           {"uniqueItems", "{'uniqueItems': true}"},
           {"dependentRequired", "{'dependentRequired': {'a': ['b']}}"},
           {"unevaluatedProperties", "{'unevaluatedProperties': false}"},
           {"propertyNames", "{'propertyNames': {'format': 'uuid'}}"},
           {"multipleOf", "{'multipleOf': 0.01}"},
           {"format", "{'format': 'regex'}"},
           {"format", "{'format': 'DAY'}"},
           {"pattern", R"({'pattern': '(a)\\1'})"},
           {"pattern", R"({'pattern': '\\p{L}'})"},
           {"pattern", "{'pattern': '(?i)a'}"},
           {"pattern", "{'pattern': '((?!ab).)*'}"},
           {"$ref", "{'$ref': 'https://example.org/a.json'}"},
           {"minItems", "{'minItems': 1e9}"}}) {
    CHECK_ERROR(std::string("\"").append(refused.first).append("\" cannot be enforced"), grammar_of(refused.second));
  }
  check_texts("{'type': 'null', 'contains': {}, 'if': {}, '$defs': {'unused': {'if': {}, 'then': {}}}}", {"null"}, {});
}

TEST_CASE("a malformed or empty schema is an error that says why") {
  CHECK_ERROR(R"("type" should be object, array)", grammar_of("{'type': 'int'}"));
  CHECK_ERROR(R"("max_length" is not a keyword; did you mean "maxLength"?)", grammar_of("{'max_length': 3}"));
  CHECK_ERROR(R"("type" appears twice)", grammar_of("{'type': 'null', 'type': 'null'}"));
  CHECK_ERROR(R"("a" appears twice)", grammar_of("{'const': {'a': 1, 'a': 2}}"));
  CHECK_ERROR(R"("a" should be a schema)", grammar_of("{'properties': {'a': 'string'}}"));
  CHECK_ERROR(R"("$ref" points to nothing)", grammar_of("{'$ref': '#/$defs/a'}"));
  CHECK_ERROR(R"("pattern" is not a regular expression)", grammar_of("{'pattern': '(a'}"));
  CHECK_ERROR("too large for a double", grammar_of("{'const': 2e308}"));
  for (const char* schema : {"false", "{'enum': []}", "{'type': 'integer', 'minimum': 0.1, 'maximum': 0.9}",
                             "{'type': 'string', 'minLength': 2, 'maxLength': 1}"})
    CHECK_ERROR("no reply can keep to", grammar_of(schema));
  CHECK(schema_grammar("\xEF\xBB\xBF{\r\n\"type\": \"null\"\r\n}\r\n", "s") == grammar_of("{'type': 'null'}"));
}

TEST_CASE("loops, deep nesting and explosions are refused") {
  CHECK_ERROR(R"("$ref" leads back to itself)", grammar_of("{'anyOf': [{'$ref': '#'}]}"));
  CHECK_ERROR("leads back to itself", grammar_of("{'const': 1, 'not': {'$ref': '#'}}"));
  CHECK_ERROR("nested more than 128 deep", grammar_of(times(200, "{'items': ") + "{}" + times(200, "}")));
  CHECK_ERROR("groups nested so deep", grammar_of("{'pattern': '" + times(5000, "(") + "'}"));
  CHECK_ERROR(R"("pattern" makes the grammar too large)", grammar_of("{'pattern': '((a{999}){999}){999}'}"));
  CHECK_ERROR(R"("anyOf" makes the grammar too large)",
              grammar_of("{'allOf': [" + times(40, "{'anyOf': [{}, {}]}, ") + "{}]}"));
}

}  // namespace
}  // namespace nf
