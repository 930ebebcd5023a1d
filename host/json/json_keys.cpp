// host/json/json_keys.cpp: finds members by their plain keys, and refuses unknown ones.
#include "host/json/json_keys.h"

#include <algorithm>

#include "host/text/suggestion.h"
#include "host/text/utf8.h"

namespace nf {

std::string plain_key(std::string_view key) {
  std::string plain = lower_case(key.substr(min(key.find_first_not_of('-'), key.size())));
  std::replace(plain.begin(), plain.end(), '_', '-');
  return plain;
}

bool among(const Names& names, std::string_view name) {
  return std::find(names.begin(), names.end(), name) != names.end();
}

std::map<std::string, Json> members_of(const Json& object, const Names& known, const std::string& place) {
  if (object.found() && !object.is_object()) object.fail("should be an object");
  std::map<std::string, Json> members;
  for (const Json member : object) {
    const std::string key = plain_key(member.key());
    if (!among(known, key)) {
      std::string hint = suggestion(key, known);
      for (size_t i = 0, count = hint.empty() ? known.size() : 0; i < count; ++i)
        hint.append(i == 0 ? "; its keys are " : ", ").append(known[i]);
      member.fail(("is not a key of " + place).append(hint));
    }
    if (!members.emplace(key, member).second) member.fail("appears twice");
  }
  return members;
}

Json member_of(const Json& object, std::string_view key) {
  if (object.is_object()) {
    for (Json member : object) {
      if (plain_key(member.key()) == key) return member;
    }
  }
  return object[key];
}

}  // namespace nf
