// fuzz/schema.cpp: JSON schemas. The grammar must compile, and a walk through it must give a value of the schema.
#include "host/schema/schema.h"

#include "fuzz/targets.h"
#include "runtime/grammar/repeated_keys.h"
#include "testing/turn.h"

namespace nf::fuzz {
namespace {

Inputs schema_seeds() {
  return {
      R"({"type": "object", "properties": {"a": {"type": "integer", "minimum": -15, "exclusiveMaximum": 2e3, "multipleOf": 3},
              "b": {"type": ["string", "null"], "pattern": "^(?!x)[^\\d\"]{2,4}(-\\w|y)*$", "maxLength": 9}}, "required": ["a"]})",
      R"({"$defs": {"n": {"type": "array", "prefixItems": [{"enum": [1.5, "é", {"a": [null]}]}], "items": {"$ref": "#"},
              "maxItems": 3}}, "anyOf": [{"$ref": "#/$defs/n"}, {"type": "number", "minimum": 0.25, "maximum": 10.125}]})",
      R"({"type": "object", "required": ["k"], "oneOf": [{"properties": {"k": {"const": 1}, "d": {"format": "date"}}},
              {"properties": {"k": {"type": "string", "minLength": 1}}, "not": {"type": "null"}}]})",
      R"({"allOf": [{"type": "object", "patternProperties": {"^a": {"items": {"enum": [1, 2]}, "uniqueItems": true}}}],
              "additionalProperties": {"const": 0}, "propertyNames": {"pattern": "^[ab]+$"}, "minProperties": 2})"};
}

// It leans toward the bytes that close things. Empty if it has not ended in time.
std::string random_reply(TestConstraint& constraint, bool distinct_keys, std::mt19937& random) {
  constraint.reset();
  Tokens reply;
  while (reply.size() < 100) {
    Tokens allowed = constraint.allowed();
    if (constraint.may_end() && (allowed.empty() || random() % 2 == 0)) return {reply.begin(), reply.end()};
    if (distinct_keys && repeats_key(constraint.tokenizer(), reply, '"')) std::erase(allowed, '"');
    expect(!allowed.empty(), "a reply can always go on");
    const Token closing = "\"]}"[random() % 3];
    reply.push_back(std::ranges::binary_search(allowed, closing) ? closing : allowed[random() % allowed.size()]);
    check(constraint.advance(reply.back()));
  }
  return "";
}

void run_schema(const std::string& input) {
  static const TestTokenizer tokenizer(MadeUpVocabulary::bpe());
  const JsonDocument document(input, "input");
  const std::string gbnf = schema_grammar(document.root());
  if (gbnf.size() > 100'000) return;
  std::optional<TestConstraint> constraint;
  const std::string failure = error_of([&] { constraint.emplace(tokenizer, gbnf); });
  expect(constraint.has_value(), "the grammar compiles: " + failure);

  std::mt19937 random(static_cast<uint32_t>(input.size()));
  const std::string text = random_reply(*constraint, wants_distinct_keys(gbnf), random);
  if (text.empty()) return;
  expect(keeps_to(document.root(), text), "a reply is valid: " + text);
}

}  // namespace

const Target kSchema{"schema", schema_seeds, run_schema};

}  // namespace nf::fuzz
