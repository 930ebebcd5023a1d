// host/settings/json_settings.cpp: finds each of a flag's values in its member.
#include "host/settings/json_settings.h"

#include <algorithm>
#include <filesystem>

#include "host/json/json_values.h"
#include "host/text/token_ids.h"

namespace nf {
namespace {

bool is_id_list(const Flag& flag, const Json& value) {
  return flag.takes_ids() && value.is_array() && value.at(0).kind() == Json::Kind::kNumber;
}

// One for each use of the flag: a string, a number, a list of ids, an object, or true.
std::vector<Json> values_of(const Flag& flag, const Json& value) {
  if (flag.is_switch()) return value.boolean() ? std::vector{value} : std::vector<Json>{};
  if (value.is_string() || value.kind() == Json::Kind::kNumber || is_id_list(flag, value)) return {value};
  if (flag.takes_object() && value.is_object()) return {value};
  if (!value.is_array()) value.fail("should be text, a number or a list");
  std::vector<Json> values;
  for (const Json element : value) {
    if (flag.value == "TEXT") element.string();  // a list of numbers is surely meant as ids
    for (Json& inner : values_of(flag, element)) values.push_back(std::move(inner));
  }
  return values;
}

std::string as_written(const Json& value) {
  if (value.is_string()) return std::string(value.string());
  if (value.kind() == Json::Kind::kBool) return {};
  if (value.is_array() || value.is_object()) return to_text(value);
  const std::string_view number = value.number();
  return std::string(number.substr(0, number.size() - (number.ends_with(".0") ? 2 : 0)));  // 8.0 is whole
}

}  // namespace

Names flag_keys(const std::vector<Flag>& flags, Names keys) {
  for (const Flag& flag : flags) keys.push_back(flag.key());
  return keys;
}

JsonSettings::JsonSettings(std::string_view subject, std::vector<Flag> flags, Members members, std::string folder)
    : Settings(subject, std::move(flags)), members_(std::move(members)), folder_(std::move(folder)) {
  for (const Flag& flag : this->flags()) {
    const Json given = member(flag);
    if (!given.found()) continue;
    const std::vector<Json> values = values_of(flag, given);
    if (flag.use == Flag::kOnce && values.size() > 1) given.fail("takes one value, not a list");
    for (const Json& value : values) {
      if (value.is_array()) read_ids(value);  // a bad id is a fault of the file, found before anything runs
    }
  }
}

Json JsonSettings::member(const Flag& flag) const {
  const auto found = members_.find(std::string(flag.key()));
  return found != members_.end() ? found->second : Json();
}

bool JsonSettings::has_default(const Flag& flag) const {
  return defaults_ != nullptr && std::ranges::find(except_, flag.long_name, &Flag::long_name) == except_.end();
}

bool JsonSettings::has(const Flag& flag) const {
  const Json given = member(flag);
  return given.found() ? !values_of(flag, given).empty() : has_default(flag) && defaults_->has(flag);
}

std::vector<std::string> JsonSettings::all(const Flag& flag) const {
  const Json given = member(flag);
  std::vector<std::string> texts;
  if (!given.found()) return has_default(flag) ? defaults_->all(flag) : texts;
  for (const Json& value : values_of(flag, given)) {
    std::string& text = texts.emplace_back(as_written(value));
    if (flag.is_local_path() && !folder_.empty()) text = (std::filesystem::path(folder_) / text).string();
  }
  return texts;
}

std::vector<std::vector<Token>> JsonSettings::id_lists(const Flag& flag) const {
  const Json given = member(flag);
  std::vector<std::vector<Token>> lists;
  if (!given.found()) return has_default(flag) ? defaults_->id_lists(flag) : lists;
  try {
    for (const Json& value : values_of(flag, given)) {
      lists.push_back(value.is_array() ? read_ids(value) : parse_ids(as_written(value)));
    }
  } catch (const Error& error) {
    refuse(flag, error.what());
  }
  return lists;
}

bool JsonSettings::same_as(const JsonSettings& other) const {
  return std::all_of(flags().begin(), flags().end(), [&](const Flag& flag) { return all(flag) == other.all(flag); });
}

void JsonSettings::fail_in_place(const Flag& flag, const std::string& message) const {
  if (const Json given = member(flag); given.found()) given.fail("is refused: " + message);
  if (has_default(flag)) defaults_->refuse(flag, message);
}

}  // namespace nf
