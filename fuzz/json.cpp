// fuzz/json.cpp: JSON. Whatever is read must be written, and read again, unchanged.
#include "host/json/json.h"

#include "fuzz/targets.h"
#include "host/json/json_writer.h"

namespace nf::fuzz {
namespace {

void copy_value(const Json& value, JsonWriter& out) {
  switch (value.kind()) {
    case Json::Kind::kNull:
      out.null();
      break;
    case Json::Kind::kBool:
      out.value(value.boolean());
      break;
    case Json::Kind::kString:
      out.value(value.string());
      break;
    case Json::Kind::kNumber:
      error_of([&] { value.real(); });
      error_of([&] { value.count(); });
      out.raw(value.number());
      break;
    case Json::Kind::kArray:
      out.begin_array();
      for (const Json& element : value) copy_value(element, out);
      out.end_array();
      expect(value.at(value.size()).absent(), "an array ends at its size");
      break;
    case Json::Kind::kObject:
      error_of([&] { value["a"]["b"]; });
      out.begin_object();
      for (const Json& member : value) copy_value(member, out.key(member.key()));
      out.end_object();
      break;
  }
}

std::string rewritten(const JsonDocument& document) {
  JsonWriter out;
  copy_value(document.root(), out);
  return out.text();
}

Inputs seeds() {
  return {R"({"a": {"b": [1, -2.5e-3, 1E+30, 18446744073709551616, 0.0]}, "c": [true, false, null, [], {}]})",
          "\xEF\xBB\xBF [\r\n\t\"é\\u00e9\\uD83D\\uDE00\\\"\\\\\\/\\b\\f\\n\\r\\t\", {\"\\u0000\": \"\"}]",
          std::string(JsonDocument::kMaxDepth, '[') + std::string(JsonDocument::kMaxDepth, ']')};
}

void run(const std::string& input) {
  const std::string once = rewritten(JsonDocument(input, "input"));
  std::string twice;
  error_of([&] { twice = rewritten(JsonDocument(once, "copy")); });
  expect(twice == once, "written JSON reads back");
}

}  // namespace

const Target kJson{"json", seeds, run};

}  // namespace nf::fuzz
