// host/json/json_values.cpp: reads digests and token ids, and copies a value to text.
#include "host/json/json_values.h"

#include <charconv>

#include "host/json/json_writer.h"

namespace nf {
namespace {

void copy_value(JsonWriter& json, const Json& value) {
  if (value.is_object()) {
    json.begin_object();
    for (const Json member : value) copy_value(json.key(member.key()), member);
    json.end_object();
  } else if (value.is_array()) {
    json.begin_array();
    for (const Json element : value) copy_value(json, element);
    json.end_array();
  } else if (value.is_string()) {
    json.value(value.string());
  } else if (value.kind() == Json::Kind::kBool) {
    json.value(value.boolean());
  } else {
    json.raw(value.found() ? value.number() : "null");
  }
}

}  // namespace

std::string to_text(const Json& value) {
  JsonWriter json;
  copy_value(json, value);
  return json.text();
}

Digest read_digest(const Json& value) {
  const std::string_view text = value.string();
  Digest digest{};
  bool good = text.size() == 2 * sizeof digest;
  for (size_t i = 0; good && i < sizeof digest; ++i) {
    const char* const end = text.data() + 2 * i + 2;
    good = std::from_chars(end - 2, end, digest.bytes[i], 16).ptr == end;
  }
  if (!good) value.fail("should be 64 hexadecimal digits");
  return digest;
}

std::vector<Token> read_ids(const Json& list) {
  if (!list.is_array()) list.fail(list.absent() ? "is missing" : "should be a list of token ids");
  std::vector<Token> ids;
  for (const Json id : list) {
    if (id.count() > INT32_MAX) id.fail("is too large for a token id");
    ids.push_back(static_cast<Token>(id.count()));
  }
  return ids;
}

}  // namespace nf
