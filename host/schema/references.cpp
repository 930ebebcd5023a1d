// host/schema/references.cpp: resources, anchors and JSON pointers.
#include "host/schema/references.h"

#include <charconv>

namespace nf::schema {
namespace {

std::string percent_decoded(std::string_view text) {
  std::string result;
  for (size_t at = 0; at < text.size(); ++at) {
    uint8_t byte = 0;
    const char* const digits = text.data() + at + 1;
    const bool is_escape =
        text[at] == '%' && at + 2 < text.size() && std::from_chars(digits, digits + 2, byte, 16).ptr == digits + 2;
    result += is_escape ? static_cast<char>(byte) : text[at];
    if (is_escape) at += 2;
  }
  return result;
}

// Null if it leads nowhere.
Json follow_pointer(Json value, std::string_view pointer, Budget& budget) {
  for (size_t at = 0; at < pointer.size();) {
    std::string key;
    for (++at; at < pointer.size() && pointer[at] != '/'; ++at)
      key += pointer[at] != '~' ? pointer[at] : ++at < pointer.size() && pointer[at] == '1' ? '/' : '~';
    if (!value.is_object() && !value.is_array()) return {};
    budget.spend(value.size());
    size_t index = SIZE_MAX;
    if (std::from_chars(key.data(), key.data() + key.size(), index).ptr != key.data() + key.size()) index = SIZE_MAX;
    value = value.is_object() ? value[key] : value.at(index);
  }
  return value;
}

}  // namespace

// `holds_names` is for an object whose keys are the user's, and not keywords.
void References::find_resources(const Json& json, size_t resource, bool holds_names) {
  if (!json.is_object() && !json.is_array()) return;
  const bool has_keywords = json.is_object() && !holds_names;
  if (const Json id = has_keywords ? json["$id"] : Json(); id.is_string() && id.string().starts_with('#')) {
    resources_[resource].anchors.emplace(id.string().substr(1), json);
  } else if (id.is_string()) {
    resource = resources_.size();
    resources_.push_back({json, id.string().substr(0, id.string().find('#'))});
  }
  for (const Json member : json) {
    const std::string_view key = has_keywords ? member.key() : "";
    if ((key == "$anchor" || key == "$dynamicAnchor") && member.is_string())
      resources_[resource].anchors.emplace(member.string(), json);
    if (key == "const" || key == "enum" || key == "default" || key == "examples") continue;
    find_resources(member, resource,
                   key == "properties" || key == "patternProperties" || key == "$defs" || key == "definitions");
  }
}

References::Resource& References::resource_of(const Json& keyword, std::string_view address) {
  if (resources_.empty()) {
    resources_.push_back({root_});
    find_resources(root_, 0, false);
  }
  const size_t place = keyword.range().first;
  const bool is_absolute = address.find(':') != std::string_view::npos;
  for (size_t i = resources_.size(); i-- != 0;) {
    const auto [begin, end] = resources_[i].schema.range();
    if (address.empty() ? begin <= place && place < end : is_absolute && resources_[i].id == address)
      return resources_[i];
  }
  refuse(keyword, "cannot be enforced for another document, or a relative address: put the schema in \"$defs\"");
}

Json References::resolve(const Json& keyword, Budget& budget) {
  const std::string_view text = keyword.string();
  const size_t hash = std::min(text.find('#'), text.size());
  Resource& resource = resource_of(keyword, text.substr(0, hash));
  budget.spend(resources_.size() + text.size() / 8);
  const std::string_view fragment = text.substr(std::min(hash + 1, text.size()));
  Json& target = resource.resolved[fragment];
  if (target.found()) return target;
  if (fragment.empty() || fragment[0] == '/') {
    target = follow_pointer(resource.schema, percent_decoded(fragment), budget);
  } else {
    target = resource.anchors[fragment];
  }
  if (!target.found()) keyword.fail("points to nothing");
  return target;
}

}  // namespace nf::schema
