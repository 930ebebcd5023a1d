// host/openai/fields.cpp: the ranges of numbers, and the refusal of what is not supported.
#include "host/openai/fields.h"

#include "host/http/message.h"
#include "host/json/json_values.h"
#include "host/settings/millionths.h"
#include "host/text/suggestion.h"
#include "runtime/nofloat.h"

namespace nf::openai {
namespace {

std::string range_text(int64_t low, int64_t high) {
  return std::string(" from ").append(std::to_string(low)).append(" to ").append(std::to_string(high));
}

}  // namespace

Fields::Fields(Json object) : object_(std::move(object)) {
  if (object_.found() && !object_.is_object()) object_.fail("should be an object");
}

Json Fields::take(std::string_view key) {
  taken_.push_back(key);
  current_ = key;
  return object_[key];
}

std::string_view Fields::either(std::string_view key, std::string_view other) {
  const Json first = take(key);
  const Json second = take(other);
  if (first.found() && second.found() && to_text(first) != to_text(second))
    second.fail(std::string("contradicts \"").append(key).append("\""));
  return second.found() ? other : key;
}

int64_t Fields::integer(std::string_view key, int64_t fallback, int64_t low, int64_t high) {
  const Json value = take(key);
  if (!value.found()) return fallback;
  if (value.integer() < low || value.integer() > high)
    value.fail(std::string("should be a whole number").append(range_text(low, high)));
  return value.integer();
}

int32_t Fields::millionths(std::string_view key, int32_t fallback, int32_t low, int32_t high) {
  const Json value = take(key);
  if (!value.found()) return fallback;
  const std::optional<int32_t> read = to_millionths(value.real(), static_cast<uint32_t>(max(-low, high)));
  if (!read || *read < low * NF_MILLION || *read > high * NF_MILLION)
    value.fail(std::string("should be a number").append(range_text(low, high)));
  return *read;
}

void Fields::pass(const Names& keys) { taken_.insert(taken_.end(), keys.begin(), keys.end()); }

void Fields::allow_only(std::string_view key, std::string_view json) {
  if (const Json value = take(key); !value.found() || to_text(value) == json) return;
  throw http::Refusal(400, std::string("\"").append(key).append("\" is supported only as ").append(json),
                      "unsupported_value", std::string(key));
}

void Fields::refuse_others() const {
  for (const Json member : object_) {
    if (!member.found() || among(taken_, member.key())) continue;
    const std::string key = printable(member.key());
    const std::string name = object_.key().empty() ? key : printable(object_.key()).append(".").append(key);
    throw http::Refusal(400, std::string("\"").append(name).append("\" is not supported") + suggestion(key, taken_),
                        "unsupported_parameter", name);
  }
}

}  // namespace nf::openai
